#pragma once

#include "passes/emit/Accesses.h"
#include "passes/gpu/Traits.h"

namespace solder::gpu {

/// Points that one thread computes together, every row with every column, and the values computed
/// for them so far.
struct Frame {
  expr::Formulas rows = {0}, columns = {0};
  /// False where the points don't exist; null if they always do.
  mlir::Value mask;
  /// Holds the values that don't vary among its children.
  Frame *parent = nullptr;
  /// Where an access really goes at point (row, column) of this frame, if to shared memory.
  std::function<std::optional<std::pair<mlir::Value, Formula>>(mlir::Operation *, size_t, size_t)>
      redirect;
  std::unordered_map<void *, llvm::SmallVector<mlir::Value, 8>> values;
  /// Inside a dot product, the step that goes with each column.
  expr::Formulas steps;
  /// All the lanes of the warp come here together, so they may swap their work.
  bool hasWholeWarp = false;
};

/// Emits a fusion's scalar ops for frames of points. Every schedule is built on this.
class BodyEmitter {
public:
  /// With `streams`, data that is read once makes way in the caches. That protects partials, but
  /// otherwise costs 2% of the bandwidth.
  BodyEmitter(KernelBuilder &kernel, const Traits &traits, bool streams = false)
      : kernel(kernel), traits(traits), streams(streams) {}

  /// Computes those of `ops`, which are in order, that the frame lacks.
  void evaluate(llvm::ArrayRef<mlir::Operation *> ops, Frame &frame);
  /// The same for the reads among `ops` that `wanted` picks, so that their loads are issued early.
  void preload(llvm::ArrayRef<mlir::Operation *> ops, Frame &frame,
               llvm::function_ref<bool(const Access &)> wanted);
  /// Emits the writes, updates and reports among `sinks`, where `mask` and the frame's own are
  /// true.
  void sink(llvm::ArrayRef<mlir::Operation *> sinks, Frame &frame, mlir::Value mask);
  mlir::Value valueAt(mlir::Value value, const Frame &frame, size_t row, size_t column) const;
  Accesses::Memory memoryOf(mlir::Value buffer);
  /// Starts what the frame would read so many rows and columns further on its way to the L2 cache.
  void prefetch(const Frame &frame, int64_t rows, int64_t columns);

  /// The shared memory that each binned update adds to.
  llvm::DenseMap<mlir::Operation *, mlir::Value> bins;

private:
  /// Calls `visit` for each point of the frame at which `op` differs.
  void forEachPoint(mlir::Operation *op, const Frame &frame,
                    llvm::function_ref<void(size_t, size_t)> visit) const;
  static const llvm::SmallVector<mlir::Value, 8> *find(mlir::Value value, const Frame &frame);
  expr::Formulas formulasAt(mlir::Operation *op, const Frame &frame, size_t row, size_t column);
  void request(expr::ReadOp read, Frame &frame, Accesses &loads);
  void update(llvm::ArrayRef<mlir::Operation *> sinks, const Frame &frame, mlir::Value mask);
  mlir::Value compute(mlir::Operation *op, const Frame &frame, size_t row, size_t column);

  KernelBuilder &kernel;
  const Traits &traits;
  bool streams;
};

/// `first`, `first + 1`, ...
expr::Formulas consecutive(const Formula &first, int count);

} // namespace solder::gpu
