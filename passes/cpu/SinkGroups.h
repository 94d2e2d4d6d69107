#pragma once

#include "passes/cpu/Schedule.h"

namespace solder::cpu {

using Sinks = llvm::SmallVector<mlir::Operation *>;

/// The row sinks, in groups that each go over a tile before the next does. The caches hold only a
/// few streams at once, so the many outputs of a map are taken a few at a time, where that computes
/// nothing twice.
llvm::SmallVector<Sinks> groupSinks(const Schedule &schedule, const FusionAnalysis &analysis);

} // namespace solder::cpu
