#pragma once

#include <functional>
#include <string>
#include <vector>

#include "hookgate/net/poll.h"

namespace hookgate::net {

/// One end of a socket pair between two processes, which carries texts and descriptors. Each text travels in
/// a memory file, so sending never waits, whatever its size.
class Channel final : private Poll::Watcher {
public:
    struct Message {
        std::string text;
        std::vector<Descriptor> descriptors;
    };

    /// Both are empty, with errno set, if there are none to be had.
    static std::pair<Descriptor, Descriptor> make_pair();
    /// For a process that has no loop yet. It takes two descriptors at most.
    static bool send_over(const Descriptor& socket, std::string_view text,
                          const std::vector<int>& descriptors = {});

    /// Either callback may close or open it. After `on_end`, it is closed.
    Channel(Loop& loop, std::function<void(Message)> on_message, std::function<void()> on_end);

    void open(Descriptor socket);
    void close();
    bool send(std::string_view text, const std::vector<int>& descriptors = {}) const {
        return send_over(socket_, text, descriptors);
    }

private:
    void on_ready(int events, bool has_error) override;

    std::function<void(Message)> on_message_;
    std::function<void()> on_end_;
    Descriptor socket_;
    Poll poll_;
};

}  // namespace hookgate::net
