#include "hookgate/http/parser.h"

#include "hookgate/base/text.h"
#include "hookgate/http/target.h"

namespace hookgate::http {
namespace {

constexpr int carry_on = 0;
constexpr int skip_body = 1;
constexpr int give_up = -1;

}  // namespace

struct Parser::Callbacks {
    static Parser& self(llhttp_t* llhttp) { return *static_cast<Parser*>(llhttp->data); }

    static int on_begin(llhttp_t* llhttp) {
        self(llhttp).head_ = Head::borrow();
        return carry_on;
    }

    static int on_target(llhttp_t* llhttp, const char* at, size_t size) {
        self(llhttp).head_->target.append(at, size);
        return carry_on;
    }

    // Trailers come through the next three as well, when there is no head to put them in.
    static int on_name(llhttp_t* llhttp, const char* at, size_t size) {
        if (Head* head = self(llhttp).head_.get()) head->append_to_name({at, size});
        return carry_on;
    }

    static int on_value(llhttp_t* llhttp, const char* at, size_t size) {
        if (Head* head = self(llhttp).head_.get()) head->append_to_value({at, size});
        return carry_on;
    }

    static int on_field_end(llhttp_t* llhttp) {
        Parser& parser = self(llhttp);
        if (!parser.head_) return carry_on;
        parser.head_->end_field();
        if (parser.head_->size() <= parser.field_limit_) return carry_on;
        return parser.fail(Outcome::too_many_fields, "too many fields");
    }

    static int on_body(llhttp_t* llhttp, const char* at, size_t size) {
        if (size == 0) return carry_on;
        self(llhttp).made_progress_ = true;
        self(llhttp).handler_.on_body({at, size});
        return carry_on;
    }

    static int on_end(llhttp_t* llhttp) {
        self(llhttp).state_ = State::ended;
        return HPE_PAUSED;
    }

