#pragma once

#include <cstdint>

namespace solder {

/// The type of a tensor's elements. Stored plans hold these numbers, so they never change.
enum class DType : std::uint8_t {
  boolean,
  i8,
  i16,
  i32,
  i64,
  u8,
  u16,
  u32,
  u64,
  f16,
  bf16,
  f32,
  f64,
  /// PyTorch's `float8_e4m3fn`, which has no infinities, and `float8_e5m2`.
  f8e4m3,
  f8e5m2
};

} // namespace solder
