#include "hookgate/config/spelling.h"

#include <algorithm>
#include <format>
#include <numeric>
#include <string>

#include "hookgate/base/text.h"

namespace hookgate::config {
namespace {

/// Levenshtein's distance, keeping one row of its matrix.
size_t edit_distance(std::string_view from, std::string_view to) {
    std::vector<size_t> row(to.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char c : from) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i < row.size(); ++i) {
            const size_t above = row[i];
            row[i] = std::min({above + 1, row[i - 1] + 1, diagonal + (c == to[i - 1] ? 0 : 1)});
            diagonal = above;
        }
    }
    return row.back();
}

/// Whether `part` is some of the hyphenated words of `whole`, as "health" is of "health-path".
bool has_words(std::string_view whole, std::string_view part) {
    return std::format("-{}-", whole).contains(std::format("-{}-", part));
}

}  // namespace

std::string_view nearest(std::string_view typed, const std::vector<std::string_view>& names) {
    std::string word = to_lower(typed.substr(0, 64));
    std::replace(word.begin(), word.end(), '_', '-');

    std::string_view best;
    size_t best_distance = std::string::npos;
    for (const std::string_view name : names) {
        const size_t distance = edit_distance(word, name);
        const bool misspelt = distance <= (word.size() + 2) / 3;
        const bool part = has_words(name, word) || has_words(word, name);
        if ((misspelt || part) && distance < best_distance) {
            best = name;
            best_distance = distance;
        }
    }
    return best;
}

}  // namespace hookgate::config
