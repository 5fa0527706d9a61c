#include <yaml.h>

#include <algorithm>
#include <format>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "hookgate/base/text.h"
#include "hookgate/kubectl/refusal.h"
#include "hookgate/kubectl/yaml.h"

namespace hookgate::kubectl {
namespace {

using Usage = YamlReader::Usage;

constexpr size_t most_values = 2'000'000;
constexpr size_t deepest_nesting = 200;

std::string line_text(size_t line) {
    return std::format("line {}", line);
}

void charge(Usage& usage, Usage cost, size_t depth, size_t line) {
    usage.values += cost.values;
    usage.bytes += cost.bytes;
    if (depth > deepest_nesting) {
        refuse(line_text(line), std::format("values are nested more than {} deep", deepest_nesting),
               "pass this object to kubectl by itself");
    }
    if (usage.values > most_values || usage.bytes > largest_input) {
        refuse(line_text(line),
               std::format("with its aliases expanded, the input has more than {} values or {}", most_values,
                           size_text(largest_input)),
               "pass only the webhook's own manifests, with fewer aliases");
    }
}

/// Builds a mapping as Kubernetes does: of two equal keys the later wins, even if `<<` brought it in.
class MappingBuilder {
public:
    void add(Node key, Node value) {
        if (!key.is_scalar()) {
            refuse(line_text(key.line), "a key is itself a list or a mapping",
                   "if this is a template, as {{ suggests, render it first with helm template");
        }
        if (key.kind() == Node::Kind::plain && key.spelling() == "<<") return merge(value, key.line);
        const auto [place, is_new] = places_.emplace(key.spelling(), entries_.size());
        if (is_new) entries_.emplace_back(std::move(key), Node());
        entries_[place->second].second = std::move(value);
    }

    Node finish() { return Node::mapping(std::move(entries_)); }

private:
    void merge(const Node& source, size_t line) {
        if (source.is_scalar())
            refuse(line_text(line), "<< is not given a mapping", "name one, as in <<: *base");
        if (source.kind() == Node::Kind::mapping) {
            for (const auto& [key, value] : source.entries()) add(key, value);
            return;
        }
        // Within one list of mappings, the earlier wins.
        std::for_each(source.items().rbegin(), source.items().rend(),
                      [&](const Node& item) { merge(item, line); });
    }

    std::vector<Node::Entry> entries_;
    std::map<std::string, size_t> places_;
};

/// Works from libyaml's events, because its own loader has no limits and forgets which tags were written.
class DocumentParser {
public:
    DocumentParser(std::string_view text, size_t line, Usage& usage)
        : text_(text), first_line_(line), usage_(usage) {
        ensure(yaml_parser_initialize(&parser_) == 1, "memory for a YAML parser");
        yaml_parser_set_input_string(&parser_, reinterpret_cast<const yaml_char_t*>(text.data()),
                                     text.size());
    }
    DocumentParser(const DocumentParser&) = delete;
    ~DocumentParser() {
        yaml_event_delete(&event_);
        yaml_parser_delete(&parser_);
    }

    Node parse() {
        next();
        if (next() == YAML_STREAM_END_EVENT) return {};
        next();
        Node root = value(1);
        next();
        if (next() != YAML_STREAM_END_EVENT)
            refuse(line_text(line()), "a second document starts here",
                   "put --- on a line of its own before it");
        return root;
    }

private:
    struct Anchored {
        Node node;
        Usage cost;
        size_t height = 0;
    };

    static std::string text_of(const yaml_char_t* text) {
        return text == nullptr ? "" : reinterpret_cast<const char*>(text);
    }

    size_t line() const { return first_line_ + event_.start_mark.line; }

    yaml_event_type_t next() {
        yaml_event_delete(&event_);
        if (yaml_parser_parse(&parser_, &event_) == 1) return event_.type;
        const std::string problem = parser_.problem == nullptr ? "out of memory" : parser_.problem;
        if (parser_.error == YAML_READER_ERROR) {
            const std::string_view before = text_.substr(0, parser_.problem_offset);
            refuse(line_text(first_line_ + std::count(before.begin(), before.end(), '\n')),
                   "this is not text: " + problem, "save the file as UTF-8");
        }
        std::string why = "this is not YAML: " + problem;
        if (parser_.context != nullptr)
            why += std::format(" {} from line {}", parser_.context, first_line_ + parser_.context_mark.line);
        refuse(line_text(first_line_ + parser_.problem_mark.line), why,
               text_.contains("{{") ? "correct it; a chart must first go through helm template"
                                    : "check the quotes and the indentation there, and use no tabs");
    }

