#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "support/catch.h"

/// A new folder, which is removed with all that it holds.
struct TemporaryFolder {
    TemporaryFolder() {
        std::string pattern = std::filesystem::temp_directory_path() / "hookgate-XXXXXX";
        REQUIRE(mkdtemp(pattern.data()) != nullptr);
        top = pattern;
    }
    ~TemporaryFolder() {
        std::error_code ignored;
        std::filesystem::remove_all(top, ignored);
    }
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;

    std::filesystem::path top;
};
