#pragma once

#include <memory>

#include "hookgate/base/file.h"
#include "hookgate/net/address.h"
#include "support/catch.h"

namespace hookgate::test {

/// A listening socket on loopback. It never blocks.
struct Port {
    Port() {
        REQUIRE(bind(socket->get(), address.get(), address.size) == 0);
        REQUIRE(listen(socket->get(), 128) == 0);
        REQUIRE(getsockname(socket->get(), address.get(), &address.size) == 0);
    }

    Descriptor dial() const {
        Descriptor caller(::socket(AF_INET, SOCK_STREAM, 0));
        REQUIRE(connect(caller.get(), address.get(), address.size) == 0);
        return caller;
    }

    /// Not valid if nobody has dialled.
    Descriptor accept() const { return Descriptor(accept4(socket->get(), nullptr, nullptr, SOCK_NONBLOCK)); }

    std::shared_ptr<const Descriptor> socket =
        std::make_shared<Descriptor>(::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
    net::Address address = net::Address::of(*Ip::parse("127.0.0.1"), 0);
};

}  // namespace hookgate::test
