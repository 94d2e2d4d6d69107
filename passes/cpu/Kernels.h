#pragma once

#include "passes/cpu/Loops.h"

namespace solder::cpu {

/// How far ahead a stream is prefetched. The hardware stops at the end of each page.
inline constexpr int64_t kPlacesAhead = 1024, kLinesAhead = 2;

/// Emits the kernels that replace one fusion, and the temporaries that pass between them.
class Kernels {
public:
  /// `count` is how many kernels the module has so far.
  Kernels(expr::FusionOp fusion, Sizes &sizes, const Isa &isa, int &count);

  void emit(const Formula &tasks, llvm::function_ref<void(Context &)> body);
  /// Nothing if the fusion's data is likely in the cache.
  std::optional<Evaluator::Lookahead> lookahead(int variable, const Formula &distance) const;

  /// Temporaries that hold one value for each position, or for each position of each part.
  using Arrays = llvm::SmallVector<expr::BufferOp>;
  Arrays allocate(mlir::ValueRange examples, const Formula &elements);
  void store(Context &context, mlir::ValueRange values, const Arrays &arrays,
             const Formula &position) const;
  /// The values have the element types of `examples`.
  Values load(Context &context, mlir::ValueRange examples, const Arrays &arrays,
              const Formula &position) const;

  expr::FusionOp fusion;
  const FusionAnalysis analysis;
  const Schedule schedule;

private:
  Span spanIn(Context &context, expr::BufferOp array, const Formula &position) const;

  Sizes &sizes;
  const Isa &isa;
  int &count;
  mlir::Type laneIndexType;
};

/// For a fusion whose columns have an order.
void emitInOrder(Kernels &kernels);
void emitProducts(Kernels &kernels, const ProductTiles &tiles);

} // namespace solder::cpu
