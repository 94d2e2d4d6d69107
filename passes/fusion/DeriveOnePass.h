#pragma once

#include "passes/analysis/Sizes.h"

namespace solder::fusion {

/// Lets sums of exponentials run with the max so far. False if there are none.
bool deriveOnePass(expr::FusionOp fusion, const Sizes &sizes);

} // namespace solder::fusion
