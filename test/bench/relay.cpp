// A relay with no TLS and no HTTP: the benchmark's floor, which is what the kernel alone costs.

#include "socket.h"

namespace {

class End : public bench::Socket {
public:
    using Socket::Socket;

    void join(End& other) {
        other_ = &other;
        other.other_ = this;
    }

private:
    void on_data(std::string_view bytes) override {
        if (other_ != nullptr) other_->send(bytes);
        if (other_ != nullptr && other_->backed_up()) set_reading(false);
    }

    void on_drained() override {
        if (other_ != nullptr) other_->set_reading(true);
    }

    void on_close() override {
        if (other_ == nullptr) return;
        other_->other_ = nullptr;
        other_->finish();
        other_ = nullptr;
    }

    End* other_ = nullptr;
};

}  // namespace

int main(int count, char** arguments) {
    if (count != 3) {
        std::fputs("usage: relay ADDRESS BACKEND-ADDRESS\n", stderr);
        return 2;
    }
    bench::serve(
        bench::listen_on(arguments[1]),
        [&](int caller) {
            (new End(caller, nullptr))->join(*new End(bench::connect_to(arguments[2]), nullptr));
        },
        [] {});
}
