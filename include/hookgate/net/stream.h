#pragma once

#include <memory>
#include <string_view>

#include "hookgate/base/buffer.h"
#include "hookgate/base/file.h"
#include "hookgate/net/low_water.h"
#include "hookgate/net/outbox.h"
#include "hookgate/net/poll.h"
#include "hookgate/net/socket_account.h"
#include "hookgate/tls/session.h"

namespace hookgate::net {

/// A connected socket, with or without TLS.
///
/// Backpressure is by asking first: a stream reads no more than its reader has room for, and a reader's room
/// is usually what some other stream's kernel buffer will take. So bytes wait in the kernel, not here.
class Stream final : public Closable, private Poll::Watcher, private Deferred {
public:
    enum class End {
        closed,     ///< The peer stopped sending, in good order. It may still be reading.
        broken,     ///< A reset, or a cut in mid-record.
        tls_fault,  ///< See tls()->fault().
        finished,   ///< finish() is done.
    };

    /// No callback comes from inside a call to the stream.
    class Reader {
    public:
        /// About how many bytes on_data() can take now. After 0, nothing is read until resume().
        virtual size_t room() = 0;
        /// How many more bytes the peer has announced, and can send without hearing from this side.
        virtual size_t due() { return 0; }
        /// `bytes` last until it returns.
        virtual void on_data(std::string_view bytes) = 0;
        /// No data follows.
        virtual void on_end(End end) = 0;
        virtual void on_secured() {}
        /// The stream's own room() is above 0 again.
        virtual void on_room() {}
        /// The peer has closed, and on_end() cannot tell: reading is paused, or has already ended.
        virtual void on_hangup(bool /*broken*/) {}

    protected:
        ~Reader() = default;
    };

    Stream(Loop& loop, Descriptor socket, Reader& reader);

    void set_reader(Reader& reader) { reader_ = &reader; }

    /// Starts TLS from inside on_data(). `hello` is the tail of its bytes, from where TLS begins.
    void accept_tls(const tls::ServerContext& context, tls::Host& host, std::string_view hello);
    void connect_tls(std::shared_ptr<tls::ClientContext> context);
    const tls::Session* tls() const { return tls_.get(); }

    void resume();

    /// Append here. It is encrypted and sent once, at the end of the turn.
    Buffer& output() {
        loop().defer(*this);
        return tls_ ? plain_out_ : wire_out_.tail();
    }
    /// Like appending to output(), but spares a large piece its copy.
    void write(std::string_view bytes);
    /// How much more the kernel will take, within the loop's socket policy.
    /// After 0, on_room() follows.
    size_t room();
    /// While more of a message is to follow, the kernel keeps back a segment that is not full, so that the
    /// peer is woken less often. If the rest does not come, call push().
    void set_more_follows(bool follows) { more_follows_ = follows; }
    void push();
    /// The peer has read all that was sent, so the kernel has as much room as it ever had.
    void note_drained() { credit_ = std::max<size_t>(credit_, largest_credit_); }
    /// Sends now, and not at the end of the turn.
    void flush();
    bool flushed() const { return plain_out_.empty() && wire_out_.empty(); }
    /// Whether the peer's kernel has all that was written.
    bool delivered() const { return flushed() && unacknowledged() == 0; }

    /// Sends what is left, closes this direction, and discards input until the peer closes too: closing over
    /// unread input would reset the connection and could destroy the reply.
    void finish();
    /// Sends what is left, closes this direction, and goes on reading. TLS is given no goodbye.
    void half_close();
    /// Makes the coming close a reset, so that what was cut short does not look whole.
    void abort();

    /// Bytes given to the kernel so far, and those of them that the peer's kernel has acknowledged.
    uint64_t sent() const { return sent_; }
    uint64_t acknowledged() const;
    /// Whether the peer's FIN came before any reset. Only then does acknowledged() count all that it
    /// received.
    bool peer_closed_in_order() const { return saw_fin_; }
    /// Whether the peer has gone on sending since finish().
    bool has_discarded_input() const { return has_discarded_input_; }
    /// Whether the peer is still working through the kernel's buffer, as far as has been seen since that
    /// moment.
    bool peer_is_reading(Instant since);
    /// How long ago the peer last sent anything.
    Duration silence() const;
    bool has_unread_input() const;

private:
    void close() override;
    void on_ready(int events, bool has_error) override;
    void run_deferred() override;

    size_t read();
    void await_more(size_t last_read);
    void receive(std::string_view wire);
    void receive_tls(std::string_view wire);
    void end_input(End end);
    void on_writable();
    void encrypt_output();
    void send();
    void block();
    size_t unacknowledged() const;
    size_t room_in_kernel();
    void set_wake_mark(bool lowered);
    SocketAccount* account();
    void update_interest();

    Descriptor socket_;
    Poll poll_;
    Reader* reader_;
    Buffer plain_out_;
    Outbox wire_out_;
    std::unique_ptr<tls::Session> tls_;
    std::unique_ptr<LowWater> low_water_;     ///< From the first large body on.
    std::unique_ptr<SocketAccount> account_;  ///< Likewise.
    std::string_view hello_;
    uint64_t sent_ = 0;
    uint64_t acknowledged_mark_ = 0;
    Instant mark_moved_;
    size_t credit_;                 ///< What the kernel is known to have room for.
    uint32_t unchecked_input_ = 0;  ///< Read since the receive buffer's size was last looked at.
    uint32_t largest_credit_ = 0;
    int write_error_ = 0;
    bool more_follows_ = false;
    bool is_kept_back_ = false;
    bool wake_mark_lowered_ = false;
    bool paused_ = false;
    bool hung_up_ = false;
    bool input_ended_ = false;
    bool saw_fin_ = false;
    bool blocked_ = false;
    bool finishing_ = false;
    bool half_closing_ = false;
    bool has_discarded_input_ = false;
    bool shut_down_ = false;
    bool aborted_ = false;
};

}  // namespace hookgate::net
