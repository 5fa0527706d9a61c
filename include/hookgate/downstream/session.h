#pragma once

#include <memory>

#include "hookgate/net/stream.h"
#include "hookgate/overload/buffer_account.h"
#include "hookgate/proxy/context.h"

namespace hookgate::downstream {

/// One version of HTTP on an established connection: wire bytes to and from requests.
class Session : public net::Closable, public net::Stream::Reader {
public:
    explicit Session(proxy::Context& context) : Closable(context.loop), overload_(context.overload) {}

    /// The caller should take its next calls elsewhere.
    virtual void on_drain() {}
    /// The connection has come to `drain_final`.
    virtual void on_drain_final() {}
    /// A head, or an idle spell, has lasted too long. End the connection.
    virtual void on_timeout(bool in_head) = 0;

protected:
    /// Says how much of a head has come so far, or 0 once it is whole. False if there is no memory to wait
    /// for the rest.
    bool keep_head(size_t size) { return (size <= small_head && !large_head_) || charge_for_head(size); }

private:
    /// What a connection is reckoned to cost covers a head of this size.
    static constexpr size_t small_head = 4 * KiB;

    struct LargeHead {
        overload::BufferAccount account;
        overload::Evictable evictable;
    };

    bool charge_for_head(size_t size);

    overload::Manager& overload_;
    std::unique_ptr<LargeHead> large_head_;  ///< From the first large one on.
};

}  // namespace hookgate::downstream
