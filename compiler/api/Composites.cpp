#include <solder/error.h>
#include <solder/nn.h>
#include <solder/ops.h>

#include <numbers>

namespace solder::nn {

// Each takes its parameter's handle, so that a temporary argument dies with the call. `assign`
// would otherwise take it for a pending tensor that the user still holds, and copy what it reads.

Tensor relu(Tensor x) { return maximum(std::move(x), 0); }

Tensor silu(Tensor x) {
  Tensor gate = sigmoid(x);
  return std::move(x) * gate;
}

Tensor gelu(Tensor x) {
  Tensor share = 0.5 * (1 + erf(x * (1 / std::numbers::sqrt2)));
  return std::move(x) * share;
}

Tensor softmax(Tensor x, int64_t axis) {
  Tensor top = max(x, axis, /*keepdims=*/true);
  Tensor e = exp(std::move(x) - top);
  return e / sum(e, axis, /*keepdims=*/true);
}

Tensor log_softmax(Tensor x, int64_t axis) {
  Tensor top = max(x, axis, /*keepdims=*/true);
  Tensor shifted = std::move(x) - top;
  return shifted - log(sum(exp(shifted), axis, /*keepdims=*/true));
}

Tensor layer_norm(Tensor x, Tensor weight, Tensor bias, double epsilon) {
  Tensor average = mean(x, -1, /*keepdims=*/true);
  Tensor centred = std::move(x) - average;
  Tensor scale = rsqrt(mean(square(centred), -1, /*keepdims=*/true) + epsilon);
  return centred * scale * std::move(weight) + std::move(bias);
}

Tensor rms_norm(Tensor x, Tensor weight, double epsilon) {
  Tensor scale = rsqrt(mean(square(x), -1, /*keepdims=*/true) + epsilon);
  return std::move(x) * scale * std::move(weight);
}

Tensor linear(Tensor x, Tensor weight, std::optional<Tensor> bias) {
  if (weight.rank() != 2)
    throw Error("linear: the weight must have the shape [out, in], but its rank is " +
                std::to_string(weight.rank()));
  Tensor product = matmul(std::move(x), matrix_transpose(std::move(weight)));
  return bias ? std::move(product) + std::move(*bias) : product;
}

} // namespace solder::nn
