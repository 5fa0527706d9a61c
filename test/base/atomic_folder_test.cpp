#include "hookgate/base/atomic_folder.h"

#include <unistd.h>

#include <fstream>
#include <set>

#include "support/folder.h"

using namespace hookgate;
namespace fs = std::filesystem;

namespace {

std::set<std::string> visible_in(const fs::path& folder) {
    std::set<std::string> names;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
        if (!entry.path().filename().string().starts_with("..")) names.insert(entry.path().filename());
    }
    return names;
}

}  // namespace

TEST_CASE("an atomic folder holds the last files, and nothing of earlier ones") {
    const TemporaryFolder temporary;
    const fs::path path = temporary.top / "a" / "b";
    const Result<AtomicFolder> folder = AtomicFolder::lock(path, 0750);
    REQUIRE(folder);
    std::ofstream(path / "notes") << "mine";
    CHECK_FALSE(folder->replace({{"one", "1"}, {"two", "2"}}));
    CHECK_FALSE(folder->replace({{"two", "22"}, {"key", "k"}}, {"key"}));

    CHECK(*folder->read(folder->names()) == Files{{"two", "22"}, {"key", "k"}});
    CHECK(visible_in(path) == std::set<std::string>{"key", "notes", "two"});
    CHECK(std::distance(fs::directory_iterator(path), fs::directory_iterator()) == 5);
    CHECK(fs::status(path).permissions() == fs::perms(0750));
    CHECK(fs::status(path / "key").permissions() == fs::perms(0600));
    CHECK(fs::status(path / "two").permissions() == fs::perms(0644));
}

TEST_CASE("an atomic folder overwrites only what it made or was told to adopt") {
    const TemporaryFolder temporary;
    const Result<AtomicFolder> folder = AtomicFolder::lock(temporary.top, 0755);
    std::ofstream(temporary.top / "plain") << "old";
    fs::create_symlink("/nowhere", temporary.top / "link");

    CHECK(folder->replace({{"plain", "new"}}).value().code == "foreign_file");
    CHECK(folder->replace({{"link", "new"}}, {}, {{"link", ""}}).value().code == "foreign_file");
    for (const char* const name : {"", ".", "..", "..data", "../up", "a/b"})
        CHECK(folder->replace({{name, "new"}}).value().code == "bad_file_name");
    CHECK(*folder->read({"plain", "link"}) == Files{{"plain", "old"}});

    CHECK_FALSE(folder->replace({{"plain", "new"}}, {}, {{"plain", "old"}}));
    CHECK(*folder->read({"plain"}) == Files{{"plain", "new"}});
}

TEST_CASE("in another user's sticky folder, no name needs a link to be followed") {
    const TemporaryFolder temporary;
    if (chown(temporary.top.c_str(), 65534, 65534) != 0) {
        WARN("only root can give a folder away");
        return;
    }
    fs::permissions(temporary.top, fs::perms(01777));
    const Result<AtomicFolder> folder = AtomicFolder::lock(temporary.top, 0755);
    std::ofstream(temporary.top / "notes") << "mine";
    CHECK_FALSE(folder->replace({{"one", "1"}, {"two", "2"}}));
    CHECK_FALSE(folder->replace({{"two", "22"}}));
    CHECK(folder->replace({{"notes", ""}}).value().code == "foreign_file");

    CHECK_FALSE(fs::is_symlink(temporary.top / "two"));
    CHECK(*folder->read({"one", "two", "..data/two"}) == Files{{"two", "22"}, {"..data/two", "22"}});
    CHECK(std::distance(fs::directory_iterator(temporary.top), fs::directory_iterator()) == 4);
}
