#pragma once

#include "passes/support/FusionAnalysis.h"

namespace solder::schedule {

/// Marks a fusion whose traits must not depend on its number of rows.
inline constexpr llvm::StringLiteral kInvariantAttr = "solder.batch_invariant";

/// What the GPU heuristics and the emitters both need to know of a fusion.
class Traits : public FusionAnalysis {
public:
  Traits(expr::FusionOp fusion, const Sizes &sizes);

  bool isElementwise() const { return folds.empty() && columns == 1; }
  /// The pass over the row in which a write or report that varies with the column happens.
  int phaseOf(mlir::Operation *sink) const;
  /// The folds, and the sinks that vary with the column, of one pass.
  llvm::SmallVector<mlir::Operation *> rootsOf(int phase) const;

  /// Whether the address is a fixed distance from the first lane's in each of `count` lanes along
  /// `variable`; and whether those lanes are also one aligned vector.
  bool isRegular(const Access &access, int variable, int count) const;
  bool isVector(const Access &access, int variable, int count) const;
  /// The most lanes along `variable`, up to `vector`, for which every heavy access is regular.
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
  /// The axis that a chunk's `depth` runs along.
  std::optional<Digit> depthAxis() const;
  bool isTransposed(const Access &access, const Digit &axis) const;
  /// A heavy access that is contiguous along `variable`, and strides along the other side.
  const Access *contiguousAlong(int variable) const;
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
  /// Rows are dealt out among this many blocks, for `expr.accumulate`; else 0.
  int slots = 0;
};

} // namespace solder::schedule
