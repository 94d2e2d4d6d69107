#pragma once

#include <mlir/IR/BuiltinOps.h>
#include <mlir/Pass/Pass.h>

namespace solder {

#define GEN_PASS_DECL
#include "passes/Passes.h.inc"

/// Loads every dialect that the passes read or create, so they needn't list their own.
void loadDialects(mlir::MLIRContext &context);

/// What `solder explain` and the autotuner learn from a fusion, and then from its kernel.
inline constexpr llvm::StringLiteral kScheduleAttr = "solder.schedule";
inline constexpr llvm::StringLiteral kTuningKeyAttr = "solder.key";
inline constexpr llvm::StringLiteral kCandidatesAttr = "solder.candidates";
/// On a kernel that others were merged into, the attributes that each of those had.
inline constexpr llvm::StringLiteral kGuestsAttr = "solder.guests";

/// Marks a CPU fusion whose later passes over a row find it in the cache.
inline constexpr llvm::StringLiteral kRowInCacheAttr = "solder.row_in_cache";

} // namespace solder
