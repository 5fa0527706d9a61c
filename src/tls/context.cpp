#include "hookgate/tls/context.h"

#include <openssl/x509v3.h>

#include "hookgate/base/ip.h"
#include "hookgate/base/result.h"
#include "hookgate/tls/session.h"

namespace hookgate::tls {
namespace {

// All of these are set here because a host's openssl.cnf may choose far slower ones.
constexpr const char* tls13_ciphers =
    "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256";
constexpr const char* tls12_ciphers = "ECDHE+AES128+AESGCM:ECDHE+AESGCM:ECDHE+CHACHA20";
constexpr const char* signatures =
    "ECDSA+SHA256:ECDSA+SHA384:ECDSA+SHA512:ed25519:"
    "rsa_pss_rsae_sha256:rsa_pss_rsae_sha384:rsa_pss_rsae_sha512:RSA+SHA256:RSA+SHA384:RSA+SHA512";
constexpr const char* cbc_ciphers = ":ECDHE+AES+SHA256:ECDHE+AES+SHA384:ECDHE+AES+SHA1";
/// A TLS 1.2 hello that lists no signature algorithms asks for SHA-1.
constexpr const char* sha1_signatures = ":ECDSA+SHA1:RSA+SHA1";
constexpr const char* classic_groups = "X25519:P-256:P-384:P-521";
constexpr const char* hybrid_groups = "X25519MLKEM768:X25519:P-256:P-384:P-521";
constexpr bool has_hybrid_groups = OPENSSL_VERSION_PREREQ(3, 5);

/// Resumption skips verification, so the server shows its certificate again this often.
constexpr auto verification_lasts = std::chrono::minutes(1);

Ref<SSL_CTX> make_context(const SSL_METHOD* method, const char* groups) {
    Ref<SSL_CTX> context(SSL_CTX_new(method));
    ensure(context && SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION) == 1 &&
               SSL_CTX_set_max_proto_version(context.get(), TLS1_3_VERSION) == 1 &&
               SSL_CTX_set_ciphersuites(context.get(), tls13_ciphers) == 1 &&
               SSL_CTX_set_cipher_list(context.get(), tls12_ciphers) == 1 &&
               SSL_CTX_set1_sigalgs_list(context.get(), signatures) == 1 &&
               SSL_CTX_set1_groups_list(context.get(), groups) == 1,
           "OpenSSL to offer TLS 1.2 and 1.3 with AEAD ciphers");
    SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
    SSL_CTX_set_mode(context.get(), SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    return context;
}

}  // namespace

ServerContext::ServerContext()
    : context_(make_context(TLS_server_method(), has_hybrid_groups ? hybrid_groups : classic_groups)) {
    // The lists above fix the protocol's strength, and validation decides which certificates will do.
    SSL_CTX_set_security_level(get(), 0);
    SSL_CTX_set_options(get(), SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
    SSL_CTX_set_session_cache_mode(get(), SSL_SESS_CACHE_OFF);
    Session::install_server_callbacks(get());
}

bool ServerContext::allow_legacy_callers(SSL* ssl) {
    return SSL_set_cipher_list(ssl, (std::string(tls12_ciphers) + cbc_ciphers).c_str()) == 1 &&
           SSL_set1_sigalgs_list(ssl, (std::string(signatures) + sha1_signatures).c_str()) == 1;
}

ClientContext::ClientContext(X509_STORE* trust, std::string server_name)
    : context_(make_context(TLS_client_method(), classic_groups)),
      server_name_(std::move(server_name)),
      verifies_(trust != nullptr) {
    SSL_CTX* const context = context_.get();
    SSL_CTX_set_security_level(context, 1);
    SSL_CTX_set_app_data(context, this);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
    SSL_CTX_sess_set_new_cb(context, on_new_session);
    if (!verifies_) return;

    // The verdict is read after the handshake, by Session::distrust(). Failing the handshake itself would
    // put an error in the server's log at each check.
    SSL_CTX_set1_cert_store(context, trust);
    X509_VERIFY_PARAM* const rules = SSL_CTX_get0_param(context);
    X509_VERIFY_PARAM_set_hostflags(
        rules, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT | X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    ensure((Ip::parse(server_name_) ? X509_VERIFY_PARAM_set1_ip_asc(rules, server_name_.c_str())
                                    : X509_VERIFY_PARAM_set1_host(rules, server_name_.c_str(), 0)) == 1,
           "a usable server name");
}

Ref<SSL> ClientContext::connect() {
    Ref<SSL> ssl(SSL_new(context_.get()));
    ensure(ssl != nullptr, "memory for a TLS connection");
    SSL_set_connect_state(ssl.get());
    if (!Ip::parse(server_name_)) SSL_set_tlsext_host_name(ssl.get(), server_name_.data());

    const std::lock_guard lock(mutex_);
    if (session_ && Clock::now() < last_verified_ + verification_lasts) {
        // A copy, since OpenSSL spends a session when it is used, and other threads need it too.
        const decltype(session_) copy(SSL_SESSION_dup(session_.get()), SSL_SESSION_free);
        SSL_set_session(ssl.get(), copy.get());
    }
    return ssl;
}

int ClientContext::on_new_session(SSL* ssl, SSL_SESSION* session) {
    auto& self = *static_cast<ClientContext*>(SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl)));
    const bool trusted = !self.verifies_ || SSL_get_verify_result(ssl) == X509_V_OK;
    if (trusted) {
        const std::lock_guard lock(self.mutex_);
        self.session_.reset(SSL_SESSION_dup(session));
        if (SSL_session_reused(ssl) == 0) self.last_verified_ = Clock::now();
    }
    return 0;
}

}  // namespace hookgate::tls
