#pragma once

#include <llhttp.h>

#include <memory>
#include <optional>
#include <string_view>

#include "hookgate/base/buffer.h"
#include "hookgate/base/units.h"
#include "hookgate/http/head.h"
#include "hookgate/http/normaliser.h"

namespace hookgate::http {

struct HeadLimits {
    size_t size = 64 * KiB;
    size_t fields = 200;
};

/// Reads HTTP/1 messages with llhttp, strictly, and adds the limits that llhttp lacks. Trailers are dropped.
/// A head that is odd, or that comes in pieces, reaches llhttp line by line through the normaliser. So does
/// the chunk framing of replies, but never that of requests.
class Parser {
public:
    enum class Kind { request, reply };

    /// Views last until the callback returns.
    class Handler {
    public:
        virtual void on_head(const Head& head) = 0;
        virtual void on_body(std::string_view bytes) = 0;

    protected:
        ~Handler() = default;
    };

    enum class Outcome {
        incomplete,
        complete,  ///< A message ended. What follows it was left in the input.
        malformed,
        head_too_large,
        too_many_fields,
    };

    Parser(Kind kind, Handler& handler);
    Parser(const Parser&) = delete;
    Parser& operator=(const Parser&) = delete;

    /// Takes bytes from the front of `input`, up to the end of one message. After a fault, the parser is
    /// spent.
    Outcome parse(std::string_view& input, const HeadLimits& limits);

    /// The input ended in good order. True if that completes a message.
    bool finish();

    /// The next reply answers HEAD, and so has no body whatever it says.
    void set_answering_head(bool answering) { answering_head_ = answering; }

    /// The next reply may be a 101 that agrees to a WebSocket. It is then the last.
    void set_answering_upgrade(bool answering) { answering_upgrade_ = answering; }

    bool in_head() const { return state_ == State::head_lines; }
    size_t unfinished_head_size() const { return in_head() ? bytes_without_body_ : 0; }
    /// The bytes that a sized body still lacks. None in any other state.
    std::optional<uint64_t> body_left() const;
    /// Why the message was malformed. Never holds text from the input.
    std::string_view fault() const;

private:
    struct Callbacks;

    enum class State : uint8_t {
        idle,          ///< Between messages.
        head_lines,    ///< In a head that llhttp could not take in one piece.
        body,          ///< llhttp gets the bytes as they come.
        reply_chunks,  ///< llhttp gets the data as it comes, and the rest line by line.
        ended,
    };

    /// The next four cut `slice` down to the bytes that they took.
    llhttp_errno_t take(std::string_view& slice);
    llhttp_errno_t take_whole_head(std::string_view& slice);
    llhttp_errno_t take_line(std::string_view& slice);
    llhttp_errno_t execute(std::string_view& slice);

    bool is_request() const { return llhttp_.type == HTTP_REQUEST; }
    int end_head();
    int fail(Outcome outcome, const char* reason);

    llhttp_t llhttp_{};
    Handler& handler_;
    Head::Borrowed head_;
    std::unique_ptr<HeadNormaliser> normaliser_;
    Buffer unfinished_line_;
    size_t field_limit_ = 0;
    size_t bytes_without_body_ = 0;
    const char* fault_ = nullptr;
    Outcome outcome_of_fault_ = Outcome::malformed;
    State state_ = State::idle;
    bool made_progress_ = false;
    bool answering_head_ = false;
    bool answering_upgrade_ = false;
};

}  // namespace hookgate::http
