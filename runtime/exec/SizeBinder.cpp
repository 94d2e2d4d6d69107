#include "runtime/exec/SizeBinder.h"
#include "runtime/exec/Shapes.h"

#include <solder/error.h>

#include <algorithm>

namespace solder::runtime {
namespace {

constexpr int64_t kUnbound = -1;

/// Such as ", where rows = 3", for the symbols that `formulas` use.
std::string whereText(const Signature &signature, std::span<const Formula> formulas,
                      std::span<const int64_t> sizes) {
  std::vector<bool> isUsed(sizes.size());
  for (const Formula &formula : formulas)
    formula.walk([&](const Atom &atom) {
      if (atom.kind == Atom::Kind::symbol && size_t(atom.id) < sizes.size())
        isUsed[atom.id] = true;
    });
  std::string text;
  for (size_t i = 0; i < sizes.size(); ++i)
    if (isUsed[i] && sizes[i] != kUnbound)
      text += (text.empty() ? ", where " : ", ") + signature.symbols[i] + " = " +
              std::to_string(sizes[i]);
  return text;
}

bool holds(const SizeCheck &check, std::span<const int64_t> sizes) {
  auto lhs = check.lhs.evaluate(sizes), rhs = check.rhs.evaluate(sizes);
  return lhs && rhs && (check.relation == SizeCheck::Relation::equal ? *lhs == *rhs : *lhs >= *rhs);
}

std::string failureOf(const SizeCheck &check, const Signature &signature,
                      std::span<const int64_t> sizes) {
  bool isEquality = check.relation == SizeCheck::Relation::equal;
  return check.message + " (the program needs " + check.lhs.str(signature.symbols) +
         (isEquality ? " == " : " >= ") + check.rhs.str(signature.symbols) +
         whereText(signature, std::array{check.lhs, check.rhs}, sizes) + ")";
}

} // namespace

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
std::optional<SizeBinder::Mismatch> SizeBinder::match(std::span<const Parameter> parameters,
                                                      const Axis *axis, Views tensors,
                                                      Sizes sizes) {
  constexpr bool kBinds = !std::is_const_v<typename Sizes::element_type>;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const TensorView &tensor = tensors[i];
    const Shape &shape = parameters[i].shape;
    if (tensor.dtype != parameters[i].dtype)
      return Mismatch{Mismatch::Kind::dtype, i};
    if (size_t(tensor.rank) != shape.size())
      return Mismatch{Mismatch::Kind::rank, i};
    if (tensor.rank > 0 && !tensor.shape)
      return Mismatch{Mismatch::Kind::nullShape, i};
    if (!elementCount({tensor.shape, shape.size()}))
      return Mismatch{Mismatch::Kind::extent, i};
    for (size_t j = 0; j < shape.size(); ++j, ++axis) {
      int64_t size = tensor.shape[j];
      if constexpr (kBinds)
        if (axis->kind == Axis::Kind::firstOfSymbol)
          sizes[axis->value] = size;
      if (axis->kind == Axis::Kind::derived
              ? !kBinds && shape[j].evaluate(sizes) != size
              : size != (axis->kind == Axis::Kind::fixed ? axis->value : sizes[axis->value]))
        return Mismatch{Mismatch::Kind::shape, i};
    }
  }
  return std::nullopt;
}

std::optional<SizeBinder::Mismatch> SizeBinder::matchInputs(Views inputs,
                                                            std::span<int64_t> sizes) const {
  std::span<const int64_t> bound = sizes;
  std::optional<Mismatch> mismatch = match(signature->inputs, inputAxes.data(), inputs, sizes);
  if (!mismatch && hasDerivedInputs)
    mismatch = match(signature->inputs, inputAxes.data(), inputs, bound);
  for (size_t i = 0; !mismatch && i < signature->checks.size(); ++i)
    if (!holds(signature->checks[i], bound))
      mismatch = {Mismatch::Kind::check, i};
  return mismatch;
}

bool SizeBinder::tryBind(Views inputs, std::span<int64_t> sizes) const {
  return inputs.size() <= signature->inputs.size() && !matchInputs(inputs, sizes);
}

void SizeBinder::bind(Views inputs, std::span<int64_t> sizes) const {
  checkCount("input", signature->inputs, inputs.size());
  std::ranges::fill(sizes, kUnbound);
  if (std::optional<Mismatch> mismatch = matchInputs(inputs, sizes))
    refuse(*mismatch, "input", signature->inputs, inputs, sizes);
}

void SizeBinder::checkOutputs(Views outputs, std::span<const int64_t> sizes) const {
  checkCount("output", signature->outputs, outputs.size());
  if (auto mismatch = match(signature->outputs, outputAxes.data(), outputs, sizes))
    refuse(*mismatch, "output", signature->outputs, outputs, sizes);
}

void SizeBinder::refuse(Mismatch mismatch, const char *role, std::span<const Parameter> parameters,
                        Views tensors, std::span<const int64_t> sizes) const {
  using Kind = Mismatch::Kind;
  if (mismatch.kind == Kind::check)
    throw Error(failureOf(signature->checks[mismatch.position], *signature, sizes));
  const Parameter &parameter = parameters[mismatch.position];
  const TensorView &tensor = tensors[mismatch.position];
  std::string has = labelOf(role, mismatch.position, parameter) + " has ";
  if (mismatch.kind == Kind::dtype)
    throw Error(has + "dtype " + std::string(nameOf(tensor.dtype)) + ", but the program needs " +
                std::string(nameOf(parameter.dtype)));
  if (mismatch.kind == Kind::nullShape)
    throw Error(has + "a null shape");

  std::string needed;
  for (const Formula &dimension : parameter.shape)
    needed += (needed.empty() ? "" : ", ") + dimension.str(signature->symbols);
  needed = ", but the program needs shape [" + needed + "]";
  if (mismatch.kind == Kind::rank)
    throw Error(has + "rank " + std::to_string(tensor.rank) + needed);
  has += "shape " + listText({tensor.shape, size_t(tensor.rank)});
  if (mismatch.kind == Kind::extent)
    throw Error(has + ", with a negative size or too many elements");
  throw Error(has + needed + whereText(*signature, parameter.shape, sizes));
}

std::vector<int64_t> bindSizes(const Signature &signature, Views inputs) {
  std::vector<int64_t> sizes(signature.symbols.size());
  SizeBinder(signature).bind(inputs, sizes);
  return sizes;
}

} // namespace solder::runtime
