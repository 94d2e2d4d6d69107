#pragma once

#include <solder/dtype.h>

#include <array>
#include <string_view>

namespace solder {

struct DTypeInfo {
  enum class Kind : std::uint8_t { boolean, signedInteger, unsignedInteger, floating };
  std::string_view name;
  int bytes;
  Kind kind;
};

/// Indexed by `DType`.
inline constexpr std::array<DTypeInfo, 13> kDTypes = {{
    {"bool", 1, DTypeInfo::Kind::boolean},
    {"i8", 1, DTypeInfo::Kind::signedInteger},
    {"i16", 2, DTypeInfo::Kind::signedInteger},
    {"i32", 4, DTypeInfo::Kind::signedInteger},
    {"i64", 8, DTypeInfo::Kind::signedInteger},
    {"u8", 1, DTypeInfo::Kind::unsignedInteger},
    {"u16", 2, DTypeInfo::Kind::unsignedInteger},
    {"u32", 4, DTypeInfo::Kind::unsignedInteger},
    {"u64", 8, DTypeInfo::Kind::unsignedInteger},
    {"f16", 2, DTypeInfo::Kind::floating},
    {"bf16", 2, DTypeInfo::Kind::floating},
    {"f32", 4, DTypeInfo::Kind::floating},
    {"f64", 8, DTypeInfo::Kind::floating},
}};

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

} // namespace solder
