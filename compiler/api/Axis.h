#pragma once

#include <solder/error.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace solder::detail {

/// Counts a negative axis from the end.
inline int checkedAxis(std::string_view caller, int64_t axis, int rank) {
  if (axis < -rank || axis >= rank)
    throw Error(std::string(caller) + ": axis " + std::to_string(axis) +
                " is out of range for a tensor of rank " + std::to_string(rank));
  return int(axis < 0 ? axis + rank : axis);
}

} // namespace solder::detail
