#pragma once

#include "passes/analysis/FusionAnalysis.h"

namespace solder::gpu {

inline constexpr int64_t kLongestBucket = 1 << 20;
/// A bound on a row's length that holds for every call of the plan, unless it is above that.
inline int64_t lengthBucket(const Formula &columns, Sizes &sizes) {
  return sizes.bucket(columns, 32, kLongestBucket);
}

/// What the GPU heuristics and the emitters both need to know of a fusion.
class Traits : public FusionAnalysis {
public:
  Traits(expr::FusionOp fusion, const Sizes &sizes);

  bool isElementwise() const { return folds.empty() && columns == 1; }
  /// The pass over the row in which a write or report that varies with the column happens.
  int phaseOf(mlir::Operation *sink) const;
  /// The folds, the sorts, and the sinks that vary with the column, of one pass.
  llvm::SmallVector<mlir::Operation *> rootsOf(int phase) const;

  /// Whether the address is a fixed distance from the first lane's in each of `count` lanes along
  /// `variable`; and whether those lanes are also one aligned vector.
  bool isRegular(const Access &access, int variable, int count) const;
  bool isVector(const Access &access, int variable, int count) const;
  /// Whether a read's lanes are two contiguous runs, as in a roll.
  bool wrapsAround(const Access &access, int variable, int count) const;
  /// The most lanes along `variable`, up to `vector`, for which every heavy access is regular or
  /// wraps around.
  int regularLanes(int variable) const;
  /// Whether the access walks whole rows, one after another.
  bool isDense(const Access &access) const;
  /// An elementwise fusion's outer axis along which some heavy access is contiguous, if there is
  /// one.
  std::optional<Digit> transposedAxis() const;
  /// An axis that is best unrolled whole into each chunk: the transposed one, or else one that
  /// counts the equal pieces of a concatenation, since then no lane computes a piece in vain.
  std::optional<Digit> shortAxis() const;
  /// An elementwise fusion's outer axis along which it reads neighbours, so that a chunk that spans
  /// some of it loads them once.
  std::optional<Digit> stencilAxis() const;
  /// The nearest outer axis along which some reads stand still, if those are most of the bytes that
  /// a point moves. A chunk that spans some of it loads them once.
  std::optional<Digit> broadcastAxis() const;
  /// The outer axis along which atomic updates of slices follow each other, and so may have the
  /// same position.
  std::optional<Digit> scatterAxis() const;
  /// The axis that a chunk's layers lie along.
  std::optional<Digit> layerAxis() const;
  bool isTransposed(const Access &access, const Digit &axis) const;
  /// A heavy access that is contiguous along `variable`, and strides along the other side.
  const Access *contiguousAlong(int variable) const;
  /// An outer axis of the rows, if one operand varies with it and not with the innermost axis, and
  /// another the other way round, as in a matrix product or in all pairwise distances.
  std::optional<Digit> pairedAxis() const;
  /// How many neighbouring rows, up to `most`, read the same data through the guide.
  int rowsSharingGuide(int most) const;
  /// The rows whose elements take turns in the guide's memory, as in [n, 3]; else 0.
  int interleavedRows() const;

  Formula rows, columns;
  /// The passes over each row.
  int phases = 1;
  /// The largest access that varies along the row, or in an elementwise fusion the largest write.
  const Access *guide = nullptr;
  /// The access that a row's chunks are aligned to. Narrow stores cost more than narrow loads, so
  /// it is a heavy write along the row if there is one, else the guide.
  const Access *anchor = nullptr;
  /// How many elements of the widest heavy access fill 16 bytes.
  int vector = 1;
  /// The heavy reads that more than one pass needs.
  llvm::SmallVector<const Access *> kept;
  /// For each point: the bytes of all heavy reads and of the kept ones, and the instructions.
  int readBytes = 0, keptBytes = 0, cost = 0;
  /// The bytes of one row's fold states.
  int stateBytes = 0;
  /// The fusion's walkers, each of which is a block; else 0.
  int walkers = 0;
};

} // namespace solder::gpu
