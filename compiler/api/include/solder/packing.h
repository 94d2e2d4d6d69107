#pragma once

// How a compiled function's parameters and results are taken apart, and put together again.

#include <solder/error.h>
#include <solder/tensor.h>

#include <map>
#include <string_view>
#include <tuple>
#include <utility>

namespace solder::detail {

template <typename T, template <typename...> class Template> inline constexpr bool kIsA = false;
template <template <typename...> class Template, typename... Arguments>
inline constexpr bool kIsA<Template<Arguments...>, Template> = true;

template <typename T, typename = void> inline constexpr bool kIsTuple = false;
template <typename T>
inline constexpr bool kIsTuple<T, std::void_t<decltype(std::tuple_size<T>::value)>> = true;

// C++17 can't list a struct's members. But it can count the values that initialize one, and then
// bind as many names.

struct AnyMember {
  template <typename T> operator T() const;
};
template <typename T, std::size_t... I>
auto initializes(std::index_sequence<I...>)
    -> decltype(T{(void(I), AnyMember())...}, std::true_type());
template <typename T> std::false_type initializes(...);

inline constexpr std::size_t kMostMembers = 16;

template <typename T, std::size_t Count = kMostMembers + 1> constexpr std::size_t memberCount() {
  if constexpr (Count == 0 || decltype(initializes<T>(std::make_index_sequence<Count>()))::value)
    return Count;
  else
    return memberCount<T, Count - 1>();
}

/// A tuple of references to the members of a struct.
template <typename T> auto membersOf([[maybe_unused]] T &value) {
  constexpr std::size_t kCount = memberCount<T>();
  static_assert(kCount <= kMostMembers, "compile: a struct may have 16 members; nest larger ones");
#define SOLDER_MEMBERS(count, ...)                                                                 \
  if constexpr (kCount == (count)) {                                                               \
    auto &[__VA_ARGS__] = value;                                                                   \
    return std::tie(__VA_ARGS__);                                                                  \
  }
  SOLDER_MEMBERS(1, a)
  SOLDER_MEMBERS(2, a, b)
  SOLDER_MEMBERS(3, a, b, c)
  SOLDER_MEMBERS(4, a, b, c, d)
  SOLDER_MEMBERS(5, a, b, c, d, e)
  SOLDER_MEMBERS(6, a, b, c, d, e, f)
  SOLDER_MEMBERS(7, a, b, c, d, e, f, g)
  SOLDER_MEMBERS(8, a, b, c, d, e, f, g, h)
  SOLDER_MEMBERS(9, a, b, c, d, e, f, g, h, i)
  SOLDER_MEMBERS(10, a, b, c, d, e, f, g, h, i, j)
  SOLDER_MEMBERS(11, a, b, c, d, e, f, g, h, i, j, k)
  SOLDER_MEMBERS(12, a, b, c, d, e, f, g, h, i, j, k, l)
  SOLDER_MEMBERS(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  SOLDER_MEMBERS(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  SOLDER_MEMBERS(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  SOLDER_MEMBERS(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
#undef SOLDER_MEMBERS
  if constexpr (kCount == 0)
    return std::tuple<>();
}

/// Calls `visit` for each part of a tuple, a pair, an array or a struct.
template <typename T, typename Visit> void forEachPart(T &value, Visit visit) {
  static_assert(kIsTuple<T> || std::is_aggregate_v<T>,
                "compile: parameters and results must be tensors, numbers or strings; or vectors, "
                "maps, optionals, arrays, tuples or plain structs of those");
  const auto visitAll = [&](auto &...parts) { (visit(parts), ...); };
  if constexpr (kIsTuple<T>)
    std::apply(visitAll, value);
  else
    std::apply(visitAll, membersOf(value));
}

template <typename T> void pack(T value, Packed &packed) {
  if constexpr (std::is_same_v<T, Tensor>) {
    packed.tensors.push_back(std::move(value));
  } else if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
    static_assert(sizeof value <= 8, "compile: a number may have 64 bits");
    packed.fixed.append(reinterpret_cast<const char *>(&value), sizeof value);
  } else if constexpr (kIsA<T, std::optional>) {
    detail::pack(value.has_value(), packed);
    if (value)
      detail::pack(std::move(*value), packed);
  } else if constexpr (kIsA<T, std::vector> || kIsA<T, std::basic_string>) {
    detail::pack(value.size(), packed);
    for (auto &&item : value)
      detail::pack<typename T::value_type>(std::move(item), packed);
  } else if constexpr (kIsA<T, std::map>) {
    detail::pack(value.size(), packed);
    for (auto &[key, item] : value)
      detail::pack(std::pair(key, std::move(item)), packed);
  } else {
    forEachPart(value, [&](auto &part) { detail::pack(std::move(part), packed); });
  }
}

/// Takes out of a `Packed` what `pack` put in.
class Unpacker {
public:
  explicit Unpacker(Packed packed) : packed(std::move(packed)) {}

  template <typename T> T take() {
    T value{};
    if constexpr (std::is_same_v<T, Tensor>) {
      // `finish` says how many were missing.
      if (tensorsTaken++ < packed.tensors.size())
        value = std::move(packed.tensors[tensorsTaken - 1]);
    } else if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
      if (packed.fixed.size() - bytesTaken < sizeof value)
        throw Error(
            "the compiled function takes more than tensors; list its arguments by `inputs`");
      std::memcpy(&value, &packed.fixed[bytesTaken], sizeof value);
      bytesTaken += sizeof value;
    } else if constexpr (kIsA<T, std::optional>) {
      if (take<bool>())
        value = take<typename T::value_type>();
    } else if constexpr (kIsA<T, std::vector> || kIsA<T, std::basic_string>) {
      for (auto left = take<std::size_t>(); left > 0; --left)
        value.push_back(take<typename T::value_type>());
    } else if constexpr (kIsA<T, std::map>) {
      for (auto left = take<std::size_t>(); left > 0; --left)
        value.insert(take<std::pair<typename T::key_type, typename T::mapped_type>>());
    } else {
      forEachPart(value, [&](auto &part) { part = take<std::decay_t<decltype(part)>>(); });
    }
    return value;
  }

  /// Throws unless exactly the tensors that there were have been taken.
  void finish() const {
    if (tensorsTaken != packed.tensors.size())
      throw Error("the compiled function takes " + std::to_string(tensorsTaken) + " inputs, not " +
                  std::to_string(packed.tensors.size()));
  }

private:
  Packed packed;
  std::size_t tensorsTaken = 0, bytesTaken = 0;
};

} // namespace solder::detail
