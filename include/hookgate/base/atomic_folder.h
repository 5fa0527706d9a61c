#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "hookgate/base/file.h"

namespace hookgate {

/// A folder whose files change all at once, laid out as the kubelet does it: each name is a link into
/// `..data`, which is a link to the folder of the present files. Other processes are locked out for as long
/// as this object lives. Everything here waits for the disk, so call it off the loop.
///
/// In another user's sticky folder, such as an emptyDir in memory, fs.protected_symlinks lets nobody but us
/// follow our links. There each name is a hard link, and they change one right after the other.
class AtomicFolder {
public:
    /// Makes the folder, with this mode, if it is missing.
    static Result<AtomicFolder> lock(const std::string& path, mode_t mode);

    /// Those of the files that exist.
    Result<Files> read(const std::vector<std::string>& names) const;
    /// The names that the last `replace` wrote.
    std::vector<std::string> names() const;

    /// A crash leaves the old files or the new. Files named in `secret` are for the owner alone.
    /// It refuses to overwrite anything but its own links, and the regular files that `adopted` has.
    std::optional<Problem> replace(const Files& files, const std::vector<std::string>& secret = {},
                                   const Files& adopted = {}) const;

private:
    AtomicFolder(std::string path, Descriptor folder) : path_(std::move(path)), folder_(std::move(folder)) {}

    enum class Entry { missing, own, regular, folder, other };

    Entry entry(const std::string& name) const;
    bool swap_in(const Files& files, const std::vector<std::string>& secret) const;
    bool needs_hard_links() const;
    bool link(const std::string& name, const std::string& target, bool is_hard = false) const;
    void remove_leftovers(const Files& files, const std::string& generation) const;

    std::string path_;
    Descriptor folder_;
};

}  // namespace hookgate
