#include "hookgate/tls/session.h"

#include <openssl/err.h>

#include <array>
#include <atomic>

#include "hookgate/base/result.h"

namespace hookgate::tls {
namespace {

constexpr std::string_view protocols = "\x02h2\x08http/1.1\x08http/1.0";
/// HTTP/2 forbids CBC ciphers, and a caller may hang up on meeting both.
constexpr std::string_view protocols_with_cbc = "\x08http/1.1\x08http/1.0\x02h2";
constexpr std::string_view protocols_without_http2 = "\x08http/1.1\x08http/1.0";
bool offers_http2 = true;
/// OpenSSL would keep 128 KiB of hello for each caller that stalls. This fits any real one, with its
/// certificates.
constexpr uint64_t most_handshake_bytes = uint64_t{32} * 1024;

std::optional<std::string_view> hello_extension(SSL* ssl, unsigned type) {
    const unsigned char* data = nullptr;
    size_t size = 0;
    if (SSL_client_hello_get0_ext(ssl, type, &data, &size) != 1) return std::nullopt;
    return std::string_view(reinterpret_cast<const char*>(data), size);
}

/// OpenSSL parses the name only after it has looked for a session to resume, which is too late to choose a
/// site. It then rejects anything but one name behind these five bytes of lengths and type.
std::string_view requested_name(SSL* ssl) {
    constexpr size_t framing = 5;
    const std::string_view extension = hello_extension(ssl, TLSEXT_TYPE_server_name).value_or("");
    return extension.size() > framing ? extension.substr(framing, TLSEXT_MAXLEN_host_name) : "";
}

/// A ticket adds a tenth to the cost of a handshake, and most senders of webhooks never come back with one.
/// While none does, only a sample of callers get one.
bool is_worth_a_ticket(SSL* ssl) {
    constexpr uint64_t on_trust = 256;
    constexpr uint64_t sampled = 16;
    static std::atomic<uint64_t> since_last_return = 0;

    // Go clients with no session cache, the API server among them, leave this extension out.
    if (!hello_extension(ssl, TLSEXT_TYPE_psk_kex_modes)) return false;
    if (hello_extension(ssl, TLSEXT_TYPE_psk)) since_last_return = 0;
    const uint64_t count = since_last_return++;
    return count < on_trust || count % sampled == 0;
}

bool present(SSL* ssl, const Offer& offer) {
    // A retried hello may name another site.
    SSL_certs_clear(ssl);
    bool fine = SSL_use_cert_and_key(ssl, offer.leaf, offer.key, nullptr, 1) == 1;
    for (const Ref<X509>& issuer : offer.chain) fine = fine && SSL_add1_chain_cert(ssl, issuer.get()) == 1;
    if (offer.legacy_callers) fine = fine && ServerContext::allow_legacy_callers(ssl);
    // A resumed session keeps its cipher, even one that is no longer offered.
    const uint64_t scope = offer.legacy_callers ? ~offer.scope : offer.scope;
    SSL_set_session_id_context(ssl, reinterpret_cast<const unsigned char*>(&scope), sizeof scope);

    // A client certificate is checked afresh on each connection, so that withdrawn trust cannot be resumed.
    const bool mutual = offer.require_client_certificate;
    SSL_set_verify(ssl, mutual ? SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT : SSL_VERIFY_NONE,
                   nullptr);
    if (mutual) SSL_set_options(ssl, SSL_OP_NO_TICKET);
    SSL_set_num_tickets(ssl, !mutual && is_worth_a_ticket(ssl) ? 1 : 0);
    return fine;
}

/// As far as its start tells. Of an oversized record, just the header, which is enough for OpenSSL to reject
/// it.
size_t size_of_record(std::string_view start) {
    if (start.size() < SSL3_RT_HEADER_LENGTH) return SSL3_RT_HEADER_LENGTH;
    const size_t length = static_cast<unsigned char>(start[3]) * 256 + static_cast<unsigned char>(start[4]);
    return SSL3_RT_HEADER_LENGTH + (length > SSL3_RT_MAX_ENCRYPTED_LENGTH ? 0 : length);
}

std::vector<X509*> listed(const STACK_OF(X509) * stack) {
    std::vector<X509*> certificates(std::max(sk_X509_num(stack), 0));
    for (int index = 0; index < sk_X509_num(stack); ++index)
        certificates[index] = sk_X509_value(stack, index);
    return certificates;
}

Fault::Kind kind_of(int reason) {
    switch (reason) {
        case SSL_R_SSLV3_ALERT_BAD_CERTIFICATE:
        case SSL_R_SSLV3_ALERT_UNSUPPORTED_CERTIFICATE:
        case SSL_R_SSLV3_ALERT_CERTIFICATE_REVOKED:
        case SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED:
        case SSL_R_SSLV3_ALERT_CERTIFICATE_UNKNOWN:
        case SSL_R_TLSV1_ALERT_UNKNOWN_CA:
        case SSL_R_TLSV1_ALERT_DECRYPT_ERROR: return Fault::Kind::certificate_rejected;
        case SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE:
        case SSL_R_CERTIFICATE_VERIFY_FAILED: return Fault::Kind::client_certificate;
        case SSL_R_HTTP_REQUEST:
        case SSL_R_HTTPS_PROXY_REQUEST:
        case SSL_R_WRONG_VERSION_NUMBER:
        case SSL_R_PACKET_LENGTH_TOO_LONG:
        case SSL_R_UNKNOWN_PROTOCOL: return Fault::Kind::not_tls;
        case SSL_R_NO_SHARED_CIPHER:
        case SSL_R_WRONG_SIGNATURE_TYPE:
        case SSL_R_NO_SHARED_SIGNATURE_ALGORITHMS: return Fault::Kind::no_shared_cipher;
        default: return Fault::Kind::protocol;
    }
}

}  // namespace

struct Session::Callbacks {
    static Session& self(BIO* bio) { return *static_cast<Session*>(BIO_get_data(bio)); }
    static Session& self(SSL* ssl) { return self(SSL_get_rbio(ssl)); }

