#include "hookgate/base/memory.h"

#include <malloc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>

namespace hookgate::memory {
namespace {

constexpr unsigned tidies_between_trims = 10;

// Small classes are malloc's own sizes, so they waste nothing. Large ones reach past a TLS record's buffer.
constexpr size_t fine_step = 16;
constexpr size_t fine_offset = 8;
constexpr size_t fine_classes = 65;
constexpr size_t coarse_step = 64;
constexpr size_t largest_fine = (fine_classes - 1) * fine_step + fine_offset;
constexpr size_t largest = 20 * KiB;
constexpr size_t coarse_base = fine_classes - 1 - largest_fine / coarse_step;

constexpr size_t size_of_class(size_t index) {
    return index < fine_classes ? index * fine_step + fine_offset : (index - coarse_base) * coarse_step;
}

/// The smallest class that holds `size`.
constexpr size_t class_for(size_t size) {
    if (size <= largest_fine) return (std::max(size, fine_step) + fine_offset - 1) / fine_step;
    return coarse_base + (size + coarse_step - 1) / coarse_step;
}

struct FreeBlock {
    FreeBlock* next;
};

struct Shelves {
    std::array<FreeBlock*, class_for(largest) + 1> lists{};
    size_t cached = 0;
    size_t limit = 0;
    unsigned busy_tidies = 0;
};

constinit thread_local Shelves shelves;

void empty_shelves() {
    for (FreeBlock*& list : shelves.lists) {
        while (list != nullptr) std::free(std::exchange(list, list->next));
    }
    shelves.cached = 0;
}

}  // namespace

void* allocate(size_t size) {
    if (size > largest || shelves.limit == 0) return std::malloc(size);
    const size_t index = class_for(size);
    FreeBlock* const block = shelves.lists[index];
    if (block == nullptr) return std::malloc(size_of_class(index));
    shelves.lists[index] = block->next;
    shelves.cached -= size_of_class(index);
    return block;
}

void release(void* block) {
    if (block == nullptr) return;
    const size_t size = shelves.cached < shelves.limit ? malloc_usable_size(block) : 0;
    if (size < size_of_class(1) || size > largest) return std::free(block);
    const size_t index = class_for(size + 1) - 1;
    shelves.lists[index] = ::new (block) FreeBlock{shelves.lists[index]};
    shelves.cached += size_of_class(index);
}

void* resize(void* block, size_t size) {
    if (block == nullptr) return allocate(size);
    if (size > largest || shelves.limit == 0) return std::realloc(block, size);
    void* const moved = allocate(size);
    if (moved == nullptr) return nullptr;
    std::memcpy(moved, block, std::min(size, malloc_usable_size(block)));
    release(block);
    return moved;
}

Cache::Cache(size_t limit) {
    shelves.limit = limit;
}

Cache::~Cache() {
    shelves.limit = 0;
    empty_shelves();
}

void tidy() {
    const bool is_working = shelves.cached > 0;
    empty_shelves();
    if (is_working ? shelves.busy_tidies++ % tidies_between_trims == 0
                   : std::exchange(shelves.busy_tidies, 0) > 0)
        malloc_trim(0);
}

void configure(size_t workers) {
    mallopt(M_ARENA_MAX, static_cast<int>(workers));
    // Above the largest read, or each such buffer would be unmapped and faulted in again.
    mallopt(M_MMAP_THRESHOLD, MiB);
    // Likewise above what the bodies of a busy turn take together.
    mallopt(M_TRIM_THRESHOLD, 8 * MiB);
}

}  // namespace hookgate::memory
