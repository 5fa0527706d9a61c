#include "hookgate/http/head.h"

#include <array>

#include "hookgate/base/text.h"

namespace hookgate::http {
namespace {

struct Known {
    std::string_view name;
    Role role;
    Role role_with_underscores = Role::payload;
    bool is_prefix = false;
};

constexpr std::array known_fields = {
    Known{"host", Role::host},
    Known{"content-length", Role::content_length, Role::forged_framing},
    Known{"transfer-encoding", Role::transfer_encoding, Role::forged_framing},
    Known{"connection", Role::connection},
    Known{"keep-alive", Role::hop_by_hop},
    Known{"proxy-connection", Role::hop_by_hop},
    Known{"proxy-authenticate", Role::hop_by_hop},
    Known{"proxy-authorization", Role::hop_by_hop},
    Known{"te", Role::hop_by_hop},
    Known{"trailer", Role::hop_by_hop},
    Known{"upgrade", Role::hop_by_hop},
    Known{"http2-settings", Role::hop_by_hop},
    Known{"expect", Role::expect},
    Known{"forwarded", Role::forwarding},
    Known{"x-real-ip", Role::forwarding, Role::forged_forwarding},
    Known{"x-forwarded-for", Role::forwarded_for, Role::forged_forwarding},
    Known{"x-request-id", Role::request_id},
    Known{"x-client-identity", Role::client_identity, Role::client_identity},
    Known{"x-forwarded-", Role::forwarding, Role::forged_forwarding, true},
};

/// For each first letter, a bit for each length that some known name has. It dismisses most names at a
/// glance.
constexpr auto known_lengths = [] {
    std::array<uint32_t, 32> lengths{};
    for (const Known& known : known_fields) {
        lengths[known.name[0] % 32] |= (known.is_prefix ? ~0U : 1U) << known.name.size();
    }
    return lengths;
}();

/// Servers that turn names into variables, such as PHP, read any punctuation as a dash.
constexpr bool may_pass_for(char known, char sent) {
    const char c = to_lower(sent);
    return c == known || (known == '-' && (c < 'a' || c > 'z') && (c < '0' || c > '9'));
}

constexpr size_t most_connection_options = 32;

std::unique_ptr<Head>& spare_head() {
    thread_local std::unique_ptr<Head> spare;
    return spare;
}

}  // namespace

Role role_of(std::string_view name) {
    if (name.empty()) return Role::payload;
    const uint32_t lengths = known_lengths[static_cast<unsigned char>(name[0]) % 32];
    if ((lengths >> std::min<size_t>(name.size(), 31) & 1U) == 0) return Role::payload;

    for (const Known& known : known_fields) {
        if (known.is_prefix ? name.size() < known.name.size() : name.size() != known.name.size()) continue;
        const auto [ours, theirs] =
            std::mismatch(known.name.begin(), known.name.end(), name.begin(),
                          [](char lower, char sent) { return lower == to_lower(sent); });
        if (ours == known.name.end() && std::find(theirs, name.end(), '_') == name.end()) return known.role;
        if (std::equal(ours, known.name.end(), theirs, may_pass_for)) return known.role_with_underscores;
    }
    return Role::payload;
}

void Head::add(std::string_view name, std::string_view value) {
    append_to_name(name);
    append_to_value(value);
    end_field();
}

void Head::end_field() {
    const size_t name_size = name_end_ - field_begin_;
    const size_t value_begin = name_end_ + separator.size();
    std::string_view value = text_.view().substr(value_begin);
    while (value.ends_with(' ') || value.ends_with('\t')) value.remove_suffix(1);

    Role role = role_of(text_.view().substr(field_begin_, name_size));
    // No other expectation is defined. Senders that copy curl's way of turning it off send an empty one.
    if (role == Role::expect && !equals_ignoring_case(value, "100-continue")) role = Role::hop_by_hop;
    entries_.push_back({static_cast<uint32_t>(field_begin_), static_cast<uint32_t>(name_size),
                        static_cast<uint32_t>(value.size()), role});
    roles_ |= bit(role);
    text_.cut_to(value_begin + value.size());
    text_.append(line_end);
    field_begin_ = name_end_ = text_.size();
}

bool Head::apply_connection_options() {
    if (!has(Role::connection)) return true;
    size_t options = 0;
    for (size_t listing = 0; listing < size(); ++listing) {
        if (entries_[listing].role != Role::connection) continue;
        for (std::string_view list = (*this)[listing].value; !list.empty();) {
            if (++options > most_connection_options) return false;
            const std::string_view option = trim(take_until(list, ','));
            for (size_t index = 0; index < size(); ++index) {
                // Only plain fields can be named away, or a caller could strip Host or the framing.
                Role& role = entries_[index].role;
                if (role == Role::payload && equals_ignoring_case((*this)[index].name, option))
                    role = Role::hop_by_hop;
            }
        }
    }
    return true;
}

size_t Head::count(Role role) const {
    if (!has(role)) return 0;
    return std::count_if(entries_.begin(), entries_.end(),
                         [&](const Entry& entry) { return entry.role == role; });
}

std::string_view Head::value(Role role) const {
    for (size_t index = 0; has(role) && index < size(); ++index) {
        if (entries_[index].role == role) return (*this)[index].value;
    }
    return {};
}

std::string_view Head::value(std::string_view name) const {
    for (size_t index = 0; index < size(); ++index) {
        if (equals_ignoring_case((*this)[index].name, name)) return (*this)[index].value;
    }
    return {};
}

Head::Borrowed Head::borrow() {
    return Borrowed(spare_head() ? spare_head().release() : new Head);
}

void Head::Recycle::operator()(Head* head) const {
    head->method.clear();
    head->target.clear();
    head->status = 0;
    head->http_1_0 = false;
    head->keep_alive = true;
    head->body = Body::none;
    head->length.reset();
    head->text_.clear();
    head->entries_.clear();
    head->field_begin_ = head->name_end_ = head->roles_ = 0;
    spare_head().reset(head);
}

}  // namespace hookgate::http
