#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hookgate {

/// The part of a JSON value to keep. An object or array in a place that has no members is kept as null.
struct JsonShape {
    static constexpr std::string_view each_element = "*";
    static constexpr std::string_view each_member = "?";

    std::string_view key;
    std::vector<JsonShape> members;
    /// If set, the value is extracted from its parent, and what is kept of it may be this long.
    size_t limit = 0;
    /// Tells extracted values apart. With no limit, the member is only announced: its text is given as empty.
    int tag = 0;
};

/// Cuts one JSON document down to a shape as its bytes arrive, so that a parser sees only what is needed.
/// It checks no scalar, and in what it drops it only counts brackets and finds the ends of strings.
class JsonFilter {
public:
    enum class Fault { none, malformed, too_large, stopped };

    /// Takes the text of an extracted value, and returns the number that stands for it in its parent.
    using Extract = std::function<size_t(const JsonShape& shape, std::string json)>;

    /// `root` must have a limit, and outlive the filter.
    JsonFilter(const JsonShape& root, Extract extract);

    /// Does nothing after a fault.
    void read(std::string_view bytes);

    /// Reads no further. It may be called from `extract`.
    void stop() { fault_ = Fault::stopped; }

    /// Returns what was kept, and starts on a new document. Empty if there was only white space, or a fault.
    std::string finish();

    Fault fault() const { return fault_; }
    /// After `too_large`, the shape whose limit was passed.
    const JsonShape& exceeded() const { return *outputs_.back().shape; }

private:
    enum class State {
        value,
        first_element,  ///< After "[".
        first_key,      ///< After "{".
        next_key,
        in_key,
        colon,
        in_string,
        in_literal,  ///< A number, true, false or null.
        in_dropped,  ///< An object or array that is not kept.
        in_dropped_string,
        after_value,
    };

    struct Container {
        const JsonShape* shape;
        char closer;
        bool has_kept_member = false;
    };

    struct Output {
        const JsonShape* shape;
        std::string json;
    };

    void read_punctuation(char c);
    void read_key(std::string_view& bytes);
    void read_literal(std::string_view& bytes);
    void read_dropped(std::string_view& bytes);
    bool take_string(std::string_view& bytes, std::string_view& taken);

    void begin_member(std::string_view key);
    void begin_value(char c);
    void end_container();
    void end_value(const JsonShape* shape);
    void keep(std::string_view text);

    const JsonShape& root_;
    Extract extract_;
    State state_ = State::value;
    Fault fault_ = Fault::none;
    const JsonShape* shape_;             ///< Of the value under way. Null if it is dropped.
    std::vector<Container> containers_;  ///< Those that are open and kept, so no deeper than the shape.
    std::vector<Output> outputs_;        ///< The root's, then one for each extracted value that is open.
    std::string key_;
    size_t dropped_depth_ = 0;
    bool after_backslash_ = false;
};

/// The characters of a JSON string, given with its quotes. Nothing if it is not a string.
std::optional<std::string> unquoted(std::string json);

}  // namespace hookgate
