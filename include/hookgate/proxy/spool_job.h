#pragma once

#include "hookgate/net/mailbox.h"
#include "hookgate/spool/spool.h"

namespace hookgate::proxy {

/// Runs `work(store)` on the spool's thread. Once that is committed or has failed, `done(result)` runs on the
/// loop that owns `mailbox`.
template <class Value, class Work, class Done>
void run_in_spool(spool::Spool& spool, spool::Sync sync, const net::Mailbox& mailbox, Work work, Done done) {
    const auto result = std::make_shared<std::optional<Result<Value>>>();
    spool.post({sync, [work = std::move(work), result](spool::Store& store) { result->emplace(work(store)); },
                [address = mailbox.address(), done = std::move(done), result](const auto& problem) mutable {
                    if (problem) result->emplace(*problem);
                    address->send([done = std::move(done), result] { done(std::move(**result)); });
                }});
}

}  // namespace hookgate::proxy
