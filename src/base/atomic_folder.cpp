#include "hookgate/base/atomic_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <format>
#include <thread>

#include "hookgate/base/text.h"

namespace hookgate {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

const std::string data_link = "..data";
/// Starts the name of each folder of files, and of each link on its way into place.
const std::string own_prefix = "..hookgate-";
constexpr size_t largest_folder_file = 4 * MiB;
constexpr Duration lock_timeout = 1s;
constexpr Duration lock_poll = 10ms;

Problem unwritable(const std::string& path, int error) {
    std::string fix = "check the path, and that its volume has room";
    if (error == EACCES || error == EPERM) fix = std::format("let user {} write there", geteuid());
    if (error == EROFS)
        fix = "name a writable folder: an emptyDir in a pod, or one in /var/lib/hookgate under systemd";
    return {"folder_unwritable", path, "cannot write to the folder: " + errno_text(error), fix};
}

std::vector<std::string> names_in(const std::string& folder) {
    std::vector<std::string> names;
    std::error_code error;
    for (fs::directory_iterator entry(folder, error); !error && entry != fs::end(entry);
         entry.increment(error))
        names.push_back(entry->path().filename());
    return names;
}

/// Modes are set outright, because the readers are other users whatever the umask is.
bool make_folder(const fs::path& path, mode_t mode) {
    if (mkdir(path.c_str(), mode) == 0) return chmod(path.c_str(), mode) == 0;
    if (errno != ENOENT) return errno == EEXIST;
    return make_folder(path.parent_path(), 0755) && make_folder(path, mode);
}

bool write_durably(int folder, const std::string& name, std::string_view bytes, mode_t mode) {
    const Descriptor file(openat(folder, name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    if (!file || fchmod(file.get(), mode) != 0) return false;
    while (!bytes.empty()) {
        const ssize_t written = write(file.get(), bytes.data(), bytes.size());
        if (written < 0) return false;
        bytes.remove_prefix(written);
    }
    return fsync(file.get()) == 0;
}

}  // namespace

Result<AtomicFolder> AtomicFolder::lock(const std::string& path, mode_t mode) {
    if (!make_folder(path, mode)) return unwritable(path, errno);
    Descriptor folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!folder) return unwritable(path, errno);
    // Anyone who can read the folder can lock it, so the wait has an end.
    for (Duration waited{}; flock(folder.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
         waited += lock_poll) {
        if (waited >= lock_timeout)
            return Problem{"folder_locked", path, "another process holds a lock on the folder",
                           "find it with lslocks"};
        std::this_thread::sleep_for(lock_poll);
    }
    return AtomicFolder(path, std::move(folder));
}

Result<Files> AtomicFolder::read(const std::vector<std::string>& names) const {
    Files files;
    for (const std::string& name : names) {
        Result<std::string> bytes = read_file(path_ + "/" + name, largest_folder_file);
        if (!bytes && bytes.problem().code != "file_missing") return bytes.problem();
        if (bytes) files[name] = std::move(*bytes);
    }
    return files;
}

std::vector<std::string> AtomicFolder::names() const {
    return names_in(path_ + "/" + data_link);
}

AtomicFolder::Entry AtomicFolder::entry(const std::string& name) const {
    const fs::path path = fs::path(path_) / name;
    std::error_code error;
    const fs::file_status status = fs::symlink_status(path, error);
    if (!fs::exists(status)) return Entry::missing;
    if (fs::is_directory(status)) return Entry::folder;
    if (fs::is_regular_file(status)) {
        const std::vector<std::string> all = names_in(path_);
        const bool is_own = std::any_of(all.begin(), all.end(), [&](const std::string& each) {
            return each.starts_with(own_prefix) && fs::equivalent(path, fs::path(path_) / each / name, error);
        });
        return is_own ? Entry::own : Entry::regular;
    }
    const std::string target = fs::read_symlink(path, error);
    const bool is_own = name == data_link ? target.starts_with(own_prefix) : target == data_link + "/" + name;
    return is_own ? Entry::own : Entry::other;
}

std::optional<Problem> AtomicFolder::replace(const Files& files, const std::vector<std::string>& secret,
                                             const Files& adopted) const {
    std::vector<std::string> names = {data_link};
    for (const auto& [name, bytes] : files) {
        if (name.empty() || name == "." || name.starts_with("..") ||
            name.find_first_of({"/\0", 2}) != name.npos)
            return Problem{"bad_file_name", path_, "a file cannot be named " + name,
                           "rename or remove that key"};
        names.push_back(name);
    }
    bool adopts = false;
    for (const std::string& name : names) {
        const Entry found = entry(name);
        adopts = adopts || found == Entry::regular;
        // A copy that followed the links has a real folder for `..data`.
        const bool is_adopted = found == Entry::regular
                                    ? adopted.contains(name)
                                    : found == Entry::folder && name == data_link && !adopted.empty();
        if (found != Entry::missing && found != Entry::own && !is_adopted) {
            return Problem{"foreign_file", path_ + "/" + name,
                           "hookgate did not make it, and will not overwrite it", "name an empty folder"};
        }
    }
    // Regular files become links one by one, so that is done first, with their content unchanged.
    if ((adopts && !swap_in(adopted, secret)) || !swap_in(files, secret)) return unwritable(path_, errno);
    return std::nullopt;
}

/// On failure, errno tells why.
bool AtomicFolder::swap_in(const Files& files, const std::vector<std::string>& secret) const {
    std::string path = std::format("{}/{}XXXXXX", path_, own_prefix);
    if (mkdtemp(path.data()) == nullptr) return false;
    const std::string generation = path.substr(path_.size() + 1);
    const Descriptor folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));