    static int read(BIO* bio, char* to, size_t wanted, size_t* count) {
        std::string_view& wire = self(bio).wire_in_;
        *count = wire.copy(to, wanted);
        wire.remove_prefix(*count);
        if (*count > 0) return 1;
        BIO_set_retry_read(bio);
        return 0;
    }

    static int write(BIO* bio, const char* from, size_t size, size_t* count) {
        self(bio).wire_out_.append(std::string_view(from, size));
        *count = size;
        return 1;
    }

    static const BIO_METHOD* bio_method() {
        static const BIO_METHOD* const method = [] {
            BIO_METHOD* const made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "buffers");
            BIO_meth_set_read_ex(made, read);
            BIO_meth_set_write_ex(made, write);
            BIO_meth_set_ctrl(
                made, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
            return made;
        }();
        return method;
    }

    static int on_hello(SSL* ssl, int* alert, void* /*unused*/) {
        const std::optional<Offer> offer = self(ssl).host_->on_hello(requested_name(ssl));
        if (offer && present(ssl, *offer)) return SSL_CLIENT_HELLO_SUCCESS;
        *alert = offer ? SSL_AD_INTERNAL_ERROR : SSL_AD_UNRECOGNIZED_NAME;
        return SSL_CLIENT_HELLO_ERROR;
    }

    static int on_client_certificate(X509_STORE_CTX* chain, void* /*unused*/) {
        auto* const ssl =
            static_cast<SSL*>(X509_STORE_CTX_get_ex_data(chain, SSL_get_ex_data_X509_STORE_CTX_idx()));
        const bool accepted = self(ssl).host_->on_client_certificate(
            X509_STORE_CTX_get0_cert(chain), listed(X509_STORE_CTX_get0_untrusted(chain)));
        X509_STORE_CTX_set_error(chain, accepted ? X509_V_OK : X509_V_ERR_CERT_REJECTED);
        return accepted ? 1 : 0;
    }

    static int on_protocols(SSL* ssl, const unsigned char** chosen, unsigned char* chosen_size,
                            const unsigned char* offered, unsigned offered_size, void* /*unused*/) {
        const SSL_CIPHER* const cipher = SSL_get_pending_cipher(ssl);
        const bool uses_cbc = cipher != nullptr && SSL_CIPHER_is_aead(cipher) == 0;
        const std::string_view ours = !offers_http2 ? protocols_without_http2
                                      : uses_cbc    ? protocols_with_cbc
                                                    : protocols;
        unsigned char* match = nullptr;
        const int result =
            SSL_select_next_proto(&match, chosen_size, reinterpret_cast<const unsigned char*>(ours.data()),
                                  static_cast<unsigned>(ours.size()), offered, offered_size);
        *chosen = match;
        return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
    }
};

void Session::install_server_callbacks(SSL_CTX* context) {
    SSL_CTX_set_client_hello_cb(context, Callbacks::on_hello, nullptr);
    SSL_CTX_set_cert_verify_callback(context, Callbacks::on_client_certificate, nullptr);
    SSL_CTX_set_alpn_select_cb(context, Callbacks::on_protocols, nullptr);
}

Session::Session(const ServerContext& context, Host& host, Buffer& wire_out)
    : ssl_(SSL_new(context.get())), host_(&host), wire_out_(wire_out) {
    attach_bio();
    SSL_set_accept_state(ssl_.get());
}

Session::Session(std::shared_ptr<ClientContext> context, Buffer& wire_out)
    : client_context_(std::move(context)), ssl_(client_context_->connect()), wire_out_(wire_out) {
    attach_bio();
}

void Session::attach_bio() {
    BIO* const bio = BIO_new(Callbacks::bio_method());
    ensure(ssl_ && bio != nullptr, "memory for a TLS connection");
    BIO_set_data(bio, this);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl_.get(), bio, bio);
}

