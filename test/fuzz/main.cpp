#include <cstdint>
#include <cstdlib>
#include <map>

#include "hookgate/base/result.h"
#include "targets.h"

/// One binary holds all the targets, since linking and compiling cost more than a short run.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
    using namespace hookgate::fuzz;
    static const auto target = [] {
        const std::map<std::string_view, void (*)(std::string_view)> targets = {
            {"http1", http1},          {"http2", http2},
            {"replies", replies},      {"certificates", certificates},
            {"settings", settings},    {"proxy_header", proxy_header},
            {"cluster", cluster_json}, {"reviews", reviews}};
        const char* const name = secure_getenv("FUZZ_TARGET");
        hookgate::ensure(name != nullptr && targets.contains(name), "FUZZ_TARGET to name a target");
        return targets.at(name);
    }();
    target({reinterpret_cast<const char*>(bytes), size});
    return 0;
}
