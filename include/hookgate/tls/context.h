#pragma once

#include <openssl/ssl.h>

#include <chrono>
#include <mutex>
#include <string>

#include "hookgate/tls/openssl.h"

namespace hookgate::tls {

/// Versions, ciphers and ticket keys for callers. It holds no certificate: each handshake is given its own.
class ServerContext {
public:
    ServerContext();

    SSL_CTX* get() const { return context_.get(); }

    /// Adds CBC ciphers and SHA-1 signatures to one handshake, as the last choices.
    static bool allow_legacy_callers(SSL* ssl);

private:
    Ref<SSL_CTX> context_;
};

/// How to trust one server, and the session with which to resume. Threads share it.
class ClientContext {
public:
    /// A null `trust` accepts any certificate.
    ClientContext(X509_STORE* trust, std::string server_name);

    /// Makes each handshake a full one, in which the server shows its present certificate.
    void never_resume() { SSL_CTX_set_session_cache_mode(context_.get(), SSL_SESS_CACHE_OFF); }

    /// A connection that has yet to say hello.
    Ref<SSL> connect();
    bool verifies() const { return verifies_; }

private:
    using Clock = std::chrono::steady_clock;

    static int on_new_session(SSL* ssl, SSL_SESSION* session);

    Ref<SSL_CTX> context_;
    std::string server_name_;
    bool verifies_;

    std::mutex mutex_;
    std::unique_ptr<SSL_SESSION, decltype(&SSL_SESSION_free)> session_{nullptr, SSL_SESSION_free};
    Clock::time_point last_verified_;
};

}  // namespace hookgate::tls
