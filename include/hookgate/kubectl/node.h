#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace hookgate::kubectl {

/// A YAML value. It has no anchors: each alias is a copy, so an edit changes one place only.
/// Reading what is absent gives null. Reading a value as the wrong kind throws a Refusal.
class Node {
public:
    /// A `plain` scalar had no quotes and may be null, a number or a boolean. It is never interpreted on its
    /// way through, so it means to Kubernetes what it meant before.
    enum class Kind { plain, string, sequence, mapping };
    using Entry = std::pair<Node, Node>;

    Node() = default;
    Node(std::string text) : kind_(Kind::string), text_(std::move(text)) {}
    Node(const char* text) : Node(std::string(text)) {}
    Node(int number) : text_(std::to_string(number)) {}
    Node(bool value) : text_(value ? "true" : "false") {}

    static Node scalar(std::string text, bool is_plain, std::string tag = "");
    static Node sequence(std::vector<Node> items = {});
    static Node strings(const std::vector<std::string>& items);
    static Node mapping(std::vector<Entry> entries = {});

    Kind kind() const { return kind_; }
    const std::string& tag() const { return tag_; }
    bool is_null() const;
    bool is_true() const;
    bool is_scalar() const { return kind_ == Kind::plain || kind_ == Kind::string; }

    /// Empty for null.
    std::string_view text() const;
    /// As it was written, even for null.
    const std::string& spelling() const { return text_; }
    /// Nothing for null.
    std::optional<int> number() const;
    const std::vector<Node>& items() const;
    const std::vector<Entry>& entries() const;
    const Node& operator[](std::string_view key) const;

    /// These turn null into an empty sequence or mapping. An addition ends references to the siblings.
    std::vector<Node>& edit_items();
    Node& edit(std::string_view key);
    void erase(std::string_view key);

    /// Whether `test` holds for this value, or for any value within it.
    template <class Test>
    bool any(const Test& test) const {
        if (test(*this)) return true;
        for (const Node& item : items_) {
            if (item.any(test)) return true;
        }
        for (const Entry& entry : entries_) {
            if (entry.second.any(test)) return true;
        }
        return false;
    }

    bool operator==(const Node& other) const;

    size_t line = 0;

private:
    void expect(bool holds, std::string_view wanted) const;

    Kind kind_ = Kind::plain;
    std::string text_;
    std::string tag_;
    std::vector<Node> items_;
    std::vector<Entry> entries_;
};

/// Whether every YAML 1.1 reader takes `text` for a string even without quotes. It errs towards no.
bool reads_as_string(std::string_view text);

/// The item of `sequence` whose `name` is `name`, or null.
const Node& find_named(const Node& sequence, std::string_view name);

}  // namespace hookgate::kubectl
