#pragma once

// Moving lanes within vectors, and between vectors and memory.

#include "passes/cpu/Isa.h"
#include "passes/emit/Scalar.h"

namespace solder::cpu {

/// A vector of `element`s; with one lane, a scalar.
mlir::Type typeOf(mlir::Type element, int lanes);
int lanesOf(mlir::Value value);
/// A scalar in every lane. A vector is left as it is.
Scalar spread(Emitter &b, mlir::Value value, int lanes);
/// 0, 1, 2, ...
Scalar laneNumbers(Emitter &b, mlir::Type element, int lanes);
/// Lane `i` of the result is lane `pick(i)` of `x` followed by `y`; for -1, anything.
mlir::Value shuffle(Emitter &b, mlir::Value x, mlir::Value y, int lanes,
                    llvm::function_ref<int(int)> pick);
/// `lanes` lanes from `first` on, with zeros past the end. One lane is a scalar.
mlir::Value sliceOf(Emitter &b, mlir::Value value, int first, int lanes);
/// Joins a power of two of equal vectors.
mlir::Value concatenate(Emitter &b, llvm::ArrayRef<mlir::Value> pieces);
/// The same floats, but LLVM doesn't merge what computed them with what uses them.
mlir::Value fenced(Emitter &b, mlir::Value floats);
mlir::Value sumOfLanes(Emitter &b, mlir::Value value);
mlir::Value anyLane(Emitter &b, mlir::Value condition);
/// `value` in the first lane where `condition` holds. There must be one.
mlir::Value firstLane(Emitter &b, mlir::Value condition, mlir::Value value);

/// The lanes that count.
struct Mask {
  mlir::Value bits; ///< Null for all lanes.
  int prefix = 0;   ///< If not 0, they are known to be just the first so many.
};

/// For each lane, how far it lies from where the first would; nothing for one that is left out.
using Pattern = llvm::SmallVector<std::optional<int64_t>>;
/// Up to this stride, whole vectors and a shuffle beat a gather.
inline constexpr int kMaxShuffledStride = 8;

/// Where the lanes of a vector lie in memory.
struct Span {
  mlir::Value pointer;
  mlir::Type element;
  int lanes = 1;
  /// Lane `i` is at element `offsets[i]` from the pointer; without offsets, at `i * stride`.
  int64_t stride = 1;
  mlir::Value offsets;
  /// With offsets, what else may be known. The lanes lie in `pattern` from `start`; or they lie
  /// `stride` apart from there if `isStraight` is true, and otherwise in two runs that end at
  /// `last`.
  mlir::Value start, isStraight, last;
  Pattern pattern;
};

/// Loads and stores that touch no element outside their mask.
struct Memory {
  Emitter &b;
  const Isa &isa;
  /// Nothing in the kernel writes what is loaded, so a load may leave its loop.
  bool isReadOnly = false;

  /// Lanes outside `mask` are zero.
  mlir::Value load(Span span, const Mask &mask = {}) const;
  /// Zeros, unless the scalar `condition` is true or null.
  mlir::Value loadIf(mlir::Value condition, const Span &span, const Mask &mask) const;
  void store(mlir::Value value, Span span, const Mask &mask = {}) const;
  /// Stores a whole contiguous vector, past the caches if it is aligned and `isWanted` is true or
  /// null. `finishStreams` must follow.
  void stream(mlir::Value value, const Span &span, mlir::Value isWanted) const;
  void finishStreams() const;
  /// How many elements further on `stream` would find the span aligned.
  mlir::Value elementsToAlignment(const Span &span) const;
  /// Starts fetching `bytes` bytes into the second-level cache. Any address will do.
  void prefetch(mlir::Value pointer, int64_t bytes) const;
};

} // namespace solder::cpu
