#include "hookgate/base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <format>

#include "hookgate/base/text.h"

namespace hookgate {
namespace {

Problem unreadable(const std::string& path, int error) {
    if (error == ENOENT || error == ENOTDIR) {
        return {"file_missing", path, "the file does not exist", "create or mount it, or correct the path"};
    }
    return {"file_unreadable", path, "cannot read the file: " + errno_text(error),
            error == EACCES
                ? std::format("let user {} or group {} read it and enter its folders", geteuid(), getegid())
                : "check the path and the volume that holds it"};
}

}  // namespace

Descriptor::~Descriptor() {
    if (fd_ >= 0) ::close(fd_);
}

Result<std::string> read_file(const std::string& path, size_t limit) {
    // Without O_NONBLOCK, opening a FIFO waits for a writer.
    const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
    struct stat status{};
    if (!file || fstat(file.get(), &status) != 0) return unreadable(path, errno);
    if (!S_ISREG(status.st_mode)) {
        return Problem{
            "file_not_regular", path,
            S_ISDIR(status.st_mode) ? "this is a folder, not a file" : "this is a pipe or device, not a file",
            "put a regular file there, or correct the path"};
    }

    // The stated size is a hint: the file may be growing, and those under /proc state none.
    std::string bytes;
    size_t filled = 0;
    for (size_t expected = status.st_size; expected <= limit;
         expected = std::max<size_t>(filled, status.st_size)) {
        if (filled == bytes.size()) bytes.resize(filled > 0 ? 2 * filled : expected + 512);
        const ssize_t count = read(file.get(), bytes.data() + filled, bytes.size() - filled);
        if (count < 0) return unreadable(path, errno);
        if (count == 0) {
            bytes.resize(filled);
            return bytes;
        }
        filled += count;
    }
    return Problem{"file_too_large", path, "the file is larger than " + size_text(limit),
                   "check that the path names the right file"};
}

}  // namespace hookgate
