#pragma once

// Accesses whose lanes aren't neighbours but lie in a fixed pattern. Whole vectors and shuffles
// are several times as fast as a gather or a scatter.

#include "passes/analysis/FusionAnalysis.h"
#include "passes/cpu/Vectors.h"

namespace solder::cpu {

/// A formula's value in each lane of an aligned vector along `variable`: `first` plus a constant.
struct LaneValues {
  Formula first;
  Pattern offsets;
};
std::optional<LaneValues> laneValuesOf(const Formula &formula, int variable, int lanes);

/// Covers a pattern with a few masked vectors.
class Cover {
public:
  /// Nothing if that takes too many, or the processor lacks the instructions.
  static std::optional<Cover> of(const Pattern &pattern, const Isa &isa, int elementBytes,
                                 bool isWrite, bool isMasked);
  size_t size() const { return starts.size(); }
  mlir::Value load(Emitter &b, const Span &span, mlir::Value mask) const;
  void store(Emitter &b, mlir::Value value, const Span &span, mlir::Value mask) const;

private:
  /// The lane that lies at each place of the vector from `start` on; else the number of lanes.
  llvm::SmallVector<int> lanesFrom(int64_t start) const;
  mlir::Value maskFrom(Emitter &b, int64_t start, mlir::Value mask) const;

  Pattern pattern;
  llvm::SmallVector<int64_t> starts;
};

/// The accesses that take turns with `access` in memory, if it moves by `stride` from lane to lane:
/// one for each place in a stride, or null. Empty if they are too few to go together.
llvm::SmallVector<const Access *> turnsOf(const FusionAnalysis &analysis, mlir::Operation *access,
                                          int64_t stride);
/// From a vector for each turn to the consecutive vectors that they fill, and back.
llvm::SmallVector<mlir::Value> interleave(Emitter &b, llvm::SmallVector<mlir::Value> turns);
llvm::SmallVector<mlir::Value> deinterleave(Emitter &b, llvm::SmallVector<mlir::Value> vectors);

} // namespace solder::cpu
