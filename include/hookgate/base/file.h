#pragma once

#include <map>
#include <string>
#include <utility>

#include "hookgate/base/result.h"

namespace hookgate {

/// The content of a folder or a Secret, by file name.
using Files = std::map<std::string, std::string, std::less<>>;

/// Owns a file descriptor.
class Descriptor {
public:
    Descriptor() = default;
    explicit Descriptor(int fd) : fd_(fd) {}
    Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
    Descriptor& operator=(Descriptor&& other) noexcept {
        std::swap(fd_, other.fd_);
        return *this;
    }
    ~Descriptor();

    explicit operator bool() const { return fd_ >= 0; }
    int get() const { return fd_; }

private:
    int fd_ = -1;
};

/// Reads a regular file. A FIFO, a folder or a file above `limit` is refused without waiting.
/// Problem codes: file_missing, file_unreadable, file_not_regular, file_too_large.
Result<std::string> read_file(const std::string& path, size_t limit);

}  // namespace hookgate
