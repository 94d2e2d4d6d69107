#pragma once

#include "runtime/host/Image.h"

namespace solder::runtime::cpu {

/// The math functions that kernels don't compute inline. Each is named after its C function, as in
/// `solder_map_sinf`, and has the type `void(T *values, int64_t count)`. It replaces `count` values
/// with their results; a function of two operands finds the second ones after the first.
///
/// They use glibc's libmvec where the host has it, and scalar libm otherwise. A value's result
/// doesn't depend on `count` or on its position.
std::span<const host::Import> vectorMathImports();

} // namespace solder::runtime::cpu
