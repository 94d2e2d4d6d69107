#pragma once

#include <solder/tensor.h>

/// Random numbers, as plain functions of `random_bits`. A key is an integer tensor with one
/// element, or a number. A draw depends on its key and its row-major position alone, so give each
/// its own key.
namespace solder::random {

/// `count` new keys, as u64, which are independent of each other and of the draws from `key`.
SOLDER_API Tensor split(Tensor key, const Size &count = 2);

/// From [0, 1), in even steps. Without a dtype, these two give the default float.
SOLDER_API Tensor uniform(Tensor key, const Shape &shape,
                          std::optional<DType> dtype = std::nullopt);
/// With mean 0 and variance 1.
SOLDER_API Tensor normal(Tensor key, const Shape &shape, std::optional<DType> dtype = std::nullopt);
/// True with probability `p`, which broadcasts to `shape`.
SOLDER_API Tensor bernoulli(Tensor key, const Shape &shape, Tensor p = 0.5);
/// From [low, high).
SOLDER_API Tensor integers(Tensor key, const Shape &shape, std::int64_t low, std::int64_t high,
                           DType dtype = DType::i64);

} // namespace solder::random
