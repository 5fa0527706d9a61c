#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>
#include <utility>

namespace hookgate {

/// A queue of bytes in one piece. An empty buffer owns no memory.
class Buffer {
public:
    Buffer() = default;
    Buffer(const Buffer& other) { append(other.view()); }
    Buffer& operator=(Buffer other) {
        swap(other);
        return *this;
    }
    ~Buffer() { clear(); }

    bool empty() const { return begin_ == end_; }
    size_t size() const { return end_ - begin_; }
    /// Valid until the next change.
    std::string_view view() const { return {data_ + begin_, size()}; }

    /// Appends all the pieces, growing at most once. Inlined, a literal piece costs a store or two.
    template <class... Pieces>
    [[gnu::always_inline]] void append(const Pieces&... pieces) {
        char* to = extend((std::string_view(pieces).size() + ...));
        ((to = copy(pieces, to)), ...);
    }
    void append_number(uint64_t number, int base = 10);

    /// Adds `count` bytes for the caller to fill.
    char* extend(size_t count) {
        reserve(count);
        char* const added = data_ + end_;
        end_ += static_cast<uint32_t>(count);
        return added;
    }

    /// Makes room for `count` more bytes.
    void reserve(size_t count) {
        if (count > capacity_ - end_) grow(count);
    }

    /// Drops the first `count` bytes.
    void consume(size_t count) {
        begin_ += static_cast<uint32_t>(count);
        if (empty()) clear();
    }

    /// Drops all but the first `count` bytes, ahead of an append.
    void cut_to(size_t count) { end_ = begin_ + static_cast<uint32_t>(count); }

    void swap(Buffer& other) noexcept {
        std::swap(data_, other.data_);
        std::swap(begin_, other.begin_);
        std::swap(end_, other.end_);
        std::swap(capacity_, other.capacity_);
    }

    void clear() {
        if (data_ != nullptr) release();
    }

private:
    [[gnu::always_inline]] static char* copy(std::string_view piece, char* to) {
        if (!piece.empty()) std::memcpy(to, piece.data(), piece.size());
        return to + piece.size();
    }

    void grow(size_t count);
    void release();

    char* data_ = nullptr;
    uint32_t begin_ = 0;
    uint32_t end_ = 0;
    uint32_t capacity_ = 0;
};

}  // namespace hookgate
