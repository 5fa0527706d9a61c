#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "hookgate/base/buffer.h"

namespace hookgate::http {

/// What a field means to a proxy.
enum class Role : uint8_t {
    payload,  ///< Nothing: it passes through.
    host,
    content_length,
    transfer_encoding,
    connection,
    hop_by_hop,
    expect,             ///< Expect: 100-continue
    forwarded_for,      ///< X-Forwarded-For
    forwarding,         ///< Forwarded, X-Real-IP and the rest of X-Forwarded-*
    request_id,         ///< X-Request-Id, which passes through.
    client_identity,    ///< Only hookgate may set it.
    forged_forwarding,  ///< An underscore spelling, which CGI-like servers cannot tell from the real one.
    forged_framing,     ///< The same, of Content-Length or Transfer-Encoding.
};

Role role_of(std::string_view name);

/// How the end of a body is known.
enum class Body : uint8_t { none, sized, unsized };

/// The start line and fields of a request or reply, in any version of HTTP. Views into it last until it
/// changes.
class Head {
public:
    struct Field {
        std::string_view name;
        std::string_view value;
        Role role;

        /// As HTTP/1 writes it, which is also how a head keeps it.
        std::string_view line() const { return {name.data(), value.data() + value.size() + line_end.size()}; }
    };

    std::string method;
    std::string target;  ///< A request's target, or a reply's reason phrase.
    int status = 0;
    bool http_1_0 = false;
    bool keep_alive = true;
    Body body = Body::none;
    /// From Content-Length, which a reply to HEAD has with no body.
    std::optional<uint64_t> length;

    void add(std::string_view name, std::string_view value);

    /// Adds a field from fragments: at least one of the name's, then the value's, then end_field().
    void append_to_name(std::string_view fragment) {
        text_.cut_to(name_end_);
        text_.append(fragment, separator);
        name_end_ += fragment.size();
    }
    void append_to_value(std::string_view fragment) { text_.append(fragment); }
    void end_field();

    /// Marks the fields that Connection names as hop-by-hop. False if it names absurdly many.
    bool apply_connection_options();

    size_t size() const { return entries_.size(); }
    size_t byte_size() const { return target.size() + text_.size(); }
    Field operator[](size_t index) const {
        const Entry& entry = entries_[index];
        const char* const name = text_.view().data() + entry.at;
        const char* const value = name + entry.name_size + separator.size();
        return {{name, entry.name_size}, {value, entry.value_size}, entry.role};
    }

    template <class Visit>
    void for_each(const Visit& visit) const {
        for (size_t index = 0; index < size(); ++index) visit((*this)[index]);
    }

    bool has(Role role) const { return (roles_ & bit(role)) != 0; }
    size_t count(Role role) const;
    /// The first value, or an empty one.
    std::string_view value(Role role) const;
    std::string_view value(std::string_view name) const;

    struct Recycle {
        void operator()(Head* head) const;
    };
    /// An empty head whose storage goes back to the thread when it is dropped.
    using Borrowed = std::unique_ptr<Head, Recycle>;
    static Borrowed borrow();

private:
    struct Entry {
        uint32_t at;
        uint32_t name_size;
        uint32_t value_size;
        Role role;
    };

    static constexpr std::string_view separator = ": ";
    static constexpr std::string_view line_end = "\r\n";

    static constexpr unsigned bit(Role role) { return 1U << std::to_underlying(role); }

    Buffer text_;
    std::vector<Entry> entries_;
    size_t field_begin_ = 0;
    size_t name_end_ = 0;
    unsigned roles_ = 0;
};

}  // namespace hookgate::http
