// `nn::attention`, as a product, a softmax and a product.

#include "compiler/api/Tracing.h"

#include <cmath>
#include <limits>

namespace solder::nn {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Whether several heads of `q` share each of the several heads of `k`.
bool isGrouped(const Tensor &q, const Tensor &k) {
  if (q.rank() < 3 || k.rank() < 3)
    return false;
  // Comparing formulas first leaves equal counts free to vary.
  const Formula heads = detail::formulaOf(q.size(-3)), shared = detail::formulaOf(k.size(-3));
  if (heads == shared || heads == 1 || shared == 1)
    return false;
  const int64_t headCount = q.size(-3), sharedCount = k.size(-3);
  if (sharedCount == 0 || headCount % sharedCount != 0)
    throw Error("the queries' " + std::to_string(headCount) +
                " heads are no multiple of the keys' " + std::to_string(sharedCount));
  return true;
}

/// [..., heads, rows, columns] as [..., groups, heads / groups, rows, columns].
Tensor splitHeads(Tensor x, const Size &groups) {
  Shape shape = x.shape();
  shape.end()[-3] = shape.end()[-3] / groups;
  shape.insert(shape.end() - 3, groups);
  return reshape(std::move(x), shape);
}

/// Gives keys or values an axis of size 1, along which a group's heads share them.
Tensor shareInGroup(Tensor x) {
  Shape shape = x.shape();
  shape.insert(shape.end() - 2, 1);
  return reshape(std::move(x), shape);
}

Shape joinHeads(Shape shape) {
  shape.end()[-4] = shape.end()[-4] * shape.end()[-3];
  shape.erase(shape.end() - 3);
  return shape;
}

void check(const Tensor &q, const Tensor &k, const Tensor &v, const std::optional<Tensor> &mask) {
  for (const Tensor *x : {&q, &k, &v})
    if (x->rank() < 2 || !isFloat(x->dtype()))
      throw Error("the queries, keys and values must be floats of shape [..., length, size]");
  if (mask && (mask->is_weak() || isInteger(mask->dtype())))
    throw Error("the mask must be a tensor of bools, or of floats to add");
}

Tensor attend(Tensor q, Tensor k, Tensor v, std::optional<Tensor> mask, bool causal,
              std::optional<double> scale) {
  check(q, k, v, mask);
  if (!scale)
    scale = 1 / std::sqrt(std::max(double(q.size(-1)), 1.0));
  const bool grouped = isGrouped(q, k);
  if (grouped) {
    q = splitHeads(std::move(q), k.size(-3));
    k = shareInGroup(std::move(k));
    v = shareInGroup(std::move(v));
  }
  Tensor scores = matmul(std::move(q), matrix_transpose(std::move(k))) * *scale;
  const DType dtype = scores.dtype();
  const Shape shape = scores.shape();
  if (mask) {
    Tensor whole = broadcast_to(std::move(*mask), grouped ? joinHeads(shape) : shape);
    whole = grouped ? reshape(whole, shape) : whole;
    scores = whole.dtype() == DType::boolean ? where(whole, scores, -kInfinity) : scores + whole;
  }
  if (causal) {
    const Size &queries = shape.end()[-2];
    const Tensor isVisible = arange(shape.back()) <= reshape(arange(queries), {queries, 1});
    scores = where(isVisible, scores, -kInfinity);
  }

  const Tensor top = max(scores, -1, /*keepdims=*/true), e = exp(scores - top);
  const Tensor weights = e / sum(e, -1, /*keepdims=*/true);
  Tensor result = matmul(weights.dtype() == dtype ? weights : astype(weights, dtype), std::move(v));
  // A narrow float would be compared rounded, and so take a very low score for a masked one.
  if (mask)
    result = where((isNarrowFloat(top.dtype()) ? astype(top, DType::f32) : top) == -kInfinity, 0,
                   result);
  return grouped ? reshape(result, joinHeads(result.shape())) : result;
}

} // namespace

Tensor attention(Tensor q, Tensor k, Tensor v, std::optional<Tensor> mask, bool causal,
                 std::optional<double> scale) {
  try {
    return attend(std::move(q), std::move(k), std::move(v), std::move(mask), causal, scale);
  } catch (const Error &error) {
    throw Error(std::string("attention: ") + error.what());
  }
}

} // namespace solder::nn
