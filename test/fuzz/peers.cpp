#include "peers.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <array>

#include "hookgate/base/units.h"
#include "hookgate/certs/x509.h"

namespace hookgate::fuzz {
namespace {

/// Resuming TLS 1.2 takes no public-key arithmetic, which would be most of an input's cost.
using Resumable = certs::Own<SSL_SESSION, SSL_SESSION_free>;
Resumable first_session;

std::array<char, 64 * KiB> piece;

void expect_forwarded(const Message& request) {
    ensure(request.tidy, "a well-formed request at the backend");
    ensure(request.words[1].starts_with('/') || request.words[1] == "*", "a target in origin form");
    ensure(request.count("host") == 1, "one Host");
    ensure(request.count("x-forwarded-for") == 1 && request.value("x-forwarded-for").ends_with("192.0.2.1") &&
               request.count("x-real-ip") <= 1,
           "a head that hookgate wrote");
    // No input is large enough to go chunked.
    for (const char* name :
         {"transfer-encoding", "transfer_encoding", "content_length", "connection", "upgrade", "expect",
          "x-client-identity", "x_client_identity", "x_forwarded_for"}) {
        ensure(request.count(name) == 0, "no field that hookgate must drop");
    }
}

}  // namespace

bool Pipe::read() {
    if (!socket || ended) return false;
    ssize_t count = 0;
    const size_t before = received.size();
    while ((count = recv(socket.get(), piece.data(), piece.size(), 0)) > 0)
        received.append(piece.data(), count);
    ended = count == 0 || errno != EAGAIN;
    return ended || received.size() > before;
}

bool Pipe::write() {
    if (!socket || queued.empty()) return false;
    const ssize_t count = send(socket.get(), queued.data(), queued.size(), MSG_NOSIGNAL);
    if (count <= 0) return false;
    written.append(queued, 0, count);
    queued.erase(0, count);
    return true;
}

Caller::Caller(Descriptor socket, bool speaks_http2) : is_http2(speaks_http2), pipe_(std::move(socket)) {
    static const tls::Ref<SSL_CTX> context(SSL_CTX_new(TLS_client_method()));
    ssl_.reset(SSL_new(context.get()));
    SSL_set_max_proto_version(ssl_.get(), TLS1_2_VERSION);
    SSL_set_bio(ssl_.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_connect_state(ssl_.get());
    if (is_http2) SSL_set_alpn_protos(ssl_.get(), reinterpret_cast<const uint8_t*>("\2h2"), 3);
    // A copy, since a session that ends badly is spent.
    if (first_session) SSL_set_session(ssl_.get(), Resumable(SSL_SESSION_dup(first_session.get())).get());
    SSL_do_handshake(ssl_.get());
}

bool Caller::secured() const {
    return SSL_is_init_finished(ssl_.get()) == 1;
}

void Caller::say(std::string_view bytes) {
    if (bytes.empty() || half_closing_) return;
    said += bytes;
    SSL_write(ssl_.get(), bytes.data(), static_cast<int>(bytes.size()));
}

void Caller::half_close() {
    half_closing_ = true;
}

bool Caller::pump(bool reading) {
    const bool has_read = reading && pipe_.read();
    size_t count = 0;
    if (has_read) {
        BIO_write_ex(SSL_get_rbio(ssl_.get()), pipe_.received.data(), pipe_.received.size(), &count);
        pipe_.received.clear();
        while (SSL_read_ex(ssl_.get(), piece.data(), piece.size(), &count) == 1)
            heard.append(piece.data(), count);
        ensure(ERR_peek_error() == 0, "sound TLS records");
        heard_goodbye = (SSL_get_shutdown(ssl_.get()) & SSL_RECEIVED_SHUTDOWN) != 0;
        if (!first_session && secured()) first_session.reset(SSL_SESSION_dup(SSL_get0_session(ssl_.get())));
    }
    while (BIO_read_ex(SSL_get_wbio(ssl_.get()), piece.data(), piece.size(), &count) == 1)
        pipe_.queued.append(piece.data(), count);
    const bool has_written = pipe_.write();
    if (half_closing_ && pipe_.queued.empty() && pipe_.socket) shutdown(pipe_.socket.get(), SHUT_WR);
    return has_read || has_written;
}

std::optional<Message> Backend::Call::reply() const {
    std::string_view bytes = std::string_view(pipe->written).substr(reply_at);
    return take_reply(bytes, request.words[0] == "HEAD", !pipe->socket);
}

Backend::Backend() : listener_(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0)) {
    // Given only the family, the kernel makes up a name.
    address.storage.ss_family = AF_UNIX;
    ensure(bind(listener_.get(), address.get(), sizeof(sa_family_t)) == 0 &&
               listen(listener_.get(), 1024) == 0 &&
               getsockname(listener_.get(), address.get(), &address.size) == 0,
           "a socket for the backend");
}

bool Backend::pump(bool reading) {
    bool happened = false;
    while (Descriptor socket{accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK)}) {
        lines_.push_back({Pipe(std::move(socket))});
        happened = true;
    }
    for (Line& line : lines_) {
        // Reading comes before any writing, so that what is written is known to follow its request.
        if ((reading || !line.pipe.queued.empty()) && line.pipe.read()) {
            take_requests(line);
            happened = true;
        }
        happened = line.pipe.write() || happened;
        if (line.pipe.ended) line.pipe.socket = Descriptor();
    }
    return happened;
}

void Backend::take_requests(Line& line) {
    std::string_view bytes = line.pipe.received;
    std::optional<Message> request = take_request(bytes);
    if (!request) return;
    expect_forwarded(*request);
    ensure(bytes.empty(), "nothing behind a request that has no reply yet");
    if (request->whole) line.pipe.received.clear();

    if (!line.call || calls[*line.call].request.whole) {
        ensure(!line.call || calls[*line.call].reply().value_or(Message{}).whole,
               "a connection to be reused only after a whole reply");
        line.call = calls.size();
        calls.push_back({.pipe = &line.pipe, .reply_at = line.pipe.written.size()});
    }
    calls[*line.call].request = std::move(*request);
}

void Backend::forget() {
    calls.clear();
    lines_.clear();
}

bool Backend::has_connections() const {
    return std::any_of(lines_.begin(), lines_.end(),
                       [](const Line& line) { return line.pipe.socket.get() >= 0; });
}

}  // namespace hookgate::fuzz
