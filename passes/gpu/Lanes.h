#pragma once

// Values of any type as the 32-bit words that lanes and blocks pass to each other.

#include "passes/emit/Scalar.h"

namespace solder::gpu {

/// On a `kernel.collect`: the nanoseconds that it may sleep first, since looking too early slows
/// the blocks that it waits for.
inline constexpr llvm::StringLiteral kPauseAttr = "solder.pause";

inline int wordsIn(mlir::Type type) { return type.getIntOrFloatBitWidth() > 32 ? 2 : 1; }
/// The lower first.
llvm::SmallVector<mlir::Value, 2> toWords(const Scalar &x);
Scalar fromWords(Emitter &b, mlir::ValueRange words, mlir::Type type);
/// The same for the members of a tuple, one after another.
llvm::SmallVector<mlir::Value> toWords(Emitter &b, mlir::ValueRange tuple);
llvm::SmallVector<mlir::Value> fromWords(Emitter &b, mlir::ValueRange words, mlir::TypeRange types);

/// The value of the lane whose number is this one's xor `lanes`, and of lane number `lane`.
Scalar shuffle(const Scalar &x, int lanes);
Scalar shuffleFrom(const Scalar &x, mlir::Value lane);

} // namespace solder::gpu
