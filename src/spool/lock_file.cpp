#include "hookgate/spool/lock_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "hookgate/base/random.h"
#include "hookgate/spool/sqlite.h"

namespace hookgate::spool {
namespace {

constexpr int64_t ids_in_lineage = int64_t{1} << 28U;

std::string lock_path(const std::string& folder) {
    return folder + "/spool.lock";
}

/// A new folder survives a power cut only once its parent has been synced.
void make_folder(const std::filesystem::path& folder) {
    struct stat status{};
    if (stat(folder.c_str(), &status) == 0) return;
    make_folder(folder.parent_path());
    if (mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) throw Error{disk_problem(folder, errno)};
    const Descriptor parent(open(folder.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (parent && fsync(parent.get()) != 0) throw Error{disk_problem(folder, errno)};
}

}  // namespace

FolderLock::FolderLock(const std::string& folder, Lineage lineage) : path_(lock_path(folder)) {
    make_folder(folder);
    file_ = Descriptor(open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR));
    if (!file_) throw Error{disk_problem(folder, errno)};

    // It locks before it looks, so that of two processes that start together, one at least sees the other.
    const int64_t first = (int64_t{lineage} + 1) * ids_in_lineage;
    id_ = first + static_cast<int64_t>(random_seed() % ids_in_lineage);
    const flock own{.l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = id_, .l_len = 1};
    if (fcntl(file_.get(), F_OFD_SETLK, &own) != 0) throw Error{disk_problem(path_, errno)};
    if (is_locked(0, first) || is_locked(first + ids_in_lineage, 0))
        throw Error{{"spool_in_use", folder, "another hookgate is using this spool",
                     "stop that one, or give each its own folder"}};

    // A write to a mapped page that has no disk behind it would end the process.
    if (const int error = posix_fallocate(file_.get(), 0, BacklogFlags::count); error != 0)
        throw Error{disk_problem(path_, error)};
}

bool FolderLock::has_moved() const {
    struct stat held{};
    struct stat named{};
    return fstat(file_.get(), &held) != 0 || stat(path_.c_str(), &named) != 0 || held.st_ino != named.st_ino;
}

bool FolderLock::is_locked(int64_t start, int64_t length) const {
    flock wanted{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
    return fcntl(file_.get(), F_OFD_GETLK, &wanted) == 0 && wanted.l_type != F_UNLCK;
}

BacklogFlags::BacklogFlags() {
    void* const memory = mmap(nullptr, count, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ensure(memory != MAP_FAILED, "free memory");
    flags_ = static_cast<std::atomic<bool>*>(memory);
}

BacklogFlags::~BacklogFlags() {
    munmap(flags_, count);
}

void BacklogFlags::attach(const std::string& folder) {
    const std::string path = lock_path(folder);
    const Descriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW));
    if (!file || lseek(file.get(), 0, SEEK_END) < count) return;
    if (mmap(flags_, count, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file.get(), 0) == MAP_FAILED)
        throw Error{disk_problem(path, errno)};
}

}  // namespace hookgate::spool
