#pragma once

#include <optional>
#include <string>

#include "hookgate/kube/object.h"

/// Telling which other issuer has a Secret or a caBundle. Each gives its name, in words for a message.
namespace hookgate::issuer {

/// The issuer whose annotation is on the object.
std::optional<std::string> claimant_of(const kube::Object& object);

/// The field managers of its certificates, other than hookgate.
std::optional<std::string> other_writers_of(const kube::Object& object);

/// Whether one of those is a program that keeps certificates, and not one that applies manifests.
bool is_written_by_controller(const kube::Object& object);

}  // namespace hookgate::issuer
