#pragma once

#include "passes/gpu/Schedule.h"

namespace solder {

/// Whether a scheduled fusion keeps each row in one block's registers, or in the CPU's cache. There
/// a second pass costs less than a combiner that rescales.
inline bool keepsRowAtHand(expr::FusionOp fusion) {
  if (fusion.getRowInCache())
    return true;
  std::optional<gpu::Words> words = gpu::wordsOn(fusion);
  auto schedule = words ? words->as<gpu::RowSchedule>() : gpu::RowSchedule();
  return schedule.keep == gpu::RowSchedule::Keep::registers && schedule.parts == 1;
}

} // namespace solder
