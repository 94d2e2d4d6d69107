#pragma once

// Values of any type as the 32-bit words that lanes and blocks pass to each other.

#include "passes/emit/Scalar.h"

namespace solder::gpu {

inline int wordsIn(mlir::Type type) { return type.getIntOrFloatBitWidth() > 32 ? 2 : 1; }
/// The lower first.
llvm::SmallVector<mlir::Value, 2> toWords(const Scalar &x);
Scalar fromWords(Emitter &b, mlir::ValueRange words, mlir::Type type);

/// The value of the lane whose number is this one's xor `lanes`, and of lane number `lane`.
Scalar shuffle(const Scalar &x, int lanes);
Scalar shuffleFrom(const Scalar &x, mlir::Value lane);

} // namespace solder::gpu
