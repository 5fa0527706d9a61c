#include <format>
#include <map>

#include "hookgate/base/text.h"
#include "hookgate/config/document.h"
#include "hookgate/config/spelling.h"
#include "hookgate/config/toml_library.h"
#include "hookgate/config/values.h"

namespace hookgate::config {
namespace {

/// Where a table stands in the file.
enum class Level { top, site, path };

Problem syntax_problem(std::string_view text, const toml::parse_error& error) {
    if (text.contains('\0')) {
        return wrong("the file has zero bytes, so it is UTF-16 or not text", "save it as UTF-8");
    }
    std::string_view line;
    for (auto number = error.source().begin.line; number > 0; --number) line = take_until(text, '\n');
    line = take_until(line, '#');
    const auto has = [&](std::string_view part) { return line.contains(part); };
    if (has("\u2018") || has("\u2019") || has("\u201c") || has("\u201d")) {
        return wrong("the line has curly quotes", R"(replace them with straight ones ("))");
    }
    if (has("\u00a0") || has("\u200b")) {
        return wrong("the line has a no-break or zero-width space", "type it again, with plain spaces");
    }
    return wrong(std::format("this is not valid TOML ({})", error.description()),
                 R"(write each line as key = "value", give each key once, and save the file as UTF-8)");
}

/// toml++ bounds the nesting of values, but recurses without limit on the parts of a dotted key.
std::optional<Problem> check_key_depth(std::string_view text, const std::string& file) {
    constexpr size_t most_dots = 1000;
    size_t line = 1;
    size_t dots = 0;
    for (const char c : text) {
        if (c == '\n') ++line;
        if (c == '\n' || c == ',') dots = 0;
        if (c != '.' || ++dots <= most_dots) continue;
        return located(std::format("{}:{}", file, line),
                       wrong(std::format("a key or value has more than {} dots", most_dots),
                             "check that this is the right file"));
    }
    return std::nullopt;
}

Problem unknown_key(std::string_view key) {
    std::vector<std::string_view> names = {"site", "path"};
    for (const Option& option : options()) names.push_back(option.name);
    const std::string_view meant = nearest(key, names);
    return wrong("there is no such key", meant.empty() ? "remove it; hookgate --help lists the options"
                                                       : "write " + in_quotes(meant));
}

std::optional<Problem> check_place(const Option& option, Level level) {
    const Scope scope = option.scope;
    if (option.for_paths_too) return std::nullopt;
    if (is_process_wide(scope) && level != Level::top) {
        return wrong(std::format("this option is for the whole process, but stands under a {} header",
                                 level == Level::site ? "[[site]]" : "path's"),
                     "move it to the top of the file, above the first header");
    }
    if (scope == Scope::site && level == Level::path) {
        return wrong("this option is for a whole site, but stands under a path's header",
                     "move it above the site's first [[site.path]] or [[path]]");
    }
    if (scope == Scope::path && level != Level::path) {
        return wrong("this option is for a path", "put it under a [[site.path]] or [[path]] header");
    }
    return std::nullopt;
}

Result<std::string> scalar_text(const toml::node& node, const Option& option) {
    if (node.is_string()) return expand_variables(node.as_string()->get());
    if (node.is_integer() && option.literal == Literal::integer)
        return std::to_string(node.as_integer()->get());
    if (option.literal == Literal::boolean) {
        if (node.is_boolean()) return std::string(node.as_boolean()->get() ? "true" : "false");
        return wrong("this option is a switch", "write true or false");
    }
    if (node.is_array() && !option.repeatable)
        return wrong("this option takes one value", "remove the brackets");
    return wrong("the value is of the wrong type",
                 std::format(R"(write {} = {}"{}"{})", option.name, option.repeatable ? "[" : "",
                             option.placeholder, option.repeatable ? ", ...]" : ""));
}

Result<std::vector<std::string>> value_texts(const toml::node& node, const Option& option) {
    std::vector<std::string> texts;
    const toml::array* const list = option.repeatable ? node.as_array() : nullptr;
    for (size_t i = 0; i < (list != nullptr ? list->size() : 1); ++i) {
        Result<std::string> text = scalar_text(list != nullptr ? (*list)[i] : node, option);
        if (!text) return text.problem();
        texts.push_back(std::move(*text));
    }
    return texts;
}

/// Sorts a file's tables into a Document.
class Reader {
public:
    explicit Reader(const std::string& file) : file_(file), folder_(file.substr(0, file.rfind('/') + 1)) {}

