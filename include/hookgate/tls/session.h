#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hookgate/base/buffer.h"
#include "hookgate/base/units.h"
#include "hookgate/tls/context.h"

namespace hookgate::tls {

/// The most that one record holds, and the most that it takes on the wire.
inline constexpr size_t record_size = 16 * KiB;
inline constexpr size_t wire_record_size = record_size + 2 * KiB;

/// What one handshake presents and asks for.
struct Offer {
    X509* leaf;
    EVP_PKEY* key;
    std::span<const Ref<X509>> chain;
    uint64_t scope;  ///< A session resumes only within the scope that made it.
    bool require_client_certificate;
    bool legacy_callers = false;
};

/// The server's decisions during a handshake.
class Host {
public:
    /// `name` is the SNI as sent, or empty. None fails the handshake.
    virtual std::optional<Offer> on_hello(std::string_view name) = 0;
    virtual bool on_client_certificate(X509* leaf, const std::vector<X509*>& intermediates) = 0;

protected:
    ~Host() = default;
};

struct Fault {
    enum class Kind { certificate_rejected, client_certificate, not_tls, no_shared_cipher, protocol };

    Kind kind = Kind::protocol;
    std::string reason;
};

/// One TLS connection, from bytes to bytes. It knows no socket.
class Session {
public:
    enum class Status { wants_input, established, closed, failed };

    Session(const ServerContext& context, Host& host, Buffer& wire_out);
    Session(std::shared_ptr<ClientContext> context, Buffer& wire_out);
    Session(const Session&) = delete;
    Session& operator=(const Session&) = delete;

    /// Takes what it needs from the front of `wire`.
    Status handshake(std::string_view& wire);
    bool established() const { return established_; }

    /// Decrypts the whole records that have arrived, in place, and keeps the rest. `wire` must have a wire
    /// record's worth of free space before it. It becomes the plain text.
    Status decrypt(std::span<char>& wire);
    void encrypt(std::string_view plain);
    void say_goodbye();

    /// How many bytes have come of a record that is not yet whole.
    size_t unfinished_record() const { return partial_record_.size(); }
    /// After Status::failed.
    const Fault& fault() const { return *fault_; }

    bool speaks_http2() const;
    struct Distrust {
        long error;               ///< An X509_V_ERR_*.
        std::vector<X509*> path;  ///< As far as it was built, leaf first. The session keeps it alive.
    };
    /// For a client whose handshake is done: why the server must not be trusted, if so.
    std::optional<Distrust> distrust() const;
    /// For a client: what the server has presented, as DER end to end.
    std::string server_chain() const;
    /// For a server: the caller's certificate or null, and the others that it sent.
    X509* client_certificate() const;
    std::vector<X509*> client_intermediates() const;

private:
    friend class ServerContext;
    struct Callbacks;

    static void install_server_callbacks(SSL_CTX* context);

    void attach_bio();
    Status status_after(int result);

    std::shared_ptr<ClientContext> client_context_;
    Ref<SSL> ssl_;
    Host* host_ = nullptr;
    Buffer& wire_out_;
    std::string_view wire_in_;
    Buffer partial_record_;  ///< Kept here, since OpenSSL would hold a whole record's buffer for it.
    std::unique_ptr<Fault> fault_;
    bool established_ = false;
};

/// Leaves h2 out of ALPN from now on. Call it before any thread starts.
void disable_http2();

}  // namespace hookgate::tls
