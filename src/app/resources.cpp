#include "hookgate/app/resources.h"

#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <charconv>

#include "hookgate/base/file.h"
#include "hookgate/base/text.h"

namespace hookgate::app {
namespace {

constexpr rlim_t most_descriptors = 1 << 20;

/// The numbers that a file begins with. "max" and -1 give none.
std::vector<size_t> numbers_in(const std::string& path) {
    std::vector<size_t> numbers;
    const Result<std::string> text = read_file(path, 64 * KiB);
    for (std::string_view rest = text ? trim(*text) : ""; !rest.empty();) {
        const std::string_view word = take_until(rest, ' ');
        size_t number = 0;
        if (std::from_chars(word.begin(), word.end(), number).ec != std::errc()) break;
        numbers.push_back(number);
    }
    return numbers;
}

/// As in "cpu,cpuacct", and not in "cpuset".
bool limits_cpu_or_memory(std::string_view controllers) {
    while (!controllers.empty()) {
        const std::string_view name = take_until(controllers, ',');
        if (name == "cpu" || name == "memory") return true;
    }
    return false;
}

}  // namespace

Resources Resources::discover() {
    Resources resources;
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) resources.cpus = CPU_COUNT(&allowed);

    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = std::min(limit.rlim_max, most_descriptors);
    if (setrlimit(RLIMIT_NOFILE, &limit) != 0) getrlimit(RLIMIT_NOFILE, &limit);
    resources.descriptors = limit.rlim_cur;

    // Each line is "ID:CONTROLLERS:GROUP". Version 2 names no controllers.
    const Result<std::string> groups = read_file("/proc/self/cgroup", 64 * KiB);
    for (std::string_view lines = groups ? std::string_view(*groups) : ""; !lines.empty();) {
        std::string_view line = take_until(lines, '\n');
        take_until(line, ':');
        const std::string controllers(take_until(line, ':'));
        if (!controllers.empty() && !limits_cpu_or_memory(controllers)) continue;
        resources.apply_cgroup("/sys/fs/cgroup/" + controllers, std::string(line));
    }
    return resources;
}

void Resources::apply_cgroup(const std::string& mount, std::string own_group) {
    for (own_group += '/'; own_group.contains('/');) {
        own_group.erase(own_group.rfind('/'));
        const std::string folder = mount + own_group + "/";
        for (const char* const file : {"memory.max", "memory.limit_in_bytes"}) {
            for (const size_t limit : numbers_in(folder + file))
                memory = std::min(memory.value_or(limit), limit);
        }
        std::vector<size_t> quota_and_period;
        for (const char* const file : {"cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
            for (const size_t number : numbers_in(folder + file)) quota_and_period.push_back(number);
        }
        if (quota_and_period.size() == 2 && quota_and_period[1] > 0) {
            cpus = std::clamp<size_t>((quota_and_period[0] + quota_and_period[1] - 1) / quota_and_period[1],
                                      1, cpus);
        }
    }
}

size_t Resources::workers(const config::Settings& settings) const {
    return settings.workers.value_or(cpus);
}

}  // namespace hookgate::app
