#include "hookgate/certs/blocks.h"

#include <openssl/asn1.h>
#include <openssl/err.h>
#include <openssl/evp.h>

#include <array>
#include <format>

#include "hookgate/base/text.h"
#include "hookgate/certs/x509.h"

namespace hookgate::certs {
namespace {

constexpr std::string_view begin_marker = "-----BEGIN ";
constexpr std::string_view end_marker = "-----END ";
constexpr std::string_view dashes = "-----";
constexpr size_t none = std::string_view::npos;

/// A format that is not served, and is known by its first bytes.
struct ForeignFormat {
    std::string_view start;
    std::string_view name;
    std::string_view command;  ///< Empty if the file holds nothing that TLS can use.
};

constexpr std::string_view from_utf_16 = "iconv -f UTF-16 -t UTF-8 {} > converted.pem";
constexpr std::array foreign_formats = std::to_array<ForeignFormat>({
    {"\xFE\xED\xFE\xED", "a Java keystore (JKS)",
     "keytool -importkeystore -srckeystore {} -srcstoretype JKS -destkeystore converted.p12 -deststoretype "
     "PKCS12"},
    {"\xCE\xCE\xCE\xCE", "a Java keystore (JCEKS)",
     "keytool -importkeystore -srckeystore {} -srcstoretype JCEKS -destkeystore converted.p12 -deststoretype "
     "PKCS12"},
    {"PuTTY-User-Key-File-", "a PuTTY key", "puttygen {} -O private-openssh -o converted.key"},
    {"\x1E\xF1\xB5\xB0", "a Microsoft PVK key",
     "openssl rsa -provider legacy -provider default -inform PVK -in {} -out converted.key"},
    {"\xFF\xFE", "UTF-16 text", from_utf_16},
    {"\xFE\xFF", "UTF-16 text", from_utf_16},
    {"LS0tLS1CRUdJTi", "PEM that is still in base64, as in a Secret's YAML", "base64 -di {} > converted.pem"},
    {"MII", "base64 with no BEGIN and END lines", "base64 -di {} > converted.der"},
    {"PK\x03\x04", "a ZIP archive", "unzip {} -d converted"},
    {"\x1F\x8B", "compressed with gzip", "gzip -dc {} > converted"},
    {"-----BEGIN PGP ", "OpenPGP data", ""},
    {"ssh-", "an SSH public key", ""},
    {"ecdsa-sha2-", "an SSH public key", ""},
});

std::optional<Problem> foreign_format(std::string_view bytes, const std::string& source) {
    for (const ForeignFormat& format : foreign_formats) {
        if (!bytes.starts_with(format.start)) continue;
        Problem problem = unknown_format(source);
        problem.why.append(": it is ").append(format.name);
        if (!format.command.empty()) problem.fix = conversion(format.command, source);
        return problem;
    }
    return std::nullopt;
}

Problem escaped_line_ends(const std::string& source) {
    return {"file_damaged", source, "its line ends are written as \\n, as in JSON",
            conversion(R"(sed 's/\\r//g; s/\\n/\n/g' {} > converted.pem)", source)};
}

Problem incomplete(const std::string& source) {
    return {"file_incomplete", source, "the file is incomplete",
            "let its writer finish, or copy the whole file again"};
}

/// Takes what stands between a block's markers.
std::optional<Block> read_block(std::string_view label, std::string_view body) {
    Block block{.label = std::string(label)};
    std::string base64;
    while (!body.empty()) {
        const std::string_view line = trim(take_until(body, '\n'));
        if (line.find(':') == none) {
            base64 += line;
        } else {
            block.headers.append(line).append("\n");
        }
    }
    auto der = from_base64(base64);
    if (!der) return std::nullopt;
    block.der = std::move(*der);
    return block;
}

/// Whether the text after the last block is the start of another.
bool announces_block(std::string_view tail) {
    const std::string_view last_line = tail.substr(tail.find_last_of("\r\n") + 1);
    // `openssl pkcs12` writes this before each block.
    constexpr std::string_view preamble = "Bag Attributes";
    const auto begins = [](std::string_view text, std::string_view whole) {
        return !text.empty() && whole.starts_with(text.substr(0, whole.size()));
    };
    return begins(trim(last_line), begin_marker) || begins(trim(tail), preamble);
}

/// A block that is commented out is meant to be gone.
std::string without_comments(std::string_view text) {
    std::string kept;
    while (!text.empty()) {
        const std::string_view line =
            text.substr(0, std::min(text.find_first_of("\r\n"), text.size() - 1) + 1);
        if (!trim(without_byte_order_mark(line)).starts_with('#')) kept += line;
        text.remove_prefix(line.size());
    }
    return kept;
}

Result<std::vector<Block>> split_pem(std::string_view text, const std::string& source) {
    std::vector<Block> blocks;
    for (;;) {
        const size_t begin = text.find(begin_marker);
        if (text.substr(0, begin).find(end_marker) != none) return incomplete(source);
        if (begin == none) break;
        text.remove_prefix(begin + begin_marker.size());

        const std::string_view label = text.substr(0, text.find(dashes));
        const std::string closing = std::format("{}{}{}", end_marker, label, dashes);
        const size_t body = label.size() + dashes.size();
        const size_t end = text.find(dashes, body);
        if (end == none || !text.substr(end).starts_with(closing)) return incomplete(source);

        auto block = read_block(label, text.substr(body, end - body));
        if (!block) {
            const std::string_view start = text.substr(body);
            const bool is_escaped = start.starts_with("\\n") || start.starts_with("\\r\\n");
            return is_escaped ? escaped_line_ends(source) : damaged(source, label);
        }
        blocks.push_back(std::move(*block));
        text.remove_prefix(end + closing.size());
    }
    if (announces_block(text)) return incomplete(source);
    if (blocks.empty()) return unknown_format(source);
    return blocks;
}

/// Every binary form is a SEQUENCE that is long, or else starts with a version number or an algorithm.
bool is_binary(std::string_view bytes) {
    constexpr char sequence = V_ASN1_SEQUENCE | V_ASN1_CONSTRUCTED;
    const auto may_be = [&](size_t at, char tag) { return at >= bytes.size() || bytes[at] == tag; };
    return bytes.starts_with(sequence) &&
           (may_be(2, V_ASN1_INTEGER) || static_cast<uint8_t>(bytes[1]) >= 0x80 ||
            (may_be(2, sequence) && may_be(4, V_ASN1_OBJECT)));
}

Result<std::vector<Block>> split_binary(std::string_view bytes, const std::string& source) {
    constexpr int malformed = 0x80;
    constexpr int no_stated_length = 0x01;
    std::vector<Block> blocks;
    while (!trim(bytes).empty()) {
        if (!is_binary(bytes)) return unknown_format(source);
        const auto* const start = reinterpret_cast<const uint8_t*>(bytes.data());
        const uint8_t* content = start;
        long length = 0;
        int tag = 0;
        int tag_class = 0;
        const int form = ASN1_get_object(&content, &length, &tag, &tag_class, std::ssize(bytes));
        ERR_clear_error();
        if ((form & malformed) != 0) return incomplete(source);
        const size_t size = (form & no_stated_length) != 0 ? bytes.size() : content - start + length;
        blocks.push_back({.der = std::string(bytes.substr(0, size))});
        bytes.remove_prefix(size);
    }
    return blocks;
}

}  // namespace

Result<std::vector<Block>> split_blocks(std::string_view bytes, const std::string& source) {
    if (is_binary(bytes) && bytes.find(begin_marker) == none) return split_binary(bytes, source);
    const std::string text = without_comments(bytes);
    if (!trim(text).empty()) {
        auto blocks = split_pem(text, source);
        // Only now, since any text may stand before a PEM block.
        if (auto foreign = blocks ? std::nullopt : foreign_format(bytes, source)) return *foreign;
        return blocks;
    }
    return Problem{"file_empty", source, text == bytes ? "the file is empty" : "the file holds only comments",
                   "wait for it to be filled, or check whatever should write it"};
}

std::vector<Block> blocks_as_go_reads(std::string_view text) {
    std::vector<Block> blocks;
    std::string base64;
    bool in_certificate = false;
    while (!text.empty()) {
        std::string_view line = take_until(text, '\n');
        if (line.ends_with('\r')) line.remove_suffix(1);
        line = line.substr(0, line.find_last_not_of(" \t") + 1);
        if (in_certificate && line == "-----END CERTIFICATE-----") {
            if (auto der = from_base64(base64)) blocks.push_back({.label = "CERTIFICATE", .der = *der});
        }
        // OpenSSL would take a dash for the end of the data.
        if (line.find('-') != none) {
            in_certificate = line == "-----BEGIN CERTIFICATE-----";
            base64.clear();
        } else if (in_certificate) {
            base64 += line;
        }
    }
    return blocks;
}

std::optional<std::string> from_base64(std::string_view text) {
    std::string bytes(text.size(), '\0');
    auto* const out = reinterpret_cast<uint8_t*>(bytes.data());
    const Own<EVP_ENCODE_CTX, EVP_ENCODE_CTX_free> decoder(EVP_ENCODE_CTX_new());
    EVP_DecodeInit(decoder.get());
    int size = 0;
    int rest = 0;
    if (EVP_DecodeUpdate(decoder.get(), out, &size, reinterpret_cast<const uint8_t*>(text.data()),
                         static_cast<int>(text.size())) < 0 ||
        EVP_DecodeFinal(decoder.get(), out + size, &rest) < 0) {
        return std::nullopt;
    }
    bytes.resize(size + rest);
    return bytes;
}

std::string to_base64(std::string_view bytes) {
    std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
    text.resize(EVP_EncodeBlock(reinterpret_cast<uint8_t*>(text.data()),
                                reinterpret_cast<const uint8_t*>(bytes.data()),
                                static_cast<int>(bytes.size())));
    return text;
}

std::string_view without_byte_order_mark(std::string_view text) {
    constexpr std::string_view mark = "\xEF\xBB\xBF";
    return text.substr(text.starts_with(mark) ? mark.size() : 0);
}

std::string conversion(std::string_view command, const std::string& path) {
    std::string word = path;
    if (path.find_first_of(" \t'\"\\$`&|;<>()[]{}*?!#~") != none) {
        word = "'";
        for (const char c : path) word += c == '\'' ? R"('\'')" : std::string(1, c);
        word += "'";
    }
    return "convert it: " + std::vformat(command, std::make_format_args(word));
}

Problem unknown_format(const std::string& source) {
    return {
        "unknown_format", source, "the file is not PEM, DER or PKCS#12",
        "check that the path names the right file, and that it is not encoded or wrapped in another format"};
}

Problem damaged(const std::string& source, std::string_view label) {
    return {"file_damaged", source, std::format("a {} block is damaged", label.substr(0, 40)),
            "copy the file again from its source, unchanged"};
}

}  // namespace hookgate::certs
