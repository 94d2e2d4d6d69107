// Pooling, depthwise convolution and resizing, as plain functions of the ops.

#include "runtime/base/Elements.h"

#include <solder/error.h>
#include <solder/nn.h>
#include <solder/ops.h>

#include <cmath>
#include <numeric>
#include <utility>

namespace solder::nn {
namespace {

using List = std::vector<int64_t>;

void requireAxes(const std::string &function, const Tensor &x, size_t count) {
  if (count == 0 || std::cmp_greater(count, x.rank()))
    throw Error(function + ": cannot work along " + std::to_string(count) +
                " axes of a tensor of rank " + std::to_string(x.rank()));
}

/// With every list filled in.
Window completed(const std::string &function, const Tensor &x, Window window) {
  const size_t count = window.size.size();
  requireAxes(function, x, count);
  if (window.step.empty())
    window.step = window.size;
  if (window.padding.empty())
    window.padding.resize(count, 0);
  if (window.dilation.empty())
    window.dilation.resize(count, 1);
  if (window.step.size() != count || window.padding.size() != count ||
      window.dilation.size() != count)
    throw Error(function + ": the step, the padding and the dilation each need " +
                std::to_string(count) + " numbers, or none");
  return window;
}

Window completedPool(const std::string &function, const Tensor &x, const Window &given) {
  Window window = completed(function, x, given);
  for (size_t i = 0; i < window.size.size(); ++i)
    if (window.padding[i] > 0 && window.padding[i] >= window.size[i])
      throw Error(function + ": a window of " + std::to_string(window.size[i]) +
                  " would hold nothing but the padding of " + std::to_string(window.padding[i]));
  return window;
}

/// Adds a last axis for each of the window's.
Tensor windowsOf(Tensor x, const Window &window, Scalar filler) {
  const auto count = std::ssize(window.size), first = x.rank() - count;
  for (int64_t i = 0; i < count; ++i)
    if (window.padding[i] != 0)
      x = pad(std::move(x), first + i, window.padding[i], window.padding[i], filler);
  for (int64_t i = 0; i < count; ++i)
    x = sliding_window(std::move(x), first + i, window.size[i], window.step[i], window.dilation[i]);
  return x;
}

List lastAxes(size_t count) {
  List axes(count);
  std::iota(axes.begin(), axes.end(), -int64_t(count));
  return axes;
}

Scalar lowestOf(DType dtype) {
  if (!isFloat(dtype))
    return isInteger(dtype) ? int64_t(storedAs(dtype, -INFINITY)) : 0;
  const uint8_t lowestByte = 0xfe;
  return infoOf(dtype).hasInfinity ? -INFINITY : double(readElement(&lowestByte, dtype));
}

/// Shaped to run along `axis`, which counts from the end.
Tensor along(Tensor line, int64_t axis) {
  Shape shape = line.shape();
  shape.resize(shape.size() - 1 - axis, 1);
  return reshape(std::move(line), shape);
}

/// Calls `change` for each of the last axes whose size is to change. They count from the end.
template <typename Change>
Tensor eachAxis(const std::string &function, Tensor x, const List &sizes, const Change &change) {
  requireAxes(function, x, sizes.size());
  for (int64_t axis = -1; axis >= -std::ssize(sizes); --axis) {
    const int64_t from = x.size(axis), to = sizes.end()[axis];
    if (from < 1 || to < 1 || to > INT64_MAX / 4 / from)
      throw Error(function + ": cannot turn a size of " + std::to_string(from) + " into " +
                  std::to_string(to));
    if (from != to)
      x = change(std::move(x), axis, from, to);
  }
  return x;
}

/// Windows of several lengths, as [count, longest]. A short one repeats its last position.
struct Stretches {
  Stretches(int64_t from, int64_t to) {
    const Tensor index = reshape(arange(to), {to, 1}), start = floor_divide(index * from, to);
    const Tensor stop = floor_divide((index + 1) * from + (to - 1), to);
    const Tensor all = start + arange((from + 2 * to - 1 - std::gcd(from, to)) / to);
    positions = minimum(all, stop - 1);
    isOwn = all < stop;
    lengths = reshape(stop - start, {to});
  }
  Tensor positions, isOwn, lengths;
};

} // namespace

Tensor max_pool(Tensor x, const Window &window) {
  const Window whole = completedPool("max_pool", x, window);
  const Scalar lowest = lowestOf(x.dtype());
  return max(windowsOf(std::move(x), whole, lowest), lastAxes(whole.size.size()));
}

Tensor avg_pool(Tensor x, const Window &window) {
  const Window whole = completedPool("avg_pool", x, window);
  const List axes = lastAxes(whole.size.size());
  if (whole.padding == List(axes.size(), 0))
    return mean(windowsOf(std::move(x), whole, 0), axes);
  Tensor counts = 1;
  for (const int64_t axis : axes) {
    auto own = [&](const List &list) { return List{list.end()[axis]}; };
    const Window line{own(whole.size), own(whole.step), own(whole.padding), own(whole.dilation)};
    counts = counts * along(sum(windowsOf(full({x.size(axis)}, 1), line, 0), -1), axis);
  }
  return sum(windowsOf(std::move(x), whole, 0), axes) / counts;
}

Tensor depthwise_conv(Tensor x, Tensor weight, const List &step, const List &padding,
                      const List &dilation) {
  Shape kernels = weight.shape();
  if (kernels.size() < 2 || x.rank() < weight.rank() ||
      x.size(-weight.rank()) != int64_t(kernels[0]))
    throw Error("depthwise_conv: takes x as [..., channels, sizes...], and the weight as "
                "[channels, kernel sizes...]");
  const List size(kernels.begin() + 1, kernels.end());
  const Window window = completed(
      "depthwise_conv", x, {size, step.empty() ? List(size.size(), 1) : step, padding, dilation});
  // A sum of integers is exact in 64 bits, and so must its terms be.
  if (!isFloat(x.dtype()) && !isFloat(weight.dtype()) && bytesOf(x.dtype()) < 8 &&
      bytesOf(weight.dtype()) < 8)
    weight = astype(std::move(weight), DType::i64);
  kernels.insert(kernels.begin() + 1, size.size(), 1);
  return sum(windowsOf(std::move(x), window, 0) * reshape(std::move(weight), kernels),
             lastAxes(size.size()));
}

Tensor adaptive_max_pool(Tensor x, const List &sizes) {
  auto pool = [](Tensor y, int64_t axis, int64_t from, int64_t to) {
    if (from % to == 0)
      return max(sliding_window(std::move(y), axis, from / to, from / to), -1);
    return max(take(std::move(y), Stretches(from, to).positions, axis), axis);
  };
  return eachAxis("adaptive_max_pool", std::move(x), sizes, pool);
}

Tensor adaptive_avg_pool(Tensor x, const List &sizes) {
  auto pool = [](Tensor y, int64_t axis, int64_t from, int64_t to) {
    if (from % to == 0)
      return mean(sliding_window(std::move(y), axis, from / to, from / to), -1);
    const Stretches windows(from, to);
    Tensor terms =
        where(along(windows.isOwn, axis), take(std::move(y), windows.positions, axis), 0);
    return sum(std::move(terms), axis) / along(windows.lengths, axis);
  };
  if (!isFloat(x.dtype()))
    x = astype(std::move(x), DType::f32);
  return eachAxis("adaptive_avg_pool", std::move(x), sizes, pool);
}

Tensor resize(Tensor x, const List &sizes, const std::string &mode) {
  if (mode != "nearest" && mode != "linear")
    throw Error("resize: the mode is 'nearest' or 'linear', not '" + mode + "'");
  // Places are counted in 1 / (2 * to) of an element, which makes them exact.
  auto stretch = [&](Tensor y, int64_t axis, int64_t from, int64_t to) {
    const Tensor centre = (2 * arange(to) + 1) * from;
    if (mode == "nearest")
      return take(std::move(y), floor_divide(centre, 2 * to), axis);
    const Tensor place = maximum(centre - to, 0), before = floor_divide(place, 2 * to);
    const Tensor share =
        astype(place - before * (2 * to), y.dtype() == DType::f64 ? DType::f64 : DType::f32) /
        (2 * to);
    const Tensor weight = along(isNarrowFloat(y.dtype()) ? relabel(share, y.dtype()) : share, axis);
    Tensor low = take(y, before, axis) * (1 - weight);
    return fma(take(std::move(y), minimum(before + 1, from - 1), axis), weight, std::move(low));
  };
  if (mode == "linear" && !isFloat(x.dtype()))
    x = astype(std::move(x), DType::f32);
  return eachAxis("resize", std::move(x), sizes, stretch);
}

} // namespace solder::nn
