#include "runtime/exec/SizeBinder.h"
#include "runtime/exec/Sizes.h"

#include <algorithm>

namespace solder::runtime {

SizeBinder::SizeBinder(const Signature &signature) : signature(&signature) {
  using Kind = Axis::Kind;
  std::vector<bool> isBound(signature.symbols.size());
  auto axisOf = [&](const Formula &size, bool mayBind) -> Axis {
    if (size.isConstant())
      return {Kind::fixed, size.constantTerm()};
    std::optional<size_t> id = symbolOf(size);
    if (!id)
      return {Kind::derived, 0};
    bool binds = mayBind && !isBound.at(*id);
    isBound.at(*id) = true;
    return {binds ? Kind::firstOfSymbol : Kind::symbol, int64_t(*id)};
  };
  for (const Parameter &input : signature.inputs)
    for (const Formula &size : input.shape)
      hasDerivedInputs |= inputAxes.emplace_back(axisOf(size, true)).kind == Kind::derived;
  for (const Parameter &output : signature.outputs)
    for (const Formula &size : output.shape)
      outputAxes.push_back(axisOf(size, false));
}

/// With `sizes` that can be written, binds them and passes over derived ones.
template <typename Sizes>
bool SizeBinder::match(std::span<const Parameter> parameters, const Axis *axis, Views tensors,
                       Sizes sizes) {
  constexpr bool kBinds = !std::is_const_v<typename Sizes::element_type>;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const TensorView &tensor = tensors[i];
    const Shape &shape = parameters[i].shape;
    if (tensor.dtype != parameters[i].dtype || size_t(tensor.rank) != shape.size() ||
        (tensor.rank > 0 && !tensor.shape) || !elementCount({tensor.shape, shape.size()}))
      return false;
    for (size_t j = 0; j < shape.size(); ++j, ++axis) {
      int64_t size = tensor.shape[j];
      if constexpr (kBinds)
        if (axis->kind == Axis::Kind::firstOfSymbol)
          sizes[axis->value] = size;
      if (axis->kind == Axis::Kind::derived
              ? !kBinds && shape[j].evaluate(sizes) != size
              : size != (axis->kind == Axis::Kind::fixed ? axis->value : sizes[axis->value]))
        return false;
    }
  }
  return true;
}

bool SizeBinder::bind(Views inputs, std::span<int64_t> sizes) const {
  std::span<const int64_t> bound = sizes;
  return inputs.size() <= signature->inputs.size() &&
         match(signature->inputs, inputAxes.data(), inputs, sizes) &&
         (!hasDerivedInputs || match(signature->inputs, inputAxes.data(), inputs, bound)) &&
         std::ranges::all_of(signature->checks,
                             [&](const SizeCheck &check) { return holds(check, bound); });
}

bool SizeBinder::fits(Views outputs, std::span<const int64_t> sizes) const {
  return outputs.size() == signature->outputs.size() &&
         match(signature->outputs, outputAxes.data(), outputs, sizes);
}

} // namespace solder::runtime
