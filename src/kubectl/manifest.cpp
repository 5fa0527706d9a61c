#include "hookgate/kubectl/manifest.h"

#include <iconv.h>

#include <algorithm>
#include <format>

#include "hookgate/base/text.h"
#include "hookgate/kubectl/refusal.h"
#include "hookgate/kubectl/yaml.h"

namespace hookgate::kubectl {
namespace {

/// Windows PowerShell writes UTF-16 when output is redirected.
std::string from_utf16(std::string input) {
    std::string output(input.size() * 2, '\0');
    char *from = input.data(), *to = output.data();
    size_t unread = input.size(), room = output.size();
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if (converter != reinterpret_cast<iconv_t>(-1)) {
        iconv(converter, &from, &unread, &to, &room);
        iconv_close(converter);
    }
    if (unread > 0) refuse("the input", "it cannot be read as UTF-16", "save the file as UTF-8");
    output.resize(output.size() - room);
    return output;
}

bool is_marker(std::string_view line, std::string_view marker) {
    return line.starts_with(marker) && (line.size() == 3 || line[3] == ' ' || line[3] == '\t');
}

/// Gives the same lines in the one form that kubectl and Helm both read in full.
std::string normalised(std::string input) {
    if (input.starts_with("\xff\xfe") || input.starts_with("\xfe\xff")) input = from_utf16(std::move(input));
    if (!input.contains('\n')) std::ranges::replace(input, '\r', '\n');
    std::string output;
    for (std::string_view rest = input; !rest.empty();) {
        std::string_view line = take_until(rest, '\n');
        // Files that were joined with cat have a byte order mark each.
        if (line.starts_with("\xef\xbb\xbf")) line.remove_prefix(3);
        if (line.ends_with('\r')) line.remove_suffix(1);
        if (is_marker(line, "...")) line = "---";
        if (!line.starts_with("%YAML ")) output += line;
        output += '\n';
    }
    return output;
}

/// Removes and returns everything up to the next `---` line.
std::string_view take_document(std::string_view& text) {
    std::string_view rest = text;
    take_until(rest, '\n');
    for (std::string_view ahead = rest; !ahead.empty() && !is_marker(take_until(ahead, '\n'), "---");)
        rest = ahead;
    const std::string_view document = text.substr(0, text.size() - rest.size());
    text = rest;
    return document;
}

/// The comments at the top of a document, such as Helm's "# Source:".
std::string heading_of(std::string_view document) {
    std::string heading;
    if (document.starts_with("---")) take_until(document, '\n');
    while (document.starts_with('#')) heading.append(take_until(document, '\n')).push_back('\n');
    return heading;
}

std::string key_of(std::string_view group_and_kind, std::string_view kube_namespace, std::string_view name) {
    return std::format("{}/{}/{}", group_and_kind, kube_namespace, name);
}

}  // namespace

Object::Object(Node root) : root_(std::move(root)) {
    try {
        const std::string_view version = root_["apiVersion"].text();
        group = version.substr(0, version.contains('/') ? version.find('/') : 0);
        kind = root_["kind"].text();
        name = root_["metadata"]["name"].text();
        kube_namespace = root_["metadata"]["namespace"].text();
    } catch (const Refusal& refusal) {
        refuse(where(), refusal.problem.why, refusal.problem.fix);
    }
}

std::string_view Object::annotation(std::string_view key) const {
    return root_["metadata"]["annotations"][key].text();
}

std::string Object::title() const {
    if (name.empty()) return kind.empty() ? "an object" : kind;
    return std::format("{} {}{}{}", kind, kube_namespace, kube_namespace.empty() ? "" : "/", name);
}

std::string Object::where() const {
    return std::format("{} (line {})", title(), root_.line);
}

Node& Object::edit() {
    if (!original_) original_ = root_;
    return root_;
}

void Manifest::read(std::string input) {
    if (input.size() > largest_input) {
        refuse("the input", "it is larger than " + size_text(largest_input),
               "pass only the webhook's own manifests");
    }
    const std::string text = normalised(std::move(input));
    YamlReader reader;
    if (std::optional<std::vector<Node>> values = reader.read_json(text)) {
        for (Node& value : *values) add_objects(std::move(value), documents_.emplace_back());
        return;
    }
    size_t line = 1;
    for (std::string_view rest = text; !rest.empty();) {
        const std::string_view source = take_document(rest);
        Node root = reader.read(source, line);
        line += std::count(source.begin(), source.end(), '\n');
        // A run of empty documents takes no more room than its text.
        if (root.is_null() && !documents_.empty() && documents_.back().objects.empty()) {
            documents_.back().text += source;
            continue;
        }
        add_objects(std::move(root), documents_.emplace_back(Document{std::string(source)}));
    }
}

void Manifest::add_objects(Node root, Document& document) {
    if (root.is_null()) return;
    if (root.kind() != Node::Kind::mapping || root["kind"].kind() != Node::Kind::string) {
        refuse(std::format("line {}", root.line), "this is not a Kubernetes object, since it has no kind",
               "remove it, or the message of another program that got into the input");
    }
    if (root["kind"].text().ends_with("List") && root["items"].kind() == Node::Kind::sequence) {
        for (Node& item : root.edit("items").edit_items()) add_objects(std::move(item), document);
        return;
    }
    Object& object = objects_.emplace_back(std::move(root));
    const std::string group_and_kind = object.group + "/" + object.kind;
    document.objects.push_back(&object);
    by_kind_[group_and_kind].push_back(&object);
    by_name_[key_of(group_and_kind, object.kube_namespace, object.name)] = &object;
}

const std::vector<Object*>& Manifest::all(std::string_view group_and_kind) const {
    static const std::vector<Object*> none;
    const auto found = by_kind_.find(group_and_kind);
    return found == by_kind_.end() ? none : found->second;
}

Object* Manifest::find(std::string_view group_and_kind, std::string_view kube_namespace,
                       std::string_view name) const {
    auto found = by_name_.find(key_of(group_and_kind, kube_namespace, name));
    if (found == by_name_.end()) found = by_name_.find(key_of(group_and_kind, "", name));
    return found == by_name_.end() ? nullptr : found->second;
}

const Object* Manifest::owner_of(const Node* node) const {
    for (const Object& object : objects_) {
        if (object.root().any([&](const Node& each) { return &each == node; })) return &object;
    }
    return nullptr;
}

std::string Manifest::write() const {
    std::string output;
    const auto append = [&](std::string_view document) {
        // kubectl reads a stream that starts with a brace as JSON to its end.
        const bool needs_marker = !output.empty() || trim(document).starts_with('{');
        if (needs_marker && !document.starts_with("---")) output += "---\n";
        output += document;
    };
    for (const Document& document : documents_) {
        const auto is_touched = [](const Object* each) {
            return each->is_changed() || !each->added_.empty();
        };
        if (!document.text.empty() &&
            std::none_of(document.objects.begin(), document.objects.end(), is_touched)) {
            append(document.text);
            continue;
        }
        // The items of a List become documents.
        std::string heading = heading_of(document.text);
        for (const Object* object : document.objects) {
            for (const Node& added : object->added_) append("---\n" + to_yaml(added));
            if (!object->is_removed_) append("---\n" + std::exchange(heading, "") + to_yaml(object->root_));
        }
    }
    return output;
}

}  // namespace hookgate::kubectl
