// What `help` says of each function, below its signatures. An op's text is in its row of the
// tables.

#include "compiler/python/bindings/Bindings.h"

namespace solder::python {
namespace {

constexpr std::pair<std::string_view, const char *> kDocstrings[] = {
#define SOLDER_ELEMENTWISE(name, summary, ...) {#name, summary},
#include <solder/elementwise.def>
#define SOLDER_OP(name, summary, ...) {#name, summary},
#include <solder/ops.def>

    {"positive", "+x, which is x."},
    {"signbit", "Whether the sign bit is set, as it is for -0.0."},
    {"logaddexp", "log(exp(x) + exp(y)), without overflow."},
    {"hypot", "sqrt(x * x + y * y), without overflow."},
    {"real", "The real part, which is x, since every dtype is real."},
    {"conj", "The conjugate, which is x, since every dtype is real."},
    {"imag", "The imaginary part, which is 0, since every dtype is real."},
    {"nextafter", "The float next to x in the direction of y."},

    {"zeros", "A tensor of zeros, by default floats."},
    {"ones", "A tensor of ones, by default floats."},
    {"empty", "The same as `zeros`, since a tensor can't be filled later."},
    {"full_like", "One value everywhere, with the shape, dtype and device of x."},
    {"zeros_like", "Zeros, with the shape, dtype and device of x."},
    {"ones_like", "Ones, with the shape, dtype and device of x."},
    {"empty_like", "The same as `zeros_like`, since a tensor can't be filled later."},
    {"linspace", "`num` evenly spaced numbers from `start` to `stop`."},
    {"eye", "A matrix with ones on the diagonal that lies k above the main one."},
    {"meshgrid",
     "Each vector, spread over the grid of all. 'xy' swaps the first two axes; 'ij' doesn't."},
    {"tril", "x, with zeros above the k-th diagonal of its last two axes."},
    {"triu", "x, with zeros below the k-th diagonal of its last two axes."},

    {"result_type", "The dtype that these tensors, dtypes and numbers promote to."},
    {"set_default_float",
     "Makes float32 or float64 the dtype of floats that no tensor decides on."},
    {"default_float", "The dtype of floats that no tensor decides on."},

    {"moveaxis", "Moves axes to new places, and keeps the others' order."},
    {"expand_dims", "Adds axes of size 1, at these places in the result."},
    {"squeeze", "Drops axes of size 1: those named, or all."},
    {"broadcast_arrays", "The tensors, each broadcast to their common shape."},
    {"broadcast_shapes", "The shape that these shapes broadcast to."},
    {"stack", "Joins tensors of one shape along a new axis."},
    {"unstack", "The slices of x along an axis, without that axis."},
    {"repeat", "Repeats each element. With a tensor of counts it evaluates at once."},

    {"std", "The standard deviation, which divides by the count less `correction`."},
    {"count_nonzero", "How many elements along these axes aren't 0."},
    {"diff", "The differences of neighbours along an axis, taken n times."},

    {"isin", "Whether each element of x1 occurs in x2."},
    {"nonzero",
     "The positions of the elements that aren't 0, for each axis. It evaluates at once."},
    {"unique_values", "The distinct values in rising order. It evaluates at once."},

    {"relu", "maximum(x, 0)."},
    {"silu", "x * sigmoid(x)."},
    {"gelu", "The exact GELU, with `erf`."},
    {"softmax", "exp(x), scaled to sum to 1 along an axis."},
    {"log_softmax", "The logarithm of the softmax, without overflow."},
    {"layer_norm", "Gives the last axis mean 0 and variance 1, then scales and shifts it."},
    {"rms_norm", "Divides the last axis by its root mean square, then scales it."},
    {"linear", "x @ weight.T + bias, for a weight of shape [out, in]."},
    {"attention",
     "softmax(scale * q @ k.mT) @ v, for tensors of shape [..., heads, length, size]."},
    {"max_pool", "The maximum of each window along the last axes."},
    {"avg_pool", "The average of each window along the last axes."},
    {"adaptive_max_pool", "The maxima of windows that shrink the last axes to these sizes."},
    {"adaptive_avg_pool", "The averages of windows that shrink the last axes to these sizes."},
    {"depthwise_conv", "The weighted sum of each window along the last axes."},
    {"resize", "Interpolates the last axes to these sizes."},
    {"split", "New keys, independent of each other and of the key's draws."},
    {"uniform", "Random numbers from [0, 1)."},
    {"normal", "Random numbers with mean 0 and variance 1."},
    {"bernoulli", "Random bools that are true with probability p."},
    {"integers", "Random integers from [low, high)."},
};

} // namespace

const char *docstringOf(std::string_view name) {
  for (const auto &[function, text] : kDocstrings)
    if (function == name)
      return text;
  return "";
}

} // namespace solder::python
