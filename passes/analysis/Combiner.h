#pragma once

#include "dialects/expr/ExprOps.h"
#include "passes/emit/Scalar.h"

namespace solder {

/// A kind of reduction: a tuple state with an identity and a merge. It emits scalar code, or
/// lane-wise vector code if its values are vectors.
///
/// A block of elements becomes a state in one of two ways. `summarize` takes them all at once, as a
/// GPU thread has them in registers. `take` and `revisit` take them one by one, as a CPU loop does.
class Combiner {
public:
  using State = llvm::SmallVector<mlir::Value, 4>;

  /// Some elements of the reduced axis, which count only if `mask` is true or null.
  struct Chunk {
    mlir::Value mask;
    llvm::SmallVector<mlir::Value, 8> values;
    /// Each value's place along the axis, in rising order, if `needsPositions`.
    llvm::SmallVector<mlir::Value, 8> positions;
    /// One for each value, if `needsWeights`.
    llvm::SmallVector<mlir::Value, 8> weights;
  };
  /// The same for a single element.
  struct Element {
    Scalar value, position, weight;
  };
  using Chunks = llvm::ArrayRef<Chunk>;

  static const Combiner &of(expr::Reduction kind);
  virtual ~Combiner() = default;

  virtual bool needsPositions() const { return false; }
  virtual bool needsWeights() const { return false; }
  virtual llvm::SmallVector<mlir::Type> stateTypes(mlir::Type value, mlir::Type position) const = 0;
  /// Whether the state is just the result, so that a partial result counts as an element.
  bool isPlain() const { return stateTypes({}, {}).size() == 1; }
  /// Of what `finish` gives.
  virtual llvm::SmallVector<mlir::Type> resultTypes(mlir::Type value) const { return {value}; }
  /// Whether this member of the state gathers rounding errors. Such a member may be given to
  /// `merge` and `finish` in a wider type.
  virtual bool accumulates(size_t /*member*/) const { return false; }
  /// Whether it is made of sums alone, so that no element is picked out from the others.
  virtual bool onlyAdds() const { return false; }
  /// Whether a row may be padded with the first member of its identity, since that element changes
  /// no state.
  virtual bool hasNeutralElement() const { return false; }

  virtual State identity(Emitter &b, mlir::Type value, mlir::Type position) const = 0;
  /// Swapping `x` and `y` gives the same bits, so both sides of an exchange agree.
  virtual State merge(Emitter &b, mlir::ValueRange x, mlir::ValueRange y) const = 0;
  /// The fold's results.
  virtual State finish(Emitter & /*b*/, mlir::ValueRange state) const { return state; }

  /// The state of these elements alone. Chunks come in rising order. Rescaling is done once for
  /// all of them, so larger batches are cheaper.
  virtual State summarize(Emitter &b, Chunks chunks) const = 0;

  /// Adds the next element to a block's state, which starts as the identity.
  virtual State take(mlir::ValueRange state, const Element &next) const = 0;
  /// Some kinds need their block's max or mean before they can take in its values. Then `centre`
  /// gives that, after every `take`, and each element goes through `revisit`.
  virtual bool revisits() const { return false; }
  virtual mlir::Value centre(Emitter & /*b*/, mlir::ValueRange /*state*/) const { return {}; }
  virtual State revisit(mlir::ValueRange state, const Element & /*next*/,
                        const Scalar & /*centre*/) const {
    return state;
  }
};

} // namespace solder
