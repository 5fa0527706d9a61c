#include "hookgate/upstream/route.h"

#include "support/catch.h"

using hookgate::upstream::matches_pattern;

TEST_CASE("a * stands for one segment, or at the end for the rest") {
    for (const char* const path : {"/hooks/42", "/hooks/42/", "/hooks/a/b", "/hooks/a%20b", "/hooks/a;b"})
        CHECK(matches_pattern("/hooks/*", path));
    for (const char* const path : {"/hooks", "/hooks/", "/hooks//", "/hooksx/1", "/a/hooks/1", "/HOOKS/1"})
        CHECK_FALSE(matches_pattern("/hooks/*", path));

    CHECK(matches_pattern("/repos/*/push", "/repos/a/push"));
    CHECK(matches_pattern("/repos/*/push/", "/repos/a/push/"));
    for (const char* const path :
         {"/repos/a/push/", "/repos/a/b/push", "/repos//push", "/repos/a/push/x", "/repos/a"})
        CHECK_FALSE(matches_pattern("/repos/*/push", path));
}

TEST_CASE("no spelling leads a path out of its pattern") {
    for (const char* const path :
         {"/hooks/../admin", "/hooks/%2e%2e/admin", "/hooks/..%2fadmin", "/hooks/..;/admin",
          "/hooks/%252e%252e", "/hooks/.", "/hooks/;", "/hooks/%2f"}) {
        INFO(path);
        CHECK_FALSE(matches_pattern("/hooks/*", path));
    }
    CHECK_FALSE(matches_pattern("/repos/*/push", "/repos/a%2fadmin/push"));
}
