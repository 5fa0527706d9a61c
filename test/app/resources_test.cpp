#include "hookgate/app/resources.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "support/catch.h"

using namespace hookgate;

namespace {

/// What a 128-CPU node gives to the group /pod/box, whose cgroup holds these files.
app::Resources on_large_node(std::initializer_list<std::pair<const char*, const char*>> files) {
    std::string mount = std::filesystem::temp_directory_path() / "cgroup-XXXXXX";
    REQUIRE(mkdtemp(mount.data()) != nullptr);
    std::filesystem::create_directories(mount + "/pod/box");
    for (const auto& [path, text] : files) std::ofstream(mount + path) << text << '\n';

    app::Resources resources{.cpus = 128, .descriptors = 1'000'000'000};
    resources.apply_cgroup(mount, "/pod/box");
    std::filesystem::remove_all(mount);
    return resources;
}

}  // namespace

TEST_CASE("the tightest cgroup limit on the way up counts, in either version") {
    const app::Resources v2 = on_large_node({{"/pod/cpu.max", "150000 100000"},
                                             {"/pod/box/cpu.max", "max 100000"},
                                             {"/pod/memory.max", "max"},
                                             {"/pod/box/memory.max", "31457280"}});
    CHECK(v2.workers({.workers = std::nullopt}) == 2);
    CHECK(v2.memory == 30 * MiB);

    const app::Resources v1 = on_large_node({{"/cpu.cfs_quota_us", "5000"},
                                             {"/cpu.cfs_period_us", "100000"},
                                             {"/memory.limit_in_bytes", "31457280"}});
    CHECK(v1.cpus == 1);
    CHECK(v1.memory == 30 * MiB);
    CHECK(on_large_node({{"/cpu.cfs_quota_us", "-1"}, {"/cpu.cfs_period_us", "100000"}}).cpus == 128);
}