Session::Status Session::handshake(std::string_view& wire) {
    wire_in_ = wire;
    ERR_clear_error();
    const int result = SSL_do_handshake(ssl_.get());
    const std::string_view taken = wire.substr(0, wire.size() - wire_in_.size());
    wire = std::exchange(wire_in_, {});
    established_ = result == 1;
    if (established_) return Status::established;

    const Status status = status_after(result);
    if (status == Status::wants_input && host_ != nullptr &&
        BIO_number_read(SSL_get_rbio(ssl_.get())) > most_handshake_bytes) {
        fault_ = std::make_unique<Fault>(Fault{.reason = "the caller's handshake is larger than 32 KiB"});
        return Status::failed;
    }
    // OpenSSL clients refuse a certificate with a plaintext alert, when a TLS 1.3 server expects ciphertext.
    constexpr std::string_view fatal_alert("\x15\x03\x03\x00\x02\x02", 6);
    if (const size_t at = taken.rfind(fatal_alert); status == Status::failed &&
                                                    at != std::string_view::npos &&
                                                    taken.size() == at + fatal_alert.size() + 1) {
        const int alert = static_cast<unsigned char>(taken.back());
        *fault_ = {kind_of(SSL_AD_REASON_OFFSET + alert),
                   std::string("alert ") + SSL_alert_desc_string_long(alert)};
    }
    return status;
}

Session::Status Session::decrypt(std::span<char>& wire) {
    // A record that trickles in is gathered where it is, so that each byte is copied a fixed number of times.
    if (!partial_record_.empty() &&
        partial_record_.size() + wire.size() < size_of_record(partial_record_.view())) {
        partial_record_.append(std::string_view(wire.data(), wire.size()));
        wire = {};
        return Status::wants_input;
    }
    char* const start = wire.data() - partial_record_.size();
    std::string_view rest(start, partial_record_.size() + wire.size());
    partial_record_.view().copy(start, partial_record_.size());
    partial_record_.clear();

    // OpenSSL copies a record before it writes anything, and plain text is shorter, so the two never collide.
    size_t filled = 0;
    Status status = Status::wants_input;
    while (status == Status::wants_input && rest.size() >= size_of_record(rest)) {
        if (rest.front() == SSL3_RT_HANDSHAKE) {
            // OpenSSL would refuse too, but only after buffering each hello, and with an alert for each.
            fault_ = std::make_unique<Fault>(Fault{.reason = "renegotiation is not supported"});
            status = Status::failed;
            break;
        }
        wire_in_ = rest.substr(0, size_of_record(rest));
        rest.remove_prefix(wire_in_.size());
        size_t count = 0;
        const int result = SSL_read_ex(ssl_.get(), start + filled, wire_in_.size(), &count);
        filled += count;
        if (result != 1) status = status_after(result);
    }
    wire_in_ = {};
    if (status == Status::wants_input) partial_record_.append(rest);
    wire = {start, filled};
    return status;
}

void Session::encrypt(std::string_view plain) {
    if (fault_) return;
    constexpr size_t most_overhead = 32;
    wire_out_.reserve(plain.size() + (plain.size() / record_size + 1) * most_overhead);
    size_t count = 0;
    if (SSL_write_ex(ssl_.get(), plain.data(), plain.size(), &count) != 1) {
        fault_ = std::make_unique<Fault>(Fault{.reason = take_error()});
    }
}

void Session::say_goodbye() {
    if (established_ && !fault_ && SSL_shutdown(ssl_.get()) < 0) ERR_clear_error();
}

Session::Status Session::status_after(int result) {
    switch (SSL_get_error(ssl_.get(), result)) {
        case SSL_ERROR_WANT_READ: return Status::wants_input;
        case SSL_ERROR_ZERO_RETURN: return Status::closed;
        default: break;
    }
    const Fault::Kind kind = kind_of(ERR_GET_REASON(ERR_peek_error()));
    fault_ = std::make_unique<Fault>(Fault{kind, take_error()});
    return Status::failed;
}

void disable_http2() {
    offers_http2 = false;
}

bool Session::speaks_http2() const {
    const unsigned char* name = nullptr;
    unsigned size = 0;
    SSL_get0_alpn_selected(ssl_.get(), &name, &size);
    return std::string_view(reinterpret_cast<const char*>(name), size) == "h2";
}

std::optional<Session::Distrust> Session::distrust() const {
    if (!client_context_->verifies()) return std::nullopt;
    const long verdict = SSL_get_verify_result(ssl_.get());
    if (verdict == X509_V_OK && SSL_get0_peer_certificate(ssl_.get()) != nullptr) return std::nullopt;
    return Distrust{verdict, listed(SSL_get0_verified_chain(ssl_.get()))};
}

std::string Session::server_chain() const {
    std::string chain;
    for (X509* const certificate : listed(SSL_get_peer_cert_chain(ssl_.get()))) {
        uint8_t* der = nullptr;
        const int size = i2d_X509(certificate, &der);
        chain.append(der, der + std::max(size, 0));
        OPENSSL_free(der);
    }
    return chain;
}

X509* Session::client_certificate() const {
    return SSL_get0_peer_certificate(ssl_.get());
}

std::vector<X509*> Session::client_intermediates() const {
    return listed(SSL_get_peer_cert_chain(ssl_.get()));
}

}  // namespace hookgate::tls
