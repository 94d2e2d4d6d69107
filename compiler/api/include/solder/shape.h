#pragma once

#include <solder/dtype.h>
#include <solder/export.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iosfwd>
#include <memory>
#include <optional>
#include <type_traits>
#include <vector>

namespace solder {
namespace detail {
struct Access;
struct SymbolicSize;
template <typename T>
using IfInteger = std::enable_if_t<std::is_integral_v<T> && !std::is_same_v<T, bool>, int>;
template <typename T> using IfNumber = std::enable_if_t<std::is_arithmetic_v<T>, int>;
} // namespace detail

/// The dtype of a C++ number type.
template <typename T> constexpr DType dtype_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "no dtype matches this type");
  if (std::is_same_v<T, bool>)
    return DType::boolean;
  if (std::is_floating_point_v<T>)
    return sizeof(T) == 4 ? DType::f32 : DType::f64;
  int narrowest = static_cast<int>(std::is_signed_v<T> ? DType::i8 : DType::u8);
  return static_cast<DType>(narrowest + (sizeof(T) == 8 ? 3 : static_cast<int>(sizeof(T) / 2)));
}
SOLDER_API std::size_t size_of(DType dtype);
SOLDER_API std::ostream &operator<<(std::ostream &out, DType dtype);

/// A number on the host: a bool, an i64, a u64, an f32 or an f64.
class Scalar {
public:
  template <typename T, detail::IfNumber<T> = 0> Scalar(T value) {
    if constexpr (std::is_same_v<T, bool> || std::is_same_v<T, float>)
      set(value);
    else if constexpr (std::is_floating_point_v<T>)
      set(static_cast<double>(value));
    else if constexpr (std::is_unsigned_v<T> && sizeof(T) == 8)
      set(value);
    else
      set(static_cast<std::int64_t>(value));
  }

private:
  friend struct detail::Access;
  template <typename T> void set(T value) {
    dtype = dtype_of<T>();
    std::memcpy(&bits, &value, sizeof value);
  }
  std::uint64_t bits = 0;
  DType dtype = DType::i64;
};

/// The length of an axis. It acts as an integer. Inside a compiled function it may stand for a size
/// that varies: arithmetic and shapes keep it so, but once it is turned into a plain number the
/// function is traced again for each value.
class SOLDER_API Size {
  template <typename T>
  static constexpr bool isOperand = std::is_integral_v<T> || std::is_same_v<T, Size>;
  template <typename A, typename B>
  using Result = std::enable_if_t<isOperand<A> && isOperand<B>, Size>;

public:
  template <typename T, detail::IfInteger<T> = 0>
  Size(T value) : value(static_cast<std::int64_t>(value)) {}
  operator std::int64_t() const { return symbolic ? pin() : value; }

  template <typename A, typename B> friend Result<A, B> operator+(const A &a, const B &b) {
    return combine(a, '+', b);
  }
  template <typename A, typename B> friend Result<A, B> operator-(const A &a, const B &b) {
    return combine(a, '-', b);
  }
  template <typename A, typename B> friend Result<A, B> operator*(const A &a, const B &b) {
    return combine(a, '*', b);
  }
  /// Rounds down. The divisor must be positive.
  template <typename A, typename B> friend Result<A, B> operator/(const A &a, const B &b) {
    return combine(a, '/', b);
  }

private:
  friend struct detail::Access;
  static Size combine(const Size &a, char operation, const Size &b);
  std::int64_t pin() const;
  std::int64_t value;
  std::shared_ptr<const detail::SymbolicSize> symbolic;
};

/// A list of sizes, such as `{rows, 4096}`.
class Shape : public std::vector<Size> {
public:
  Shape() = default;
  Shape(std::initializer_list<Size> sizes) : std::vector<Size>(sizes) {}
  template <typename T>
  Shape(const std::vector<T> &sizes) : std::vector<Size>(sizes.begin(), sizes.end()) {}
};

/// How far to roll: one distance, or one for each axis.
struct Shifts {
  template <typename T, std::enable_if_t<std::is_convertible_v<T, Size>, int> = 0>
  Shifts(T distance) : distances{Size(distance)} {}
  Shifts(std::initializer_list<Size> each) : distances(each) {}
  Shifts(Shape each) : distances(std::move(each)) {}
  Shape distances;
};

SOLDER_API std::ostream &operator<<(std::ostream &out, const Size &size);
SOLDER_API std::ostream &operator<<(std::ostream &out, const Shape &shape);

/// One axis, a list of them, or by default all. Negative axes count from the end.
class Axes {
public:
  Axes() = default;
  Axes(std::nullopt_t /*all*/) {}
  template <typename T, detail::IfInteger<T> = 0> Axes(T axis) : list(1, axis), isAll(false) {}
  Axes(std::initializer_list<std::int64_t> axes) : list(axes), isAll(false) {}
  template <typename T, detail::IfInteger<T> = 0>
  Axes(const std::vector<T> &axes) : list(axes.begin(), axes.end()), isAll(false) {}

private:
  friend struct detail::Access;
  std::vector<std::int64_t> list;
  bool isAll = true;
};

/// What `tensordot` sums along: a count of the first tensor's last axes and the second's first, or
/// a list for each tensor, as in `{{0, 2}, {1, 0}}`.
class AxisPairs {
public:
  template <typename T, detail::IfInteger<T> = 0>
  AxisPairs(T count) : count(static_cast<std::int64_t>(count)) {}
  AxisPairs(std::vector<std::int64_t> first, std::vector<std::int64_t> second)
      : first(std::move(first)), second(std::move(second)) {}

private:
  friend struct detail::Access;
  std::int64_t count = 0;
  std::optional<std::vector<std::int64_t>> first;
  std::vector<std::int64_t> second;
};

} // namespace solder

// A size acts as an integer, but <cmath> takes only built-in ones, and no conversion can single out
// one of its float overloads. Including it would make a plain `sqrt(size)` ambiguous too.
namespace std {
inline double sqrt(const solder::Size &size) { return __builtin_sqrt(double(size)); }
inline double log(const solder::Size &size) { return __builtin_log(double(size)); }
inline double log2(const solder::Size &size) { return __builtin_log2(double(size)); }
} // namespace std
