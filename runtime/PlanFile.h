#pragma once

#include "runtime/Plan.h"

namespace solder::runtime {

/// The bytes of a plan file. The plans share one signature, and may differ in target, arrangement
/// and guards; a run takes the first that suits it.
std::string writePlans(std::span<const Plan> plans);

/// Whether the bytes start as a plan file's do.
bool isPlanFile(std::string_view bytes);

/// Reads a plan file of this or any earlier version, and checks that its parts agree with each
/// other. Throws `Error` for anything else. The code inside is not examined.
std::vector<Plan> readPlans(std::string_view bytes);

/// `payload` behind the 20-byte header of a plan file. It gets a fuzzer past the checksum.
std::string sealPlans(std::string_view payload);

} // namespace solder::runtime
