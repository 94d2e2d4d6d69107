#pragma once

#include "passes/fusion/Window.h"

namespace solder::fusion {

/// For each of a window's needs, whether its kernel should compute it if it needs it. It reads the
/// others from memory. The choice takes the least time for this kernel and the earlier ones.
std::vector<bool> chooseComputed(const Window &window, const Agenda &agenda, const Counter &count,
                                 const TimeModel &time);

} // namespace solder::fusion
