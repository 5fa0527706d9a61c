#include "hookgate/proxy/policy.h"

#include "support/catch.h"

using namespace hookgate;
using namespace std::chrono_literals;

TEST_CASE("a hold leaves the API server time for a retry") {
    CHECK(proxy::longest_hold("/validate?timeout=10s") == 8500ms);
    CHECK(proxy::longest_hold("/validate?a=b&timeout=2s&c") == 500ms);
    CHECK(proxy::longest_hold("/validate?timeout=1s") == 500ms);
    for (const char* const target :
         {"/timeout=1s", "/a?timeout=5", "/a?timeout=s", "/a?timeout=", "/a?timeout=500ms", "/a?xtimeout=1s",
          "/a?timeout=-1s", "/a?timeout=99999999999s"}) {
        INFO(target);
        CHECK_FALSE(proxy::longest_hold(target));
    }
}
