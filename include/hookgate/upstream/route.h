#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace hookgate::upstream {

inline constexpr std::string_view admission_review = "admission.k8s.io/v1";

/// A path that a backend should have, from the settings or from the cluster.
struct Route {
    /// Names a route for as long as it keeps its path, even across reloads.
    using Id = size_t;
    static constexpr Id none = 0;

    std::string path;    ///< With `*` for a segment, it is a pattern.
    std::string review;  ///< The apiVersion of the reviews that the API server sends here, or empty.
    /// Its callers go on without it: each webhook that calls it has `failurePolicy: Ignore`.
    bool optional = false;

    Id id() const { return std::hash<std::string>()(path); }
    bool is_pattern() const { return path.contains('*'); }

    bool operator==(const Route&) const = default;
};

/// A `*` stands for one segment or, at the end of the pattern, for one or more. A path does not match if some
/// server could read it as one that lies outside the pattern.
bool matches_pattern(std::string_view pattern, std::string_view path);

}  // namespace hookgate::upstream
