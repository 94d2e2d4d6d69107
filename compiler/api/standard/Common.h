#pragma once

// What the array API standard's functions share.

#include "compiler/api/Axis.h"
#include "compiler/api/Handle.h"

#include <solder/array_api.h>

namespace solder::detail {

/// Nothing for a tensor that will take the device of those that it meets.
inline std::optional<Device> placeOf(const Tensor &x) {
  runtime::Device *device = Access::scalar(x) ? nullptr : handleOf(x).device();
  return device ? std::optional(Access::wrap(*device)) : std::nullopt;
}

inline Tensor flattened(Tensor x) {
  const Size count = x.size();
  return reshape(std::move(x), {count});
}

/// Leaves a tensor of that dtype alone, since `astype` would round a narrow float.
inline Tensor converted(Tensor x, DType dtype) {
  return x.dtype() == dtype && !x.is_weak() ? std::move(x) : astype(std::move(x), dtype);
}

/// Puts the caller's name before the message of an op that refuses.
template <typename Body> auto onBehalfOf(std::string_view caller, const Body &body) {
  try {
    return body();
  } catch (const Error &error) {
    throw Error(std::string(caller) + ": " + error.what());
  }
}

/// `nonzero`, under another name in errors.
std::vector<Tensor> positionsOf(std::string_view caller, Tensor x);

} // namespace solder::detail
