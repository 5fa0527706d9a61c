#include "hookgate/base/json_filter.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

namespace hookgate {
namespace {

/// Longer than any key of a Secret, and than any of a shape with each letter escaped.
constexpr size_t longest_json_key = 256;

bool is_json_space(char c) {
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

bool is_in_literal(char c) {
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || c == '-' || c == '+' || c == '.' || c == 'E';
}

const JsonShape* member_of(const JsonShape& shape, std::string_view key) {
    const auto found = std::find_if(shape.members.begin(), shape.members.end(), [&](const JsonShape& member) {
        return member.key == key || member.key == JsonShape::each_member;
    });
    return found == shape.members.end() ? nullptr : &*found;
}

}  // namespace

JsonFilter::JsonFilter(const JsonShape& root, Extract extract)
    : root_(root), extract_(std::move(extract)), shape_(&root), outputs_{{&root, {}}} {}

void JsonFilter::read(std::string_view bytes) {
    std::string_view taken;
    while (!bytes.empty() && fault_ == Fault::none) {
        switch (state_) {
            case State::in_key: read_key(bytes); break;
            case State::in_literal: read_literal(bytes); break;
            case State::in_dropped: read_dropped(bytes); break;
            case State::in_dropped_string:
                if (take_string(bytes, taken)) state_ = State::in_dropped;
                break;
            case State::in_string: {
                const bool has_ended = take_string(bytes, taken);
                if (shape_ != nullptr) keep(taken);
                if (has_ended) end_value(shape_);
                break;
            }
            default:
                if (!is_json_space(bytes.front())) read_punctuation(bytes.front());
                bytes.remove_prefix(1);
        }
    }
}

std::string JsonFilter::finish() {
    const bool is_between_values =
        state_ == State::value || state_ == State::in_literal || state_ == State::after_value;
    if (fault_ == Fault::none && !(containers_.empty() && is_between_values)) fault_ = Fault::malformed;
    if (fault_ != Fault::none) return {};
    state_ = State::value;
    shape_ = &root_;
    return std::exchange(outputs_.front().json, {});
}

// Tokens

void JsonFilter::read_punctuation(char c) {
    const char closer = containers_.empty() ? ' ' : containers_.back().closer;
    const bool may_close =
        state_ == State::first_element || state_ == State::first_key || state_ == State::after_value;
    if (may_close && c == closer) {
        end_container();
    } else if (state_ == State::value) {
        begin_value(c);
    } else if (state_ == State::first_element) {
        begin_member(JsonShape::each_element);
        begin_value(c);
    } else if ((state_ == State::first_key || state_ == State::next_key) && c == '"') {
        key_.assign(1, c);
        state_ = State::in_key;
    } else if (state_ == State::colon && c == ':') {
        begin_member(key_);
    } else if (state_ == State::after_value && c == ',' && closer == ']') {
        begin_member(JsonShape::each_element);
    } else if (state_ == State::after_value && c == ',' && closer == '}') {
        state_ = State::next_key;
    } else {
        fault_ = Fault::malformed;
    }
}

void JsonFilter::read_key(std::string_view& bytes) {
    std::string_view taken;
    const bool has_ended = take_string(bytes, taken);
    key_ += taken.substr(0, longest_json_key - key_.size());
    if (!has_ended) return;
    key_ = key_.size() < longest_json_key ? unquoted(std::move(key_)).value_or("") : "";
    state_ = State::colon;
}

void JsonFilter::read_literal(std::string_view& bytes) {
    const size_t size = std::find_if_not(bytes.begin(), bytes.end(), is_in_literal) - bytes.begin();
    if (shape_ != nullptr) keep(bytes.substr(0, size));
    bytes.remove_prefix(size);
    if (!bytes.empty()) end_value(shape_);
}

void JsonFilter::read_dropped(std::string_view& bytes) {
    while (!bytes.empty() && state_ == State::in_dropped) {
        const char c = bytes.front();
        bytes.remove_prefix(1);
        if (c == '"') state_ = State::in_dropped_string;
        if (c == '{' || c == '[') ++dropped_depth_;
        if ((c == '}' || c == ']') && --dropped_depth_ == 0) end_value(shape_);
    }
}

/// Moves bytes to `taken`, up to and with the closing quote. Returns whether that quote was among them.
bool JsonFilter::take_string(std::string_view& bytes, std::string_view& taken) {
    const char* const end = bytes.data() + bytes.size();
    const char* next = bytes.data();
    bool is_escaped = after_backslash_;
    bool has_ended = false;
    for (; next != end && !has_ended; ++next) {
        has_ended = !is_escaped && *next == '"';
        is_escaped = !is_escaped && *next == '\\';
    }
    after_backslash_ = is_escaped;
    taken = {bytes.data(), next};
    bytes = {next, end};
    return has_ended;
}

// Values

void JsonFilter::begin_member(std::string_view key) {
    Container& parent = containers_.back();
    state_ = State::value;
    shape_ = member_of(*parent.shape, key);
    if (shape_ == nullptr) return;
    if (std::exchange(parent.has_kept_member, true)) keep(",");
    if (shape_->key == JsonShape::each_member && parent.closer == '}') {
        keep(nlohmann::json(key).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + ":");
    } else if (parent.closer == '}') {
        for (const std::string_view part : std::initializer_list<std::string_view>{"\"", key, "\":"})
            keep(part);
    }
    if (shape_->limit == 0 && shape_->tag != 0 && fault_ == Fault::none) extract_(*shape_, {});
    if (shape_->limit > 0 && fault_ == Fault::none) outputs_.push_back({shape_, {}});
}

void JsonFilter::begin_value(char c) {
    std::string_view kept(&c, 1);
    if (c == '"' || is_in_literal(c)) {
        state_ = c == '"' ? State::in_string : State::in_literal;
    } else if (c != '{' && c != '[') {
        if (fault_ == Fault::none) fault_ = Fault::malformed;
    } else if (shape_ == nullptr || shape_->members.empty()) {
        kept = "null";
        dropped_depth_ = 1;
        state_ = State::in_dropped;
    } else {
        containers_.push_back({shape_, c == '{' ? '}' : ']'});
        state_ = c == '{' ? State::first_key : State::first_element;
    }
    if (shape_ != nullptr) keep(kept);
}

void JsonFilter::end_container() {
    const Container container = containers_.back();
    containers_.pop_back();
    keep({&container.closer, 1});
    end_value(container.shape);
}

void JsonFilter::end_value(const JsonShape* shape) {
    state_ = State::after_value;
    if (shape == nullptr || shape == &root_ || shape->limit == 0 || fault_ != Fault::none) return;
    const size_t number = extract_(*shape, std::move(outputs_.back().json));
    outputs_.pop_back();
    keep(std::to_string(number));
}

void JsonFilter::keep(std::string_view text) {
    if (fault_ != Fault::none) return;
    Output& output = outputs_.back();
    if (output.json.size() + text.size() > output.shape->limit) {
        fault_ = Fault::too_large;
    } else {
        output.json += text;
    }
}

std::optional<std::string> unquoted(std::string json) {
    if (json.size() < 2 || json.front() != '"' || json.back() != '"') return std::nullopt;
    // The parser would make two copies, so it is called only for escapes.
    if (!json.contains('\\')) {
        json.pop_back();
        json.erase(0, 1);
        return json;
    }
    nlohmann::json parsed = nlohmann::json::parse(json, nullptr, false);
    if (!parsed.is_string()) return std::nullopt;
    return std::move(parsed.get_ref<std::string&>());
}

}  // namespace hookgate