    bool fine = folder && fchmod(folder.get(), 0755) == 0;
    for (const auto& [name, bytes] : files) {
        const bool is_secret = std::ranges::contains(secret, name);
        fine = fine && write_durably(folder.get(), name, bytes, is_secret ? 0600 : 0644);
    }
    const bool is_hard = needs_hard_links();
    // From the last name back, so that whoever waits for tls.crt finds tls.key too.
    const auto link_each = [&](const auto& needs_link) {
        return std::all_of(files.rbegin(), files.rend(), [&](const auto& file) {
            const std::string& name = file.first;
            return !needs_link(name) || link(name, (is_hard ? generation : data_link) + "/" + name, is_hard);
        });
    };
    // New links lead nowhere until the swap, so that they all appear together.
    const auto is_new = [&](const std::string& name) { return !is_hard && entry(name) == Entry::missing; };
    if (!fine || fsync(folder.get()) != 0 || !link_each(is_new) || fsync(folder_.get()) != 0 ||
        !link(data_link, generation)) {
        const int cause = errno;
        std::error_code ignored;
        fs::remove_all(path, ignored);
        errno = cause;
        return false;
    }
    const auto is_stale = [&](const std::string& name) {
        std::error_code ignored;
        return is_hard || !fs::is_symlink(fs::path(path_) / name, ignored);
    };
    if (!link_each(is_stale) || fsync(folder_.get()) != 0) return false;
    remove_leftovers(files, generation);
    return true;
}

bool AtomicFolder::needs_hard_links() const {
    struct stat status{};
    fstat(folder_.get(), &status);
    return (status.st_mode & S_ISVTX) != 0 && (status.st_mode & S_IWOTH) != 0 && status.st_uid != geteuid();
}

bool AtomicFolder::link(const std::string& name, const std::string& target, bool is_hard) const {
    const std::string temporary = own_prefix + "link";
    const int here = folder_.get();
    std::error_code ignored;
    fs::remove_all(fs::path(path_) / temporary, ignored);
    const int made = is_hard ? linkat(here, target.c_str(), here, temporary.c_str(), 0)
                             : symlinkat(target.c_str(), here, temporary.c_str());
    if (made != 0) return false;
    if (renameat(here, temporary.c_str(), here, name.c_str()) == 0) return true;
    return errno == EISDIR && renameat2(here, temporary.c_str(), here, name.c_str(), RENAME_EXCHANGE) == 0;
}

void AtomicFolder::remove_leftovers(const Files& files, const std::string& generation) const {
    // All are found first, since a hard link is known by the old folder that it is also in.
    std::vector<std::string> leftovers = names_in(path_);
    std::erase_if(leftovers, [&](const std::string& name) {
        return name == generation || name == data_link || files.contains(name) ||
               (!name.starts_with(own_prefix) && entry(name) != Entry::own);
    });
    std::error_code ignored;
    for (const std::string& name : leftovers) fs::remove_all(fs::path(path_) / name, ignored);
}

}  // namespace hookgate
