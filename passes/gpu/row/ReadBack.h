#pragma once

#include "passes/gpu/BodyEmitter.h"

namespace solder::gpu {

/// A later pass over a row that isn't kept has to read its inputs again. Where an earlier pass has
/// written a value that stands for several of them, the thread reads its own write instead.
class ReadBack {
public:
  ReadBack(const Traits &traits, int phase);

  bool empty() const { return sources.empty(); }
  /// What the pass computes, given the values that `load` provides.
  llvm::ArrayRef<mlir::Operation *> ops() const { return cone; }
  /// The frame's points must be ones that this thread wrote, wherever `mask` is true.
  void load(KernelBuilder &kernel, BodyEmitter &body, Frame &frame, mlir::Value mask) const;

private:
  struct Source {
    expr::WriteOp write;
    /// The written value, or the wider one that equals it.
    mlir::Value value;
  };
  llvm::SmallVector<mlir::Operation *> coneGiven(llvm::ArrayRef<Source> given) const;
  int bytesReadBy(llvm::ArrayRef<mlir::Operation *> ops) const;

  const Traits &traits;
  llvm::SmallVector<mlir::Operation *> roots, cone;
  llvm::SmallVector<Source> sources;
};

} // namespace solder::gpu