    /// The value that starts with the current event.
    Node value(size_t depth) {
        if (event_.type == YAML_ALIAS_EVENT) return alias(depth);
        const size_t start = line();
        const Usage before = usage_;
        const size_t deepest_before = std::exchange(deepest_, depth);
        charge(usage_, {.values = 1}, depth, start);

        std::string anchor;
        Node node;
        if (event_.type == YAML_SCALAR_EVENT) {
            const auto& scalar = event_.data.scalar;
            anchor = text_of(scalar.anchor);
            node = Node::scalar({reinterpret_cast<const char*>(scalar.value), scalar.length},
                                scalar.style == YAML_PLAIN_SCALAR_STYLE, text_of(scalar.tag));
            charge(usage_, {.bytes = scalar.length + node.tag().size()}, depth, start);
        } else if (event_.type == YAML_SEQUENCE_START_EVENT) {
            anchor = text_of(event_.data.sequence_start.anchor);
            std::vector<Node> items;
            while (next() != YAML_SEQUENCE_END_EVENT) items.push_back(value(depth + 1));
            node = Node::sequence(std::move(items));
        } else {
            anchor = text_of(event_.data.mapping_start.anchor);
            MappingBuilder mapping;
            while (next() != YAML_MAPPING_END_EVENT) {
                Node key = value(depth + 1);
                next();
                mapping.add(std::move(key), value(depth + 1));
            }
            node = mapping.finish();
        }
        node.line = start;

        if (!anchor.empty()) {
            const Usage cost{usage_.values - before.values, usage_.bytes - before.bytes};
            charge(usage_, cost, depth, start);
            anchors_[anchor] = {node, cost, deepest_ - depth};
        }
        deepest_ = std::max(deepest_, deepest_before);
        return node;
    }

    Node alias(size_t depth) {
        const std::string name = text_of(event_.data.alias.anchor);
        const auto found = anchors_.find(name);
        if (found == anchors_.end()) {
            refuse(line_text(line()),
                   std::format("no value before *{0} in its document is marked &{0}", name),
                   "add the anchor, or put quotes around the text");
        }
        deepest_ = std::max(deepest_, depth + found->second.height);
        charge(usage_, found->second.cost, deepest_, line());
        return found->second.node;
    }

    std::string_view text_;
    size_t first_line_;
    Usage& usage_;
    yaml_parser_t parser_{};
    yaml_event_t event_{};
    std::map<std::string, Anchored> anchors_;
    size_t deepest_ = 0;  ///< Within the value that is being read.
};

Node from_json(const nlohmann::json& json, Usage& usage, size_t depth, size_t line) {
    charge(usage, {.values = 1}, depth, line);
    Node node;
    if (json.is_object()) {
        std::vector<Node::Entry> entries;
        for (const auto& [key, value] : json.items())
            entries.emplace_back(key, from_json(value, usage, depth + 1, line));
        node = Node::mapping(std::move(entries));
    } else if (json.is_array()) {
        std::vector<Node> items;
        for (const nlohmann::json& item : json) items.push_back(from_json(item, usage, depth + 1, line));
        node = Node::sequence(std::move(items));
    } else {
        node = json.is_string() ? Node(json.get<std::string>()) : Node::scalar(json.dump(), true);
    }
    node.line = line;
    return node;
}

}  // namespace

Node YamlReader::read(std::string_view document, size_t line) {
    return DocumentParser(document, line, usage_).parse();
}

// YAML 1.1 has neither JSON's surrogate pairs nor values that follow each other without `---`.
std::optional<std::vector<Node>> YamlReader::read_json(std::string_view text) {
    std::istringstream stream{std::string(text)};
    std::vector<Node> values;
    Usage usage;
    size_t line = 1, counted = 0;
    while ((stream >> std::ws).peek() == '{') {
        const auto start = static_cast<size_t>(stream.tellg());
        line += std::count(text.begin() + std::exchange(counted, start), text.begin() + start, '\n');
        nlohmann::json json;
        try {
            stream >> json;
        } catch (const nlohmann::json::exception&) {
            return std::nullopt;
        }
        values.push_back(from_json(json, usage, 1, line));
    }
    if (!stream.eof()) return std::nullopt;
    return values;
}

}  // namespace hookgate::kubectl
