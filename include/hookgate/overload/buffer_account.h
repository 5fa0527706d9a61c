#pragma once

#include "hookgate/overload/manager.h"

namespace hookgate::overload {

/// One holder's part of `max-buffer-memory`. It is given back when the account is closed or destroyed.
class BufferAccount final : public Link {
public:
    /// What a call's own state takes, which counts wherever nothing else bounds the number of calls.
    static constexpr size_t memory_for_call = 2 * KiB;
    /// The most that is kept for the one account that has the reserve.
    static constexpr size_t largest_reserve = 8 * MiB;
    static constexpr size_t largest_small_holder = 80 * KiB;

    /// `on_memory` follows wait(), from the top of the loop.
    explicit BufferAccount(Manager& manager, net::Callback on_memory = {});
    ~BufferAccount() { close(); }

    /// For bytes that have yet to be read. It changes nothing, and is false, if there is no room for them.
    bool try_resize(size_t size);
    /// For bytes that are here already. It always charges them, and is false if that overdraws the budget by
    /// more than an eighth: the holder should then let go of them.
    bool resize(size_t size);

    /// Lets this account grow to the whole budget, whatever the others hold. One account at a time can.
    bool claim_reserve();
    bool has_reserve() const { return has_reserve_; }
    /// The body that it was growing for is whole.
    void note_completion();
    /// Asks for `on_memory` in a moment, when there may be room again.
    void wait() { manager_.wait_for_memory(*this); }

    void close();
    size_t size() const { return share_.size(); }

private:
    friend class Manager;

    void charge(size_t size);

    Manager& manager_;
    net::Callback on_memory_;
    Budget::Share share_;
    bool has_reserve_ = false;
};

}  // namespace hookgate::overload
