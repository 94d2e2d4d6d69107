#pragma once

#include <string>
#include <string_view>

namespace solder::runtime::host {

/// What this processor and its operating system support, in the form of `Target::hostFeatures`.
/// `SOLDER_CPU_ISA` (`sse2`, `avx2` or `avx512`) caps the answer. Throws `Error` for another value.
std::string detectFeatures();

/// The first of `features` that this processor lacks, or an empty string.
std::string firstMissingFeature(std::string_view features);

/// Whether the list `features` holds `name`, which is spelled without its "+".
bool hasFeature(std::string_view features, std::string_view name);

} // namespace solder::runtime::host
