#include "scene.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../certs/pki.h"
#include "hookgate/base/text.h"

namespace {

hookgate::Duration frozen_time{1'000'000};

}  // namespace

/// Stands in for the C library's, so that timeouts cost nothing and an input always takes the same course.
extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
    if (clock != CLOCK_MONOTONIC && clock != CLOCK_MONOTONIC_COARSE)
        return static_cast<int>(syscall(SYS_clock_gettime, clock, time));
    *time = {frozen_time.count() / 1000, frozen_time.count() % 1000 * 1'000'000};
    return 0;
}

namespace hookgate::fuzz {
namespace {

using namespace std::chrono_literals;
using gate::Availability;

/// What is too slow to make for each input.
struct Stage {
    test::Issued leaf = test::make_leaf(nullptr);
    certs::SharedIdentity identity =
        *certs::validate(**test::pair_of(leaf.pem(), leaf.key_file()), {}, today()).identity;
    std::shared_ptr<const tls::ServerContext> tls = std::make_shared<tls::ServerContext>();
    net::Loop loop;
    Backend backend;
};

Stage& stage() {
    static Stage& made = *new Stage;
    return made;
}

/// The kernel gives out the lowest free number, so any that leak are among the first.
size_t open_descriptors() {
    size_t count = 0;
    for (int number = 0; number < 32; ++number) count += fcntl(number, F_GETFD) >= 0 ? 1 : 0;
    return count;
}

Step take_step(std::string_view& script) {
    const char letter = script.front();
    script.remove_prefix(1);
    return {letter, take_until(script, '~')};
}

}  // namespace

uint8_t Step::take_number() {
    if (text.empty()) return 0;
    const auto number = static_cast<uint8_t>(text.front() - '0');
    text.remove_prefix(1);
    return number;
}

Scene::Scene() : backend(stage().backend), loop_(stage().loop), descriptors_(open_descriptors()) {
    backend.forget();
    config::Backend own{.url = {.host = "backend", .port = 80}, .routes = {"/hook"}};
    settings_.sites.push_back({.label = "default", .backends = {own}, .paths = {{}}});
    settings_.access_log = true;
    const upstream::Route route{"/hook"};
    endpoint_ = {.feedback = std::make_shared<upstream::Feedback>([] {}),
                 .destination = {.addresses = {backend.address}}};
    view_ = {.feedback = std::make_shared<upstream::Feedback>([] {}),
             .settings = std::make_shared<config::Backend>(std::move(own)),
             .routes = {{.route = route, .id = route.id(), .verifies_404 = true}}};
    report_check(0);
}

void Scene::publish() {
    if (!published_settings_ || *published_settings_ != settings_)
        published_settings_ = std::make_shared<config::Settings>(settings_);
    const proxy::SiteView site{.settings = {published_settings_, published_settings_->sites.data()},
                               .stats = stats_,
                               .state = gate::site_state(true, {&view_.availability, 1}),
                               .identity = stage().identity,
                               .backends = {std::make_shared<upstream::BackendView>(view_)}};
    auto snapshot = std::make_shared<proxy::Snapshot>(
        proxy::Snapshot{.settings = published_settings_,
                        .names = std::make_shared<proxy::SiteNames>(settings_.sites),
                        .sites = {std::make_shared<proxy::SiteView>(site)},
                        .tls = stage().tls,
                        .phase = phase_,
                        .holds_calls = phase_ == gate::Gate::Phase::running,
                        .capacity = overload::Capacity::plan(settings_.limits, 30 * MiB, 1024, 1)});
    if (context_) {
        context_->apply(snapshot);
        server_->on_snapshot();
    } else {
        server_.emplace(context_.emplace(loop_, totals_, snapshot));
    }
}

Caller& Scene::add_caller(bool speaks_http2) {
    std::array<int, 2> ends{};
    ensure(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0, "a pair of sockets");
    const int small_buffer = 16 * KiB;
    setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &small_buffer, sizeof small_buffer);
    totals_.usage.connections.add();
    server_->adopt(Descriptor(ends[0]), *Ip::parse("192.0.2.1"));

    Caller& caller = callers.emplace_back(Descriptor(ends[1]), speaks_http2);
    while (!caller.secured() && caller.connected()) {
        uv_run(loop_.uv(), UV_RUN_NOWAIT);
        caller.pump(true);
    }
    return *(speaker = &caller);
}

void Scene::play(std::string_view script) {
    Step step{'s', take_until(script, '~')};
    while (true) {
        take(step);
        if (script.empty()) break;
        step = take_step(script);
        if (step.letter != '+') {
            settle();
        } else if (!script.empty()) {
            step = take_step(script);
        }
    }
    settle();
    wind_down();
}

