#pragma once

#include "passes/gpu/Words.h"
#include "passes/gpu/map/Schedule.h"
#include "passes/gpu/product/Schedule.h"
#include "passes/gpu/row/Schedule.h"
#include "passes/gpu/scan/Schedule.h"
#include "passes/gpu/tile/Schedule.h"

#include <variant>

namespace solder::gpu {

/// How a fusion is spread over a GPU: one type for each kind of kernel. Each kind has overloads of
/// `legalize`, which adjusts any schedule until the emitter and the device can honour it; of
/// `variationsOf`, which gives those worth timing; and of `emit`, which fills and ends a kernel.
using Schedule = std::variant<MapSchedule, TransposeSchedule, RowSchedule, ScanSchedule,
                              ProductSchedule, TileSchedule>;

/// The heuristics' choice, of the kind of kernel that `forced` asks for, if it does.
Words propose(const Problem &problem, const Words &forced);
/// What `words` mean for a fusion with these traits.
Schedule scheduleFrom(const Words &words, const Traits &traits);
/// The words that `--choose-schedules` left on a fusion.
std::optional<Words> wordsOn(expr::FusionOp fusion);

} // namespace solder::gpu
