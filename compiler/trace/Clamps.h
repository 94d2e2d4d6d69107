#pragma once

#include "runtime/base/Formula.h"

namespace solder::trace {

/// `max(size, 0)`, in a form that doesn't nest however often sizes are clamped and added.
Formula atLeastZero(const Formula &size);
/// Whether a symbolic size can be shown never to exceed 1.
bool isAtMostOne(const Formula &size);

} // namespace solder::trace