void Scene::take(Step step) {
    switch (step.letter) {
        case 's': return say(step.text);
        case '1':
            for (; step.text.size() > 1 && filler_left_ >= 2 * KiB; step.text.remove_prefix(1)) {
                filler_left_ -= 2 * KiB;  // Turns are what an input costs.
                say(step.text.substr(0, 1));
                settle();
            }
            return say(step.text);
        case 'b': {
            const size_t size = std::min(filler_left_, step.take_number() * 2 * KiB);
            filler_left_ -= size;
            return say(std::string(size, 'z'));
        }
        case 'C': callers_read_ = !callers_read_; return;
        case 'B': backend_reads_ = !backend_reads_; return;
        case 'e': return speaker != nullptr ? speaker->half_close() : void();
        case 'x': return speaker != nullptr ? speaker->leave() : void();
        case 'X':
            if (!backend.calls.empty()) backend.calls.back().pipe->socket = Descriptor();
            return;
        case 'k': return report_check(step.take_number() % 4);
        case 't':
            frozen_time += std::array<Duration, 5>{300ms, 1100ms, 11s, 31s, 121s}[step.take_number() % 5];
            return;
        case 'd':
            phase_ = phase_ == gate::Gate::Phase::running ? gate::Gate::Phase::draining
                                                          : gate::Gate::Phase::finishing;
            return publish();
        case 'l':
            settings_.limits = {.head_size = KiB,
                                .fields = 10,
                                .body_size = 64 * KiB,
                                .streams = 3,
                                .buffer_memory = 16 * KiB,
                                .backend_connections = 1,
                                .backend_queue = 1};
            return publish();
        case 'f': settings_.forwarded_from = {*Network::parse("192.0.2.0/24")}; return publish();
        default: return on_step(step);
    }
}

void Scene::report_check(unsigned finding) {
    upstream::RouteView& route = view_.routes.front();
    if (finding > 1 && view_.availability == Availability::up) ++endpoint_.generation;
    if (finding == 1) ++route.times_missing;
    view_.availability = finding == 0   ? Availability::up
                         : finding == 3 ? Availability::down
                                        : Availability::holding;
    view_.readiness = route.readiness = finding == 0 ? upstream::Readiness::ready : upstream::Readiness::lost;
    route.checked = view_.feedback->take_requests().sequence;
    endpoint_.checked = endpoint_.feedback->take_requests().sequence;
    view_.endpoint = std::make_shared<upstream::EndpointView>(endpoint_);
    publish();
}

/// What the proxy reads in one turn it writes in the next, so a single quiet turn proves nothing.
void Scene::settle() {
    for (int turns = 0, quiet = 0; quiet < 3; ++turns) {
        ensure(turns < 10'000, "the proxy to come to rest");
        bool happened = backend.pump(backend_reads_);
        happened = on_turn() || happened;
        for (Caller& caller : callers) happened = caller.pump(callers_read_) || happened;
        quiet = happened ? 0 : quiet + 1;
        uv_run(loop_.uv(), UV_RUN_NOWAIT);
    }
}

/// The peers stay as the script left them, however stubborn. Only timeouts can free the proxy.
void Scene::wind_down() {
    if (view_.availability == Availability::holding) report_check(3);
    for (int waits = 0; totals_.usage.connections.value() > 0; ++waits) {
        ensure(waits < 1000, "timeouts to end every connection");
        frozen_time += 121s;
        settle();
    }
    frozen_time += 1s;
    callers_read_ = backend_reads_ = true;
    settle();

    ensure(totals_.usage.connections.value() == 0 && stats_->held_calls.value() == 0,
           "counters to return to zero");
    ensure(totals_.usage.buffer_memory.used() == 0 && totals_.usage.window_memory.used() == 0,
           "the budgets to be given back");
    ensure(!backend.has_connections(), "no connection to the backend to be left");
    for (Caller& caller : callers) {
        ensure(!caller.connected(), "no connection to a caller to be left");
        caller.leave();
    }

    server_.reset();
    context_.reset();
    uv_run(loop_.uv(), UV_RUN_NOWAIT);
    int handles = 0;
    uv_walk(loop_.uv(), [](uv_handle_t*, void* count) { ++*static_cast<int*>(count); }, &handles);
    ensure(handles == 1, "the loop to have no handle but its own");
    ensure(open_descriptors() == descriptors_, "every descriptor to be closed");
}

}  // namespace hookgate::fuzz
