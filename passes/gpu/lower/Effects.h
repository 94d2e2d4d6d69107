#pragma once

#include "dialects/kernel/KernelOps.h"

namespace solder::gpu {

/// The elements from `index + offset` on. With a null `index`, the whole buffer.
struct Span {
  mlir::Value buffer, index;
  int64_t offset = 0, count = 0;
};

Span sourceOf(kernel::CopyOp copy);
Span targetOf(kernel::CopyOp copy);
bool mayOverlap(const Span &a, const Span &b);

/// Whether `op`, or an op inside it, may write `span`; or read or write it. A barrier may, since
/// it lets other threads do so.
bool mayWrite(mlir::Operation *op, const Span &span);
bool mayTouch(mlir::Operation *op, const Span &span);

} // namespace solder::gpu
