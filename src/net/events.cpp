#include "hookgate/net/events.h"

#include <algorithm>
#include <utility>

namespace hookgate::net {
namespace {

template <class T>
void call_back(T* handle) {
    (*static_cast<Callback*>(handle->data))();
}

}  // namespace

Timer::Timer(Loop& loop, Callback on_time)
    : on_time_(std::move(on_time)), handle_(new uv_timer_t{.data = &on_time_}) {
    uv_timer_init(loop.uv(), handle_.get());
}

void Timer::start(Duration delay) {
    start(delay, Duration(0));
}

void Timer::repeat(Duration interval) {
    start(interval, interval);
}

void Timer::start(Duration delay, Duration interval) {
    // Before libuv 1.45, a timer that restarts itself with no delay keeps the loop from ever polling.
    uv_timer_start(handle_.get(), call_back, std::max(delay, Duration(1)).count(), interval.count());
}

void Timer::stop() {
    uv_timer_stop(handle_.get());
}

bool Timer::running() const {
    return uv_is_active(reinterpret_cast<const uv_handle_t*>(handle_.get())) != 0;
}

Wakeup::Wakeup(Loop& loop, Callback on_wake)
    : on_wake_(std::move(on_wake)), handle_(new uv_async_t{.data = &on_wake_}) {
    uv_async_init(loop.uv(), handle_.get(), call_back);
}

void Wakeup::wake() {
    uv_async_send(handle_.get());
}

Signal::Signal(Loop& loop, int number, Callback on_signal)
    : on_signal_(std::move(on_signal)), handle_(new uv_signal_t{.data = &on_signal_}) {
    uv_signal_init(loop.uv(), handle_.get());
    uv_signal_start(handle_.get(), [](uv_signal_t* handle, int) { call_back(handle); }, number);
}

struct Job::Request {
    uv_work_t uv{};
    Job* owner = nullptr;
    Callback work;
    Callback done;
};

void Job::enqueue(Callback work, Callback done) {
    abandon();
    request_ = new Request{.owner = this, .work = std::move(work), .done = std::move(done)};
    request_->uv.data = request_;
    uv_queue_work(
        loop_.uv(), &request_->uv, [](uv_work_t* uv) { static_cast<Request*>(uv->data)->work(); },
        [](uv_work_t* uv, int) {
            const std::unique_ptr<Request> request(static_cast<Request*>(uv->data));
            if (request->owner == nullptr) return;
            request->owner->request_ = nullptr;
            request->done();
        });
}

void Job::abandon() {
    if (request_ == nullptr) return;
    request_->owner = nullptr;
    uv_cancel(reinterpret_cast<uv_req_t*>(&std::exchange(request_, nullptr)->uv));
}

}  // namespace hookgate::net
