#pragma once

#include "compiler/report/Explanation.h"

namespace solder::report {

/// All of an explanation as a JSON object. docs/tools.md lists its keys.
std::string jsonText(const Explanation &explanation);

} // namespace solder::report
