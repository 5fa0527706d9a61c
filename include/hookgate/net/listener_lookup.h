#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "hookgate/base/file.h"
#include "hookgate/net/address.h"

namespace hookgate::net {

/// Tells a server's listening socket from the next one at the same address. So it shows a restart, even one
/// too short for any connection to be refused. It asks the kernel, and the server sees nothing.
class ListenerLookup {
public:
    using Id = std::optional<uint64_t>;

    ListenerLookup();

    /// None if nothing listens, or if the kernel cannot tell, as for a server on another host.
    Id find(const std::vector<Address>& addresses) const;

private:
    Id find_tcp(const Address& address) const;

    Descriptor sock_diag_;
};

}  // namespace hookgate::net
