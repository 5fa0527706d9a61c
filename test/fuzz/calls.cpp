#include <nghttp2/nghttp2.h>

#include <set>

#include "frames.h"
#include "scene.h"
#include "targets.h"

namespace hookgate::fuzz {
namespace {

using Call = Backend::Call;

/// Answers each whole request, and numbers its reply. After ~aN replies are sized, chunked, ended by closing,
/// 404, or large.
class HonestBackend {
public:
    explicit HonestBackend(Scene& scene) : calls_(scene.backend.calls) {
        scene.on_turn = [this] { return answer(); };
    }

    void on_step(Step step) {
        if (step.letter == 'a') style_ = static_cast<Style>(step.take_number() % 5);
    }

    /// Null for a reply of hookgate's own.
    const Call* origin_of(const Message& reply) const {
        return reply.count("serial") > 0 ? &calls_.at(std::stoul(reply.value("serial"))) : nullptr;
    }

private:
    enum class Style { sized, chunked, closing, not_found, large };

    bool answer() {
        bool happened = false;
        for (Call& call : calls_) {
            if (!call.request.whole || std::exchange(call.answered, true)) continue;
            const std::string body = style_ == Style::chunked ? "2\r\nhi\r\n0\r\n\r\n"
                                     : style_ == Style::large ? std::string(70 * KiB, 'z')
                                                              : "hi";
            const std::string framing = style_ == Style::chunked ? "Transfer-Encoding: chunked"
                                        : style_ == Style::closing
                                            ? "Connection: close"
                                            : "Content-Length: " + std::to_string(body.size());
            call.pipe->queued +=
                std::string(style_ == Style::not_found ? "HTTP/1.1 404 No" : "HTTP/1.1 200 OK") +
                "\r\nSerial: " + std::to_string(&call - calls_.data()) + "\r\n" + framing + "\r\n\r\n" +
                (call.request.words[0] == "HEAD" ? "" : body);
            if (style_ == Style::closing) {
                call.pipe->write();
                call.pipe->socket = Descriptor();
            }
            happened = true;
        }
        return happened;
    }

    std::vector<Call>& calls_;
    Style style_ = Style::sized;
};

/// A 404 may come from a server that has no routes yet, so only such a call may be sent again.
bool may_have_acted(const Call& call) {
    const std::optional<Message> reply = call.reply();
    return call.request.whole && !(reply && reply->status() == 404);
}

bool is_own(const Message& reply) {
    constexpr std::string_view prefix = "hookgate: ";
    return reply.status() >= 400 && reply.value("x-content-type-options") == "nosniff" &&
           prefix.starts_with(reply.body.substr(0, prefix.size()));
}

/// Whether `reply` is what the backend said to `call`, and looks whole only if that was.
bool relays(const Message& reply, const Call& call) {
    const std::optional<Message> said = call.reply();
    return said && said->status() == reply.status() &&
           (reply.whole ? said->whole && said->body == reply.body : said->body.starts_with(reply.body));
}

std::string origin_form(const std::string& target) {
    const size_t scheme_end = target.find("://");
    if (target.starts_with('/') || scheme_end == std::string::npos) return target;
    const std::string rest =
        target.substr(std::min(target.find_first_of("/?", scheme_end + 3), target.size()));
    return rest.starts_with('/') ? rest : "/" + rest;
}

bool same_request(const Message& sent, const Message& forwarded) {
    return sent.whole && sent.words[0] == forwarded.words[0] &&
           origin_form(sent.words[1]) == forwarded.words[1] && sent.body == forwarded.body;
}

std::vector<Message> requests_of(const Caller& caller) {
    std::vector<Message> requests;
    std::string_view bytes = caller.said;
    while (std::optional<Message> request = take_request(bytes)) {
        requests.push_back(std::move(*request));
        if (!requests.back().whole) break;
    }
    return requests;
}

/// One for each request, in order, and perhaps a last one that refuses what was no request.
std::vector<Message> replies_to(const std::vector<Message>& requests, const Caller& caller) {
    std::vector<Message> replies;
    for (std::string_view bytes = caller.heard; !bytes.empty();) {
        const bool is_head = replies.size() < requests.size() && requests[replies.size()].words[0] == "HEAD";
        std::optional<Message> reply = take_reply(bytes, is_head, caller.heard_goodbye);
        if (!reply) {
            ensure(bytes.starts_with("HTTP/") || std::string_view("HTTP/").starts_with(bytes),
                   "nothing but replies for a caller");
            break;
        }
        ensure(reply->tidy, "a well-formed reply");
        ensure(replies.size() <= requests.size(), "no more replies than requests");
        replies.push_back(std::move(*reply));
        if (!replies.back().whole) break;
        if (replies.back().value("connection") == "close") {
            // A head that is refused as malformed is not known to be that of a HEAD.
            ensure(bytes.empty() || (is_head && is_own(replies.back())), "nothing after the last reply");
            break;
        }
    }
    return replies;
}

/// ~cNK: caller N makes a call of kind K, which its target numbers. Callers 0 and 1 speak HTTP/1, and caller
/// 2 speaks HTTP/2.
class HonestCallers {
public:
    explicit HonestCallers(Scene& scene) : scene_(scene) {}

