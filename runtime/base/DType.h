#pragma once

// The table of dtypes. Their names in every API and file format, and their conversions on the host,
// follow from it.

#include <solder/dtype.h>

#include <array>
#include <string_view>

namespace solder {

struct DTypeInfo {
  enum class Kind : std::uint8_t { boolean, signedInteger, unsignedInteger, floating };
  /// In traces and C++; in Python; in .safetensors files.
  std::string_view name, longName, safetensorsName;
  int bytes;
  Kind kind;
  /// DLPack's `DLDataTypeCode`.
  std::uint8_t dlpackCode;
  /// Of a float: its stored fraction bits, and the relative error that every result stays within.
  int fractionBits = 0;
  double tolerance = 0;
  /// Without infinities, a float's last exponent holds numbers and one NaN, which overflows become.
  bool hasInfinity = true;

  constexpr int exponentBias() const { return (1 << (8 * bytes - 2 - fractionBits)) - 1; }
};

/// Indexed by `DType`.
inline constexpr auto kDTypes = [] {
  using enum DTypeInfo::Kind;
  // clang-format off
  return std::to_array<DTypeInfo>({
      {"bool", "bool",     "BOOL", 1, boolean,         6},
      {"i8",   "int8",     "I8",   1, signedInteger,   0},
      {"i16",  "int16",    "I16",  2, signedInteger,   0},
      {"i32",  "int32",    "I32",  4, signedInteger,   0},
      {"i64",  "int64",    "I64",  8, signedInteger,   0},
      {"u8",   "uint8",    "U8",   1, unsignedInteger, 1},
      {"u16",  "uint16",   "U16",  2, unsignedInteger, 1},
      {"u32",  "uint32",   "U32",  4, unsignedInteger, 1},
      {"u64",  "uint64",   "U64",  8, unsignedInteger, 1},
      {"f16",  "float16",  "F16",  2, floating,        2, 10, 2e-3},
      {"bf16", "bfloat16", "BF16", 2, floating,        4, 7,  1.6e-2},
      {"f32",  "float32",  "F32",  4, floating,        2, 23, 2e-5},
      {"f64",  "float64",  "F64",  8, floating,        2, 52, 1e-11},
      {"f8e4m3", "float8_e4m3fn", "F8_E4M3", 1, floating, 10, 3, 0.125, false},
      {"f8e5m2", "float8_e5m2",   "F8_E5M2", 1, floating, 12, 2, 0.25},
  });
  // clang-format on
}();

constexpr const DTypeInfo &infoOf(DType type) { return kDTypes[static_cast<std::size_t>(type)]; }
constexpr std::string_view nameOf(DType type) { return infoOf(type).name; }
constexpr int bytesOf(DType type) { return infoOf(type).bytes; }
constexpr bool isFloat(DType type) { return infoOf(type).kind == DTypeInfo::Kind::floating; }
constexpr bool isSignedInteger(DType type) {
  return infoOf(type).kind == DTypeInfo::Kind::signedInteger;
}
constexpr bool isUnsignedInteger(DType type) {
  return infoOf(type).kind == DTypeInfo::Kind::unsignedInteger;
}
constexpr bool isInteger(DType type) { return isSignedInteger(type) || isUnsignedInteger(type); }
/// Whether it is computed in f32, and so in a wider type than it is stored in.
constexpr bool isNarrowFloat(DType type) { return isFloat(type) && bytesOf(type) < 4; }
constexpr bool isByteFloat(DType type) { return isFloat(type) && bytesOf(type) == 1; }

} // namespace solder
