#pragma once

// Functions that MLIR's `math` dialect lacks. Each is computed in f64, whatever its operand's type.

#include "compiler/codegen/ScalarBody.h"

namespace solder::codegen {

/// log |Γ(x)|.
Scalar logGamma(const Scalar &x);
Scalar inverseErf(const Scalar &x);

} // namespace solder::codegen
