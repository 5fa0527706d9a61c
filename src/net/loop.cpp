#include "hookgate/net/loop.h"

#include <utility>

#include "hookgate/base/result.h"

namespace hookgate::net {

void Retire::operator()(Closable* object) const {
    object->close();
    object->loop_.retired_.emplace_back(object);
}

// The scratch buffer is left uninitialised, so that its pages cost nothing until they are used.
Loop::Loop() : before_poll_(new uv_prepare_t{.data = this}), scratch_(new Scratch) {
    ensure(uv_loop_init(&loop_) == 0, "descriptors for an event loop");
    uv_prepare_init(&loop_, before_poll_.get());
    uv_prepare_start(before_poll_.get(),
                     [](uv_prepare_t* handle) { static_cast<Loop*>(handle->data)->end_turn(); });
}

Loop::~Loop() {
    end_turn();
    before_poll_.reset();
    uv_run(&loop_, UV_RUN_DEFAULT);
    uv_loop_close(&loop_);
}

void Loop::run() {
    uv_run(&loop_, UV_RUN_DEFAULT);
}

void Loop::stop() {
    uv_stop(&loop_);
}

void Loop::run_deferred() {
    while (!deferred_.empty()) deferred_.pop_front().run_deferred();
}

void Loop::end_turn() {
    ready_last_turn_ = std::exchange(ready_this_turn_, 0);
    run_deferred();
    while (!retired_.empty()) {
        // Taken out first, since its destructor may retire more.
        const std::unique_ptr<Closable> object = std::move(retired_.back());
        retired_.pop_back();
    }
}

}  // namespace hookgate::net
