#pragma once

// Single elements in host memory.

#include "compiler/api/Access.h"

namespace solder::detail {

trace::Scalar loadElement(const void *element, DType dtype);
/// Converts as `astype` does.
void storeElement(void *element, DType dtype, const trace::Scalar &value);

/// Throws, naming `caller`, if a number that is to be stored as `dtype` lies outside its range.
void checkFits(std::string_view caller, DType dtype, const trace::Scalar &value);

inline trace::Scalar numberOf(const Scalar &scalar) {
  return loadElement(Access::view(scalar).data, Access::view(scalar).dtype);
}

} // namespace solder::detail
