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

/// `x`, [..., in], times the transpose of `weight`, [out, in].
SOLDER_API Tensor linear(Tensor x, Tensor weight, std::optional<Tensor> bias = std::nullopt);
/// softmax(scale q kᵀ) v, for tensors of shape [..., heads, length, size]. `k` and `v` may have
/// fewer heads than `q`, each shared by a group of neighbouring ones.
///
/// `mask` broadcasts to [..., heads, queries, keys]. It is true where a key counts, or holds floats
/// to add. With `causal`, query i sees keys 0 to i. A query that sees no key gives 0. The default
/// `scale` is 1 / sqrt(size).
SOLDER_API Tensor attention(Tensor q, Tensor k, Tensor v, std::optional<Tensor> mask = std::nullopt,
                            bool causal = false, std::optional<double> scale = std::nullopt);

/// Windows along the last `size.size()` axes. The other lists are as long, or empty for the
/// default.
struct Window {
  std::vector<std::int64_t> size;
  /// The default is `size` for pooling, and 1 for a convolution.
  std::vector<std::int64_t> step = {};
  /// At both ends.
  std::vector<std::int64_t> padding = {};
  std::vector<std::int64_t> dilation = {};
};

/// Padding is never the maximum, and isn't counted in a mean.
SOLDER_API Tensor max_pool(Tensor x, const Window &window);
SOLDER_API Tensor avg_pool(Tensor x, const Window &window);
/// Correlates each channel of `x`, [..., channels, sizes...], with its own kernel in `weight`,
/// [channels, kernel sizes...]. The padding is zeros.
SOLDER_API Tensor depthwise_conv(Tensor x, Tensor weight,
                                 const std::vector<std::int64_t> &step = {},
                                 const std::vector<std::int64_t> &padding = {},
                                 const std::vector<std::int64_t> &dilation = {});
/// The rest give the last axes these `sizes`. The pools' windows are PyTorch's.
SOLDER_API Tensor adaptive_max_pool(Tensor x, const std::vector<std::int64_t> &sizes);
SOLDER_API Tensor adaptive_avg_pool(Tensor x, const std::vector<std::int64_t> &sizes);
/// `mode` is "nearest" or "linear". Elements are cells, and the outer edges stay where they are.
SOLDER_API Tensor resize(Tensor x, const std::vector<std::int64_t> &sizes,
                         const std::string &mode = "linear");

} // namespace solder::nn
