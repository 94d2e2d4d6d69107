#pragma once

#include <span>
#include <string>

namespace solder::runtime::cpu {

/// Tells Linux's `perf` what to call some generated code. A failure only leaves it without a name.
void nameForPerf(std::span<const char> code, std::string label);

} // namespace solder::runtime::cpu
