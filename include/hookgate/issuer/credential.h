#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hookgate/base/units.h"
#include "hookgate/certs/bundle.h"

/// Making certificates. Each has a new ECDSA P-256 key, which takes about a millisecond.
namespace hookgate::issuer {

/// A certificate in PEM, what the issuer needs to know of it, and its key if that is at hand.
struct Credential {
    std::string certificate;
    std::string key;
    Date not_before;
    Date not_after;
    std::vector<std::string> names;
    std::string subject;

    bool is_valid(Date now) const { return not_before <= now && now < not_after; }
    /// Whether it is not valid, or two thirds of its life have passed.
    bool is_due(Date now) const { return !is_valid(now) || now >= not_after - (not_after - not_before) / 3; }
    /// Whether it is a CA that make_authority() made for this owner.
    bool belongs_to(std::string_view owner) const;

    bool operator==(const Credential&) const = default;
};
using Anchors = std::vector<Credential>;

/// Nothing if the certificate cannot be read, or if there is a key and it is not the certificate's.
std::optional<Credential> read_credential(const std::string& certificate, const std::string& key = {});
Anchors anchors_in(const certs::Bundle& bundle);
std::string pem_of(const Anchors& anchors);
bool contains(const Anchors& anchors, const Credential& authority);

/// `owner` is the Secret or folder that keeps it.
Credential make_authority(std::string_view owner, Date now, std::chrono::seconds lifetime);
/// It ends with its authority, if that is sooner.
Credential make_leaf(const Credential& authority, const std::vector<std::string>& names, Date now,
                     std::chrono::seconds lifetime);

}  // namespace hookgate::issuer
