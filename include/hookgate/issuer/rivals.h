#pragma once

#include <optional>
#include <string>

#include "hookgate/base/units.h"
#include "hookgate/kube/object.h"

/// Telling which other issuer has a Secret or a caBundle. Each gives its name, in words for a message.
namespace hookgate::issuer {

/// The issuer whose annotation is on the object.
std::optional<std::string> claimant_of(const kube::Object& object);

/// The field managers of its certificates, other than hookgate.
std::optional<std::string> other_writers_of(const kube::Object& object);

/// Tells another issuer from a manifest. Either may put its own CA in the place of ours, but only an issuer
/// does it again each time that ours comes back.
class RivalDetector {
public:
    /// `is_displaced` says that a bundle has another CA and none of ours. `patches` counts our writes, since
    /// a watch may skip the state in between.
    void observe(bool is_displaced, unsigned patches, Instant now);
    bool has_found_rival() const;

private:
    bool is_displaced_ = false;
    unsigned patches_ = 0;
    unsigned displacements_ = 0;  ///< In a row, each soon after the last.
    Instant last_displaced_;
};

}  // namespace hookgate::issuer