    static constexpr llhttp_settings_t settings = [] {
        llhttp_settings_t made{};
        made.on_message_begin = on_begin;
        made.on_url = on_target;
        made.on_status = on_target;
        made.on_header_field = on_name;
        made.on_header_value = on_value;
        made.on_header_value_complete = on_field_end;
        made.on_headers_complete = [](llhttp_t* llhttp) { return self(llhttp).end_head(); };
        made.on_body = on_body;
        made.on_message_complete = on_end;
        return made;
    }();
};

Parser::Parser(Kind kind, Handler& handler) : handler_(handler) {
    llhttp_init(&llhttp_, kind == Kind::request ? HTTP_REQUEST : HTTP_RESPONSE, &Callbacks::settings);
    llhttp_.data = this;
}

Parser::Outcome Parser::parse(std::string_view& input, const HeadLimits& limits) {
    field_limit_ = limits.fields;
    while (!input.empty()) {
        // Heads, chunk extensions and trailers all count as bytes that bring no body.
        if (bytes_without_body_ >= limits.size) {
            fault_ = "the head is too large";
            return Outcome::head_too_large;
        }
        const bool is_bounded = body_left().has_value();
        std::string_view slice = is_bounded ? input : input.substr(0, limits.size - bytes_without_body_);
        made_progress_ = false;
        if (take(slice) != HPE_OK) return outcome_of_fault_;
        input.remove_prefix(slice.size());
        if (state_ == State::ended) {
            llhttp_reset(&llhttp_);
            state_ = State::idle;
            bytes_without_body_ = 0;
            return Outcome::complete;
        }
        bytes_without_body_ = made_progress_ ? 0 : bytes_without_body_ + slice.size();
    }
    return Outcome::incomplete;
}

llhttp_errno_t Parser::take(std::string_view& slice) {
    switch (state_) {
        case State::idle: return take_whole_head(slice);
        case State::head_lines: return take_line(slice);
        case State::reply_chunks:
            // Here llhttp's content_length is what the present chunk still lacks.
            if (llhttp_.content_length == 0) return take_line(slice);
            slice = slice.substr(0, llhttp_.content_length);
            return execute(slice);
        default: return execute(slice);
    }
}

/// Nearly every head is strict and comes in one read, and then costs one call of llhttp.
llhttp_errno_t Parser::take_whole_head(std::string_view& slice) {
    const llhttp_errno_t result = execute(slice);
    if (state_ != State::idle) return result;

    const size_t start = slice.find_first_not_of("\r\n");
    if (start == std::string_view::npos) return result;
    if (result != HPE_OK && !HeadNormaliser::may_begin(slice.substr(start), is_request())) return result;

    // The handler has seen nothing yet, so the head can be read again from its start.
    llhttp_reset(&llhttp_);
    head_.reset();
    fault_ = nullptr;
    outcome_of_fault_ = Outcome::malformed;
    normaliser_ = std::make_unique<HeadNormaliser>(is_request());
    state_ = State::head_lines;
    slice = slice.substr(0, start);
    return HPE_OK;
}

llhttp_errno_t Parser::take_line(std::string_view& slice) {
    const size_t end = slice.find('\n');
    if (end == std::string_view::npos) {
        unfinished_line_.append(slice);
        return HPE_OK;
    }
    std::string_view line = slice = slice.substr(0, end + 1);
    if (!unfinished_line_.empty()) {
        unfinished_line_.append(slice);
        line = unfinished_line_.view();
    }
    const std::string strict = state_ == State::head_lines
                                   ? normaliser_->rewrite(line)
                                   : normalise_chunk_line(line, (llhttp_.flags & F_TRAILING) != 0);
    unfinished_line_.clear();
    line = strict;
    return line.empty() ? HPE_OK : execute(line);
}

llhttp_errno_t Parser::execute(std::string_view& slice) {
    const llhttp_errno_t result = llhttp_execute(&llhttp_, slice.data(), slice.size());
    if (result != HPE_PAUSED) return result;
    slice = slice.substr(0, llhttp_get_error_pos(&llhttp_) - slice.data());
    llhttp_resume(&llhttp_);
    return HPE_OK;
}

int Parser::end_head() {
    const Head::Borrowed head = std::move(head_);
    if (llhttp_get_http_major(&llhttp_) != 1) return fail(Outcome::malformed, "not HTTP/1");
    head->http_1_0 = llhttp_get_http_minor(&llhttp_) == 0;

    // llhttp allows codings before "chunked", which old servers do not agree on.
    const bool chunked = head->has(Role::transfer_encoding);
    if (chunked && (head->count(Role::transfer_encoding) != 1 || (llhttp_.flags & F_CHUNKED) == 0 ||
                    !equals_ignoring_case(head->value(Role::transfer_encoding), "chunked") ||
                    head->has(Role::content_length) || (head->http_1_0 && is_request()))) {
        return fail(Outcome::malformed, "ambiguous Transfer-Encoding");
    }
    if (head->has(Role::content_length) != ((llhttp_.flags & F_CONTENT_LENGTH) != 0)) {
        return fail(Outcome::malformed, "ambiguous Content-Length");
    }
    if (!head->apply_connection_options()) return fail(Outcome::malformed, "too many Connection options");
    if (head->has(Role::content_length)) head->length = llhttp_.content_length;

    if (is_request()) {
        head->method = llhttp_method_name(static_cast<llhttp_method_t>(llhttp_get_method(&llhttp_)));
        head->body = chunked ? Body::unsized : head->length ? Body::sized : Body::none;
        head->keep_alive = llhttp_should_keep_alive(&llhttp_) != 0;
        if (normaliser_) normaliser_->restore(*head);
        if (!head->target.starts_with('/')) to_origin_form(*head);
    } else {
        const int status = head->status = llhttp_get_status_code(&llhttp_);
        if (status < 100 || status > 599 ||
            (status == 101 && !(answering_upgrade_ && upgrades_to_websocket(*head))))
            return fail(Outcome::malformed, "unusable status code");
        if (status < 200 || status == 204) head->length.reset();
        const bool bodiless = answering_head_ || status < 200 || status == 204 || status == 304;
        head->body = bodiless ? Body::none : head->length ? Body::sized : Body::unsized;
        if (bodiless) llhttp_.flags |= F_SKIPBODY;
        // HTTP/1.0 has no chunks, so a server that sends both is not trusted with another call.
        head->keep_alive = llhttp_should_keep_alive(&llhttp_) != 0 && !(chunked && head->http_1_0);
        if (normaliser_) normaliser_->restore(*head);
        const auto is_control = [](char c) { return (c >= 0 && c < ' ' && c != '\t') || c == '\x7f'; };
        if (std::any_of(head->target.begin(), head->target.end(), is_control)) head->target.clear();
    }

    state_ = chunked && !is_request() ? State::reply_chunks : State::body;
    made_progress_ = true;
    handler_.on_head(*head);
    normaliser_.reset();
    if (head->body == Body::none) return skip_body;
    // The pause keeps llhttp from running on into the first chunk's line.
    return state_ == State::reply_chunks ? HPE_PAUSED : carry_on;
}

bool Parser::finish() {
    return state_ == State::body && llhttp_finish(&llhttp_) == HPE_PAUSED;
}

std::optional<uint64_t> Parser::body_left() const {
    if (state_ != State::body || (llhttp_.flags & F_CONTENT_LENGTH) == 0) return std::nullopt;
    return llhttp_.content_length;
}

std::string_view Parser::fault() const {
    const char* const reason = fault_ != nullptr ? fault_ : llhttp_get_error_reason(&llhttp_);
    return reason != nullptr ? reason : "";
}

int Parser::fail(Outcome outcome, const char* reason) {
    outcome_of_fault_ = outcome;
    fault_ = reason;
    return give_up;
}

}  // namespace hookgate::http
