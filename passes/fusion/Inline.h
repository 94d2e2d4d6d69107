#pragma once

#include "passes/analysis/FusionAnalysis.h"

namespace solder::fusion {

/// The only op that writes a temporary, or null.
expr::WriteOp writerOf(mlir::Value buffer);

/// Makes `consumer` compute what it reads of the temporaries that `producer` writes. If that fails,
/// it may be left half changed.
///
/// With `asDots` each of the producer's folds must be a product, and becomes an `expr.dot` over
/// steps. Otherwise both must have the same columns, and its folds become the consumer's.
mlir::LogicalResult inlineProducer(expr::FusionOp consumer, expr::FusionOp producer, bool asDots,
                                   const Sizes &sizes);

} // namespace solder::fusion
