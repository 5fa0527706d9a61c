#include <yaml.h>

#include <algorithm>

#include "hookgate/base/result.h"
#include "hookgate/kubectl/yaml.h"

namespace hookgate::kubectl {
namespace {

/// libyaml puts quotes around a plain scalar only for characters that no null, number or boolean has.
yaml_scalar_style_t style_of(const Node& scalar) {
    const std::string& text = scalar.spelling();
    if (text.contains('\n')) {
        // Readers disagree about blocks with odd characters, or with white space at either end.
        const auto is_ordinary = [](char c) { return c == '\n' || (c >= ' ' && c <= '~'); };
        const bool suits_block = text.front() > ' ' && !text.ends_with("\n\n") &&
                                 std::all_of(text.begin(), text.end(), is_ordinary);
        return suits_block ? YAML_LITERAL_SCALAR_STYLE : YAML_DOUBLE_QUOTED_SCALAR_STYLE;
    }
    const bool is_plain = scalar.kind() == Node::Kind::plain || reads_as_string(text);
    return is_plain ? YAML_PLAIN_SCALAR_STYLE : YAML_DOUBLE_QUOTED_SCALAR_STYLE;
}

class Emitter {
public:
    explicit Emitter(std::string& output) {
        ensure(yaml_emitter_initialize(&emitter_) == 1, "memory for a YAML emitter");
        const auto append = [](void* text, unsigned char* bytes, size_t size) {
            static_cast<std::string*>(text)->append(reinterpret_cast<const char*>(bytes), size);
            return 1;
        };
        yaml_emitter_set_output(&emitter_, append, &output);
        yaml_emitter_set_unicode(&emitter_, 1);
        yaml_emitter_set_width(&emitter_, -1);
    }
    Emitter(const Emitter&) = delete;
    ~Emitter() { yaml_emitter_delete(&emitter_); }

    void document(const Node& root) {
        emit(yaml_stream_start_event_initialize, YAML_UTF8_ENCODING);
        emit(yaml_document_start_event_initialize, nullptr, nullptr, nullptr, 1);
        value(root);
        emit(yaml_document_end_event_initialize, 1);
        emit(yaml_stream_end_event_initialize);
    }

private:
    template <class Initialize, class... Arguments>
    void emit(Initialize initialize, Arguments... arguments) {
        yaml_event_t event;
        ensure(initialize(&event, arguments...) == 1 && yaml_emitter_emit(&emitter_, &event) == 1,
               "libyaml to write what it has read");
    }

    static const yaml_char_t* bytes_of(const std::string& text) {
        return reinterpret_cast<const yaml_char_t*>(text.c_str());
    }

    void value(const Node& node) {
        if (node.is_scalar()) {
            const int untagged = node.tag().empty() ? 1 : 0;
            emit(yaml_scalar_event_initialize, nullptr, untagged == 1 ? nullptr : bytes_of(node.tag()),
                 bytes_of(node.spelling()), static_cast<int>(node.spelling().size()), untagged, untagged,
                 style_of(node));
        } else if (node.kind() == Node::Kind::sequence) {
            emit(yaml_sequence_start_event_initialize, nullptr, nullptr, 1, YAML_BLOCK_SEQUENCE_STYLE);
            for (const Node& item : node.items()) value(item);
            emit(yaml_sequence_end_event_initialize);
        } else {
            emit(yaml_mapping_start_event_initialize, nullptr, nullptr, 1, YAML_BLOCK_MAPPING_STYLE);
            for (const auto& [key, item] : node.entries()) {
                value(key);
                value(item);
            }
            emit(yaml_mapping_end_event_initialize);
        }
    }

    yaml_emitter_t emitter_{};
};

}  // namespace

std::string to_yaml(const Node& root) {
    std::string text;
    Emitter(text).document(root);
    return text;
}

}  // namespace hookgate::kubectl
