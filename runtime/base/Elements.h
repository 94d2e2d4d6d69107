#pragma once

// Single elements in host memory. A long double holds every value of every dtype exactly.

#include "runtime/base/DType.h"

namespace solder {

long double readElement(const void *element, DType dtype);
/// A float is rounded to the nearest, halves to even. An integer is truncated and saturates, with
/// NaN as 0.
void writeElement(void *element, DType dtype, long double value);
/// What `writeElement` leaves of `value`.
long double storedAs(DType dtype, long double value);

} // namespace solder
