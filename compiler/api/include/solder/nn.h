#pragma once

#include <solder/tensor.h>

/// Plain functions of the ops; the compiler knows nothing of them. They have a namespace of their
/// own so that a program's `softmax` never clashes with this one.
namespace solder::nn {

SOLDER_API Tensor relu(Tensor x);
SOLDER_API Tensor silu(Tensor x);
/// The exact form, with `erf`.
SOLDER_API Tensor gelu(Tensor x);
SOLDER_API Tensor softmax(Tensor x, std::int64_t axis = -1);
SOLDER_API Tensor log_softmax(Tensor x, std::int64_t axis = -1);
/// The norms work along the last axis.
SOLDER_API Tensor layer_norm(Tensor x, Tensor weight, Tensor bias, double epsilon = 1e-5);
SOLDER_API Tensor rms_norm(Tensor x, Tensor weight, double epsilon = 1e-6);

} // namespace solder::nn
