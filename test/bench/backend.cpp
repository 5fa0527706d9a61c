// A backend that does as little as it can: it discards each body, and answers 200 on every path but the
// one that hookgate's checks make up. After an upgrade it echoes whatever comes.

#include <llhttp.h>

#include <csignal>
#include <set>

#include "socket.h"

namespace {

constexpr const char* usage =
    "usage: backend ADDRESS REPLY-SIZE keep|close|stall [PAIR]\n"
    "  close: closes after each reply\n"
    "  stall: reads no POST's body until SIGUSR1, but answers other requests\n";

struct Replies {
    std::string keeping;
    std::string closing;
};

/// An AdmissionReview, if the size has room for one.
std::string make_body(size_t size) {
    const std::string start = R"({"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","response":{)"
                              R"("uid":"705ab4f5-6393-11e8-b7cc-42010a800002","allowed":true,"patch":")";
    const std::string end = R"("}})";
    if (size < start.size() + end.size()) return std::string(size, 'x');  // NOLINT(*-braced-init-list)
    return start + std::string(size - start.size() - end.size(), 'x') + end;
}

Replies make_replies(size_t size, const std::string& status = "200 OK") {
    const std::string head = "HTTP/1.1 " + status +
                             "\r\nContent-Type: application/json\r\nContent-Length: " + std::to_string(size) +
                             "\r\n";
    const std::string rest = "\r\n" + make_body(size);
    return {head + rest, head + "Connection: close\r\n" + rest};
}

Replies post_replies;
Replies check_replies;
Replies missing_replies;
bool closes = false;
volatile std::sig_atomic_t stalls = 0;
std::set<bench::Socket*> stalled;

class Caller : public bench::Socket {
public:
    Caller(int descriptor, SSL_CTX* tls) : Socket(descriptor, tls) {
        static const llhttp_settings_t settings{.on_url = on_target, .on_message_complete = on_request};
        llhttp_init(&parser_, HTTP_REQUEST, &settings);
        parser_.data = this;
    }

private:
    void on_data(std::string_view bytes) override {
        if (is_upgraded_) {
            send(bytes);
        } else if (llhttp_execute(&parser_, bytes.data(), bytes.size()) != HPE_OK) {
            if (!is_upgraded_) finish();
        } else if (stalls != 0 && parser_.method == HTTP_POST) {
            set_reading(false);
            stalled.insert(this);
        }
    }

    static int on_target(llhttp_t* parser, const char* text, size_t size) {
        static_cast<Caller*>(parser->data)->is_made_up_ =
            std::string_view(text, size).contains("no-such-path");
        return 0;
    }

    static int on_request(llhttp_t* parser) {
        auto& self = *static_cast<Caller*>(parser->data);
        self.is_upgraded_ = parser->upgrade != 0;
        if (self.is_upgraded_) {
            // The key is the example of RFC 6455, so its answer is known.
            self.send(
                "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
                "Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n");
            return 0;
        }
        const Replies& replies = self.is_made_up_              ? missing_replies
                                 : parser->method == HTTP_POST ? post_replies
                                                               : check_replies;
        const bool last = closes || llhttp_should_keep_alive(parser) == 0;
        self.send(last ? replies.closing : replies.keeping);
        if (last) self.finish();
        return 0;
    }

    void on_close() override { stalled.erase(this); }

    llhttp_t parser_{};
    bool is_upgraded_ = false;
    bool is_made_up_ = false;
};

void wake_if_told() {
    if (stalls != 0) return;
    for (bench::Socket* caller : stalled) caller->set_reading(true);
    stalled.clear();
}

}  // namespace

int main(int count, char** arguments) {
    if (count != 4 && count != 5) {
        std::fputs(usage, stderr);
        return 2;
    }
    post_replies = make_replies(std::stoul(arguments[2]));
    check_replies = make_replies(0);
    missing_replies = make_replies(0, "404 Not Found");
    const std::string_view manner = arguments[3];
    closes = manner == "close";
    stalls = manner == "stall" ? 1 : 0;
    std::signal(SIGUSR1, [](int) { stalls = 0; });
    SSL_CTX* const tls = count == 5 ? bench::server_context(arguments[4]) : nullptr;
    bench::serve(bench::listen_on(arguments[1]), [&](int caller) { new Caller(caller, tls); }, wake_if_told);
}