    void on_step(Step step) {
        if (step.letter != 'c' || calls_ == 16) return;
        const unsigned index = step.take_number() % 3;
        const unsigned kind = step.take_number() % 5;
        Caller*& caller = callers_[index];
        if (caller == nullptr || !caller->connected()) {
            caller = &scene_.add_caller(index == 2);
            if (caller->is_http2) caller->say(greeting());
        }
        scene_.speaker = caller;

        // GET, POST, HEAD, a large POST, and a GET in HTTP/1.0 or, in HTTP/2, one that never ends.
        const std::string method = std::array{"GET", "POST", "HEAD", "POST", "GET"}[kind];
        const std::string body(std::array<size_t, 5>{0, 5, 0, 60 * KiB, 0}[kind], 'q');
        const uint32_t id = 2 * calls_++ + 1;
        const std::string target = "/hook?" + std::to_string(id);
        if (!caller->is_http2) {
            return caller->say(method + " " + target + (kind == 4 ? " HTTP/1.0" : " HTTP/1.1") +
                               "\r\nHost: a\r\nContent-Length: " + std::to_string(body.size()) + "\r\n\r\n" +
                               body);
        }
        const std::string head = ":method " + method + "\n:scheme https\n:authority a\n:path " + target +
                                 "\ncontent-length " + std::to_string(kind == 4 ? 1 : body.size());
        caller->say(frame(NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS, id, header_block(head)) +
                    frame(NGHTTP2_DATA, kind == 4 ? 0 : NGHTTP2_FLAG_END_STREAM, id, body));
    }

private:
    Scene& scene_;
    std::array<Caller*, 3> callers_{};
    uint32_t calls_ = 0;
};

}  // namespace

void http1(std::string_view input) {
    Scene scene;
    HonestBackend backend(scene);
    Caller& caller = scene.add_caller(false);
    scene.say = [&](std::string_view bytes) { caller.say(bytes); };
    scene.on_step = [&](Step step) { backend.on_step(step); };
    scene.play(input);

    const std::vector<Message> requests = requests_of(caller);
    auto next = requests.begin();
    for (const Call& call : scene.backend.calls) {
        if (!call.request.whole) continue;
        next = std::find_if(next, requests.end(),
                            [&](const Message& sent) { return same_request(sent, call.request); });
        ensure(next != requests.end(), "the backend to get only the caller's requests, in order, once each");
        if (may_have_acted(call)) ++next;
    }

    const std::vector<Message> replies = replies_to(requests, caller);
    for (size_t index = 0; index < replies.size(); ++index) {
        const Call* const call = backend.origin_of(replies[index]);
        ensure(call != nullptr ? index < requests.size() && same_request(requests[index], call->request) &&
                                     relays(replies[index], *call)
                               : is_own(replies[index]),
               "each reply to match its call");
    }
}

/// ~hSF LINES sends HEADERS on stream S with flags F, and ~FSFT PAYLOAD a frame of type T.
void http2(std::string_view input) {
    Scene scene;
    HonestBackend backend(scene);
    Caller& caller = scene.add_caller(true);
    caller.say(greeting());
    caller.said.clear();
    scene.say = [&](std::string_view bytes) { caller.say(bytes); };
    scene.on_step = [&](Step step) {
        if (step.letter != 'h' && step.letter != 'F') return backend.on_step(step);
        const uint8_t stream = step.take_number();
        const uint8_t flags = step.take_number();
        if (step.letter == 'h')
            return caller.say(frame(NGHTTP2_HEADERS, flags, stream, header_block(step.text)));
        const uint8_t type = step.take_number();
        caller.say(frame(type, flags, stream, step.text));
    };
    scene.play(input);

    const std::map<uint32_t, std::string> bodies = whole_bodies(caller.said);
    std::multiset<std::string> unspent;
    for (const auto& [stream, body] : bodies) unspent.insert(body);
    for (const Call& call : scene.backend.calls) {
        if (!call.request.whole) continue;
        const auto body = unspent.find(call.request.body);
        ensure(body != unspent.end(), "the backend to get only streams that ended, once each");
        if (may_have_acted(call)) unspent.erase(body);
    }

    std::set<const Call*> answered;
    for (const auto& [stream, reply] : read_streams(caller.heard)) {
        const Call* const call = backend.origin_of(reply);
        ensure(reply.tidy, "a well-formed reply");
        ensure(call != nullptr ? answered.insert(call).second && bodies.contains(stream) &&
                                     bodies.at(stream) == call->request.body && relays(reply, *call)
                               : is_own(reply),
               "each reply to match its call");
    }
}

/// The backend speaks on the connection of its latest call.
void replies(std::string_view input) {
    Scene scene;
    HonestCallers callers(scene);
    const std::vector<Call>& calls = scene.backend.calls;
    scene.say = [&](std::string_view bytes) {
        if (calls.empty()) scene.backend.pump(true);
        if (!calls.empty()) calls.back().pipe->queued += bytes;
    };
    scene.on_step = [&](Step step) { callers.on_step(step); };
    scene.play(input);

    std::set<std::string> acted_on;
    for (const Call& call : calls) {
        ensure(!acted_on.contains(call.request.words[1]), "no call to be sent twice");
        if (may_have_acted(call)) acted_on.insert(call.request.words[1]);
    }

    const auto expect_match = [&](const std::string& target, const Message& reply) {
        const auto is_source = [&](const Call& call) {
            return call.request.words[1] == target && relays(reply, call);
        };
        ensure(reply.tidy, "a well-formed reply");
        if (std::any_of(calls.begin(), calls.end(), is_source)) return;
        ensure(is_own(reply), "each reply to match its call, and none that was cut to look whole");
        ensure(reply.status() != 503 || !acted_on.contains(target),
               "no retry to be invited for a call that arrived");
    };
    for (const Caller& caller : scene.callers) {
        if (caller.is_http2) {
            for (const auto& [stream, reply] : read_streams(caller.heard))
                expect_match("/hook?" + std::to_string(stream), reply);
            continue;
        }
        const std::vector<Message> requests = requests_of(caller);
        const std::vector<Message> heard = replies_to(requests, caller);
        for (size_t index = 0; index < heard.size(); ++index)
            expect_match(requests.at(index).words[1], heard[index]);
    }
}

}  // namespace hookgate::fuzz
