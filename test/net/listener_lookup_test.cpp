#include "hookgate/net/listener_lookup.h"

#include <netinet/in.h>

#include "hookgate/net/listener.h"
#include "support/catch.h"

using namespace hookgate;

TEST_CASE("a listener is told from the next one on its port") {
    const Ip loopback = Ip::parse("127.0.0.1").value();
    const net::ListenerLookup lookup;
    Result<Descriptor> server = net::listen_on(loopback, 0);
    net::Address address;
    REQUIRE(getsockname(server->get(), address.get(), &address.size) == 0);
    const uint16_t port = ntohs(reinterpret_cast<const sockaddr_in*>(address.get())->sin_port);

    const net::ListenerLookup::Id first = lookup.find({address});
    REQUIRE(first);
    CHECK(lookup.find({address}) == first);
    CHECK_FALSE(lookup.find({net::Address::of(Ip::parse("192.0.2.1").value(), port)}));

    *server = Descriptor();
    CHECK_FALSE(lookup.find({address}));
    server = net::listen_on(loopback, port);
    REQUIRE(lookup.find({address}));
    CHECK(lookup.find({address}) != first);
}
