#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hookgate/kubectl/node.h"

namespace hookgate::kubectl {

/// One Kubernetes object of the input.
class Object {
public:
    explicit Object(Node root);

    const Node& root() const { return root_; }
    const Node& operator[](std::string_view key) const { return root_[key]; }
    std::string_view annotation(std::string_view key) const;

    /// "Deployment NAMESPACE/NAME"
    std::string title() const;
    /// The title, and the line where it starts.
    std::string where() const;

    /// Edits that end in the values that were there before do not count as a change.
    Node& edit();
    void remove() { is_removed_ = true; }
    /// Puts a new object in the output before this one.
    void prepend(Node object) { added_.push_back(std::move(object)); }

    std::string group;  ///< Empty for the core group.
    std::string kind;
    std::string name;
    std::string kube_namespace;  ///< Empty if the object names none.

private:
    friend class Manifest;

    bool is_changed() const { return is_removed_ || (original_ && *original_ != root_); }

    Node root_;
    std::optional<Node> original_;
    std::vector<Node> added_;
    bool is_removed_ = false;
};

/// A stream of YAML or JSON documents. Its objects keep their addresses for as long as it lives.
class Manifest {
public:
    /// Throws a Refusal.
    void read(std::string input);

    /// In the order of the input. `group_and_kind` is such as "apps/Deployment" or "/Service".
    const std::vector<Object*>& all(std::string_view group_and_kind) const;

    /// The last such object in that namespace, or else the last that names no namespace. Null if there is
    /// none.
    Object* find(std::string_view group_and_kind, std::string_view kube_namespace,
                 std::string_view name) const;

    /// The object that `node` is part of, or null.
    const Object* owner_of(const Node* node) const;

    /// Documents that have not changed are copied, with their comments.
    std::string write() const;

private:
    struct Document {
        std::string text;  ///< With its `---` line. Empty if it was JSON.
        std::vector<Object*> objects;
    };

    void add_objects(Node root, Document& document);

    std::vector<Document> documents_;
    std::deque<Object> objects_;
    std::map<std::string, std::vector<Object*>, std::less<>> by_kind_;
    std::map<std::string, Object*> by_name_;
};

}  // namespace hookgate::kubectl