    Result<Document> read(const toml::table& root) {
        Section top{file_};
        if (auto problem = read_table(root, Level::top, top)) return *problem;
        if (sites_.empty()) return Document{std::move(process_), {std::move(top)}};

        if (!top.entries.empty()) {
            return located(top.entries.front().where,
                           wrong("this option is for a site, but stands above the [[site]] headers",
                                 "move it under each [[site]] that needs it"));
        }
        if (!top.paths.empty()) {
            return located(top.paths.front().where,
                           wrong("[[path]] cannot be used together with [[site]]", "write [[site.path]]"));
        }
        return Document{std::move(process_), std::move(sites_)};
    }

private:
    std::string line_of(const toml::source_region& source) const {
        return std::format("{}:{}", file_, source.begin.line);
    }
    std::string place_of(const toml::key& key) const {
        return std::format("{}: {}", line_of(key.source()), key.str().substr(0, 64));
    }

    std::optional<Problem> read_table(const toml::table& table, Level level, Section& section) {
        // A table is sorted by key, but the mistake to report is the first in the file.
        std::map<toml::source_position, const toml::key*> keys;
        for (const auto& [key, node] : table) keys.emplace(key.source().begin, &key);

        for (const auto& [position, key] : keys) {
            const toml::node& node = *table.get(*key);
            auto problem = *key == "site" && level == Level::top
                               ? read_headers(*key, node, Level::site, sites_)
                           : *key == "path" && level != Level::path
                               ? read_headers(*key, node, Level::path, section.paths)
                               : read_entry(*key, node, level, section);
            if (problem) return problem;
        }
        return std::nullopt;
    }

    std::optional<Problem> read_headers(const toml::key& key, const toml::node& node, Level level,
                                        std::vector<Section>& sections) {
        if (!node.is_array_of_tables()) {
            return located(
                place_of(key),
                wrong("this must be a header in double brackets",
                      level == Level::site
                          ? "start each site with [[site]]"
                          : "start each path with [[site.path]], or with [[path]] if there is no [[site]]"));
        }
        for (const toml::node& table : *node.as_array()) {
            Section section{line_of(table.source())};
            if (auto problem = read_table(*table.as_table(), level, section)) return problem;
            sections.push_back(std::move(section));
        }
        return std::nullopt;
    }

    std::optional<Problem> read_entry(const toml::key& key, const toml::node& node, Level level,
                                      Section& section) {
        const std::string where = place_of(key);
        if (key == "site" || key == "path") {
            return located(where,
                           wrong("this cannot stand here", "use only [[site]] and [[site.path]] headers"));
        }
        const Option* const option = find_option(key);
        if (node.is_table()) {
            return located(where,
                           wrong("there is no such table",
                                 "remove the header; only [[site]], [[site.path]] and [[path]] exist"));
        }
        if (option == nullptr) return located(where, unknown_key(key));
        if (auto problem = check_place(*option, level)) return located(where, *problem);
        Result<std::vector<std::string>> values = value_texts(node, *option);
        if (!values) return located(where, values.problem());
        Section& owner = is_process_wide(option->scope) && level == Level::top ? process_ : section;
        owner.entries.push_back({option, std::move(*values), where, folder_});
        return std::nullopt;
    }

    std::string file_;
    std::string folder_;
    Section process_{file_};
    std::vector<Section> sites_;
};

}  // namespace

Result<Document> parse_toml(std::string_view text, const std::string& file) {
    if (auto problem = check_key_depth(text, file)) return *problem;
    try {
        return Reader(file).read(toml::parse(text));
    } catch (const toml::parse_error& error) {
        return located(std::format("{}:{}", file, error.source().begin.line), syntax_problem(text, error));
    }
}

}  // namespace hookgate::config
