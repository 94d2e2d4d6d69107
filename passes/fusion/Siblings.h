#pragma once

#include "passes/fusion/Groups.h"

namespace solder::fusion {

/// Merges groups that read the same tensor in the same order, so that they share one pass over it.
void mergeSiblings(Grouping &grouping, const Sizes &sizes, const Settings &settings);

} // namespace solder::fusion
