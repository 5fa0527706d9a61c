#include "hookgate/kubectl/node.h"

#include <algorithm>
#include <charconv>
#include <format>

#include "hookgate/base/text.h"
#include "hookgate/kubectl/refusal.h"

namespace hookgate::kubectl {
namespace {

const Node absent;

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
    return std::any_of(words.begin(), words.end(),
                       [&](std::string_view word) { return equals_ignoring_case(text, word); });
}

}  // namespace

bool reads_as_string(std::string_view text) {
    if (text.starts_with("--") || text.starts_with('/')) return true;
    return !text.empty() && to_lower(text.front()) >= 'a' && to_lower(text.front()) <= 'z' &&
           !is_one_of(text, {"y", "yes", "true", "on", "n", "no", "false", "off", "null"});
}

Node Node::scalar(std::string text, bool is_plain, std::string tag) {
    Node node(std::move(text));
    if (is_plain && !reads_as_string(node.text_)) node.kind_ = Kind::plain;
    node.tag_ = std::move(tag);
    return node;
}

Node Node::sequence(std::vector<Node> items) {
    Node node;
    node.kind_ = Kind::sequence;
    node.items_ = std::move(items);
    return node;
}

Node Node::strings(const std::vector<std::string>& items) {
    return sequence(std::vector<Node>(items.begin(), items.end()));
}

Node Node::mapping(std::vector<Entry> entries) {
    Node node;
    node.kind_ = Kind::mapping;
    node.entries_ = std::move(entries);
    return node;
}

bool Node::is_null() const {
    return kind_ == Kind::plain && is_one_of(text_, {"", "~", "null"});
}

bool Node::is_true() const {
    return kind_ == Kind::plain && is_one_of(text_, {"y", "yes", "true", "on"});
}

void Node::expect(bool holds, std::string_view wanted) const {
    if (holds || is_null()) return;
    const std::string found = is_scalar()               ? std::format("\"{:.40}\"", printable(text_))
                              : kind_ == Kind::sequence ? "a list"
                                                        : "a mapping";
    throw Refusal{{.why = std::format("line {} has {} where Kubernetes expects {}", line, found, wanted),
                   .fix = "correct that value, or its indentation"},
                  this};
}

std::string_view Node::text() const {
    expect(is_scalar(), "a single value");
    return is_null() ? std::string_view() : text_;
}

std::optional<int> Node::number() const {
    if (is_null()) return std::nullopt;
    // YAML 1.1 reads a leading zero as octal.
    const int base = text_.starts_with('0') ? 8 : 10;
    int value = 0;
    const auto [end, error] = std::from_chars(text_.data(), text_.data() + text_.size(), value, base);
    expect(kind_ == Kind::plain && error == std::errc() && end == text_.data() + text_.size(),
           "a whole number without quotes");
    return value;
}

const std::vector<Node>& Node::items() const {
    expect(kind_ == Kind::sequence, "a list");
    return items_;
}

const std::vector<Node::Entry>& Node::entries() const {
    expect(kind_ == Kind::mapping, "a mapping");
    return entries_;
}

const Node& Node::operator[](std::string_view key) const {
    for (const auto& [name, value] : entries()) {
        if (name.text_ == key) return value;
    }
    return absent;
}

std::vector<Node>& Node::edit_items() {
    if (items().empty()) *this = sequence();
    return items_;
}

Node& Node::edit(std::string_view key) {
    if (entries().empty()) *this = mapping();
    for (auto& [name, value] : entries_) {
        if (name.text_ == key) return value;
    }
    return entries_.emplace_back(std::string(key), Node()).second;
}

void Node::erase(std::string_view key) {
    std::erase_if(entries_, [&](const Entry& entry) { return entry.first.text_ == key; });
}

bool Node::operator==(const Node& other) const {
    return kind_ == other.kind_ && text_ == other.text_ && tag_ == other.tag_ && items_ == other.items_ &&
           entries_ == other.entries_;
}

const Node& find_named(const Node& sequence, std::string_view name) {
    for (const Node& item : sequence.items()) {
        if (item["name"].text() == name) return item;
    }
    return absent;
}

}  // namespace hookgate::kubectl
