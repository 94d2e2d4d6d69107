#pragma once

#include "passes/analysis/FusionAnalysis.h"

namespace solder::fusion {

bool isMap(expr::FusionOp fusion);
/// The only op that writes a temporary, or null.
expr::WriteOp writerOf(mlir::Value buffer);

/// Makes `consumer` compute what it reads of the temporaries that `producer` writes. If that fails,
/// it may be left half changed.
///
/// With `asDots` each of the producer's folds must be a product, and becomes an `expr.dot` over
/// steps. Otherwise it must be a map, or have the consumer's columns, whose folds its own become.
mlir::LogicalResult inlineProducer(expr::FusionOp consumer, expr::FusionOp producer, bool asDots,
                                   const Sizes &sizes);

/// The first fusion that `fusion` reads from, and that `isWanted` picks.
expr::FusionOp findProducer(expr::FusionOp fusion,
                            llvm::function_ref<bool(expr::FusionOp)> isWanted);
void mergeEqualOps(expr::FusionOp fusion);

/// Replaces `last` and the `producers`, which are in order, with a copy of `last` into which
/// `merge` has put their work. Changes nothing if that gives false, or if anything else needs them.
bool absorb(expr::FusionOp last, llvm::ArrayRef<expr::FusionOp> producers, const Sizes &sizes,
            llvm::function_ref<bool(expr::FusionOp)> merge);

} // namespace solder::fusion
