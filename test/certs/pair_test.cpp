#include <openssl/objects.h>
#include <openssl/provider.h>

#include <random>

#include "hookgate/certs/choice.h"
#include "pki.h"
#include "support/catch.h"

namespace hookgate::test {
namespace {

std::string replaced(std::string text, const std::string& from, const std::string& to) {
    for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
        text.replace(at, from.size(), to);
    }
    return text;
}

void require_serves(const Result<certs::SharedPair>& pair, const Chain& chain) {
    REQUIRE(outcome(pair) == "ok");
    const auto verdict = validate(**pair, {{"localhost"}, {bundle_of(chain.root.pem())}}, today());
    REQUIRE(outcome(verdict.identity) == "ok");
    CHECK((*verdict.identity)->summary.fingerprint == chain.leaf.fingerprint());
    CHECK((*verdict.identity)->chain.size() == 1);
}

TEST_CASE("PEM is read however it was saved") {
    const Chain chain;
    const std::vector<std::pair<std::string, std::string>> edits = {
        {"\n", "\r\n"},
        {"\n", "\r"},
        {"\n", " "},
        {"\n", "\n\n"},
        {"\n", " \t\n    "},
        {"-----\n-----", "----------"},
        {"-----BEGIN", "\xEF\xBB\xBF-----BEGIN"},
        {"-----BEGIN", "Bag Attributes\n    localKeyID: 01\nsubject=CN = x\n-----BEGIN"},
        {"END CERTIFICATE-----\n", "END CERTIFICATE-----\n---\n"},
        {" CERTIFICATE-", " TRUSTED CERTIFICATE-"},
        {" PRIVATE KEY-", " RSA PRIVATE KEY-"},
    };
    for (const auto& [from, to] : edits) {
        CAPTURE(from, to);
        require_serves(pair_of(replaced(chain.pem(), from, to), replaced(chain.leaf.key_file(), from, to)),
                       chain);
    }
    require_serves(pair_of("0 is the leaf\n" + chain.pem(), chain.leaf.key_file()), chain);
    require_serves(pair_of("0\xC2\xBA\n" + chain.pem(), chain.leaf.key_file()), chain);
}

TEST_CASE("a combined file may be in any order, and hold the CA's key too") {
    const Chain chain;
    std::vector<std::string> parts = {chain.leaf.pem(), chain.middle.pem(), chain.leaf.key_file(),
                                      chain.root.pem() + chain.root.key_file()};
    std::sort(parts.begin(), parts.end());
    do {
        const std::string file = parts[0] + parts[1] + parts[2] + parts[3];
        require_serves(pair_of(file, file), chain);
    } while (std::next_permutation(parts.begin(), parts.end()));
}

TEST_CASE("each kind of key is read in each encoding") {
    Chain chain;
    for (const std::string kind : {"RSA1024", "P-256", "P-384", "ED25519"}) {
        chain.leaf = make_leaf(&chain.middle, {.key = make_key(kind)});
        for (const std::string structure : {"PrivateKeyInfo", "type-specific"}) {
            if (kind == "ED25519" && structure == "type-specific") continue;
            CAPTURE(kind, structure);
            const auto key = [&](const char* format, const char* passphrase) {
                return chain.leaf.key_file(format, structure.c_str(), passphrase);
            };
            require_serves(pair_of(chain.pem(), key("PEM", "")), chain);
            require_serves(pair_of(chain.leaf.der() + chain.middle.der(), key("DER", "")), chain);
            require_serves(pair_of(chain.pem(), key("PEM", "secret"), "secret"), chain);
        }
    }
}

TEST_CASE("a locked key needs its passphrase, however that file was saved") {
    const Chain chain;
    const std::string archive = chain.leaf.pkcs12(chain.middle, "se cret");
    const std::vector<std::pair<std::string, std::string>> files = {
        {chain.pem(), chain.leaf.key_file("PEM", "PrivateKeyInfo", "se cret")},
        {chain.pem(), chain.leaf.key_file("DER", "PrivateKeyInfo", "se cret")},
        {chain.pem(), chain.leaf.key_file("PEM", "type-specific", "se cret")},
        {archive, archive},
    };
    for (const auto& [cert, key] : files) {
        for (const char* const saved : {"se cret", "se cret\n", "\xEF\xBB\xBFse cret\r\n"}) {
            require_serves(pair_of(cert, key, saved), chain);
        }
        CHECK(outcome(pair_of(cert, key)) == "passphrase_needed");
        CHECK(outcome(pair_of(cert, key, "other")) == "passphrase_wrong");
        CHECK(pair_of(cert, key, "se cret \n").problem().why.contains("white space"));
        CHECK(pair_of(cert, key, "\n").problem().why.contains("is empty"));
    }
    const std::string unlocked = chain.leaf.pkcs12(chain.middle, "");
    require_serves(pair_of(unlocked, unlocked), chain);
}

TEST_CASE("PKCS#12 from old Windows loads the legacy ciphers") {
    const Chain chain;
    OSSL_PROVIDER* const legacy = OSSL_PROVIDER_try_load(nullptr, "legacy", 1);
    REQUIRE(legacy != nullptr);
    const std::string archive = chain.leaf.pkcs12(chain.middle, "secret", NID_pbe_WithSHA1And40BitRC2_CBC);
    OSSL_PROVIDER_unload(legacy);
    require_serves(pair_of(archive, archive, "secret"), chain);
}

TEST_CASE("a wrong file is named, with its cause") {
    const Chain chain;
    const std::string key = chain.leaf.key_file();
    std::string flipped = chain.leaf.key_file("DER", "type-specific");
    flipped[20] ^= 1;
    struct Case {
        std::string cert, key, code, where, why;
    };
    for (const Case& wrong : std::vector<Case>{
             {"", key, "file_empty", "tls.crt", "empty"},
             {chain.pem(), "\n", "file_empty", "tls.key", "empty"},
             {chain.pem(), Issued{{}, make_key()}.key_file(), "key_mismatch", "tls.key", "does not match"},
             {chain.pem(), flipped, "key_damaged", "tls.key", "damaged"},
             {key, chain.pem(), "no_certificate", "tls.crt", "holds a key and no certificate"},
             {chain.leaf.key_file("DER"), key, "no_certificate", "tls.crt", "holds a key and no certificate"},
             {chain.pem(), chain.pem(), "no_key", "tls.crt", "no private key"},
             {chain.leaf.request_pem(), key, "signing_request", "tls.crt",
              "a signing request, not a certificate"},
             {"LS0tLS1CRUdJTiBDRVJU", key, "unknown_format", "tls.crt", "not PEM, DER or PKCS#12"},
             {replaced(chain.pem(), "\nMII", "\n!II"), key, "file_damaged", "tls.crt", "CERTIFICATE"},
             {chain.pem().substr(100), key, "file_incomplete", "tls.crt", "incomplete"},
         }) {
        const auto pair = pair_of(wrong.cert, wrong.key);
        REQUIRE(outcome(pair) == wrong.code);
        CHECK(pair.problem().where == wrong.where);
        CHECK(pair.problem().why.contains(wrong.why));
        CHECK_FALSE(pair.problem().fix.empty());
    }
}

TEST_CASE("a file cut at any offset is incomplete") {
    const Chain chain;
    const std::string key = chain.leaf.key_file();
    const certs::SharedPair served = *pair_of(chain.pem(), key);
    const auto refusal = [&](const Result<certs::SharedPair>& cut) {
        return cut ? certs::choose(cut, served, {}, today(), true).refused.value_or(Problem{"ok"}).code
                   : outcome(cut);
    };

    for (const auto& [first, second] :
         {std::pair(chain.leaf.pem(), chain.middle.pem()), std::pair(chain.leaf.der(), chain.middle.der())}) {
        const size_t final_newline = first.starts_with('-') ? 1 : 0;
        for (size_t size = 1; size < first.size() + second.size() - final_newline; ++size) {
            CAPTURE(size);
            const bool between = size == first.size() || size == first.size() - final_newline;
            REQUIRE(refusal(pair_of((first + second).substr(0, size), key)) ==
                    (between ? "chain_incomplete" : "file_incomplete"));
        }
    }
    for (const std::string& whole :
         {key.substr(0, key.size() - 1), chain.leaf.key_file("DER"), chain.leaf.pkcs12(chain.middle, "")}) {
        for (size_t size = 1; size < whole.size(); ++size) {
            const std::string cut = whole.substr(0, size);
            CAPTURE(size);
            REQUIRE(outcome(pair_of(cut, cut)) == "file_incomplete");
        }
    }
}

TEST_CASE("a damaged certificate is never approved") {
    const Chain chain;
    const std::string key = chain.leaf.key_file("DER");
    const certs::Demands demands{{"localhost"}, {bundle_of(chain.middle.pem())}};
    std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): a failure must repeat.
    for (int round = 0; round < 200; ++round) {
        std::string file = chain.leaf.der();
        const size_t at = 4 + random() % (file.size() - 4);
        file[at] = static_cast<char>(file[at] ^ (1 << random() % 8));
        CAPTURE(round, at);
        const auto pair = pair_of(file, key);
        if (!pair) continue;
        // OpenSSL passes over some damage to the outer encoding, and then sends the right one.
        const auto identity = validate(**pair, demands, today()).identity;
        CHECK((!identity || (*identity)->summary.fingerprint == chain.leaf.fingerprint()));
    }
}

}  // namespace
}  // namespace hookgate::test
