#include "runtime/exec/Matching.h"
#include "runtime/exec/Shapes.h"

#include <algorithm>

namespace solder::runtime {
namespace {

/// Below this, a general kernel costs too little more than a special one to compile for.
constexpr int64_t kLargeElements = 4096;

/// Sets the strides of the axes longer than 1, from the innermost out, so that each can be written
/// in terms of those inside it. Gives the stride that would follow the outermost.
Formula deriveLongStrides(const Operand &tensor, const Shape &shape, std::vector<Formula> &strides,
                          std::vector<int64_t> &symbols) {
  std::vector<size_t> axes;
  for (size_t axis = shape.size(); axis-- > 0;)
    if (tensor.shape[axis] > 1)
      axes.push_back(axis);
  std::ranges::sort(axes, {},
                    [&](size_t axis) { return std::pair(std::abs(tensor.strides[axis]), ~axis); });

  bool isFixed = std::ranges::all_of(shape, &Formula::isConstant);
  std::vector<std::pair<int64_t, Formula>> denseSteps = {{1, 1}};
  for (size_t axis : axes) {
    int64_t step = std::abs(tensor.strides[axis]);
    if (step == 0)
      continue;
    Formula formula = step;
    if (auto dense = std::ranges::find(denseSteps, step, &std::pair<int64_t, Formula>::first);
        dense != denseSteps.end()) {
      formula = dense->second;
    } else if (!isFixed) {
      formula = Formula::symbol(int(symbols.size()));
      symbols.push_back(step);
    }
    strides[axis] = tensor.strides[axis] < 0 ? formula * -1 : formula;
    denseSteps.emplace_back(step * tensor.shape[axis], formula * shape[axis]);
  }
  return denseSteps.back().second;
}

Layout deriveLayout(const Operand &tensor, const Shape &shape, std::vector<int64_t> &symbols) {
  Layout layout = {std::vector<Formula>(shape.size()), tensor.alignment};
  // A lone element gains nothing from alignment, and often moves along a buffer.
  if (Formula::product(shape) == 1)
    layout.alignment = tensor.elementBytes;

  bool isDense = tensor.isRowMajor;
  Formula outermost = isDense ? 0 : deriveLongStrides(tensor, shape, layout.strides, symbols);
  // An axis of length 1 gets the stride that it would most likely have if it were longer.
  size_t firstLong = std::ranges::find_if(tensor.shape, [](int64_t size) { return size > 1; }) -
                     tensor.shape.begin();
  Formula next = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (isDense || tensor.shape[axis] == 1)
      layout.strides[axis] = !isDense && axis + 1 == firstLong ? outermost : next;
    next = layout.strides[axis] * shape[axis];
  }
  return layout;
}

/// Calls `visit(layout, operand)` on each tensor in memory until it gives false.
template <typename Visit> bool forAll(const Plan &plan, const Operands &operands, Visit visit) {
  for (size_t i = 0; i < operands.inputs().size(); ++i)
    if (!plan.signature.inputs[i].isScalar &&
        !visit(plan.arrangement.inputs[i], operands.inputs()[i]))
      return false;
  for (size_t i = 0; i < operands.outputs().size(); ++i)
    if (!visit(plan.arrangement.outputs[i], operands.outputs()[i]))
      return false;
  return true;
}

/// A symbol that only names strides which don't matter is free. It takes the caller's value if
/// `trustsFreeStrides`, and otherwise 0, which passes every test of divisibility.
void bindStrides(const Plan &plan, const Operands &operands, bool trustsFreeStrides,
                 std::vector<int64_t> &symbols) {
  constexpr int64_t kUnbound = -1;
  symbols.assign(operands.sizes().begin(), operands.sizes().end());
  for (bool wantsFree : {false, true}) {
    bool hasAny = false;
    forAll(plan, operands, [&](const Layout &layout, const Operand &tensor) {
      for (size_t axis = 0; axis < layout.strides.size(); ++axis) {
        auto id = strideSymbolOf(layout.strides[axis], plan.signature);
        hasAny |= id.has_value();
        if (!id || wantsFree != (tensor.elements == 0 || tensor.shape[axis] == 1))
          continue;
        symbols.resize(std::max(symbols.size(), *id + 1), kUnbound);
        int64_t stride = std::max(tensor.strides[axis], -INT64_MAX);
        int64_t value = stride / layout.strides[axis].terms()[0].coefficient;
        if (symbols[*id] == kUnbound)
          symbols[*id] = wantsFree && !trustsFreeStrides ? 0 : std::max<int64_t>(value, 0);
      }
      return true;
    });
    if (!hasAny)
      return;
  }
}

bool guardsHold(const Plan &plan, std::span<const int64_t> symbols) {
  return std::ranges::all_of(
      plan.guards, [&](const Formula &guard) { return guard.evaluate(symbols).value_or(-1) >= 0; });
}

bool hasStrides(const Layout &layout, const Operand &tensor, std::span<const int64_t> symbols) {
  for (size_t axis = 0; tensor.elements > 0 && axis < layout.strides.size(); ++axis)
    if (tensor.shape[axis] > 1 && valueOf(layout.strides[axis], symbols) != tensor.strides[axis])
      return false;
  return true;
}

bool stridesHold(const Plan &plan, const Operands &operands, std::span<const int64_t> symbols) {
  return forAll(plan, operands, [&](const Layout &layout, const Operand &tensor) {
    return hasStrides(layout, tensor, symbols);
  });
}

bool overlapsHold(const Plan &plan, const Operands &operands, Fit fit) {
  const std::vector<Overlap> &allowed = plan.arrangement.overlaps;
  if (allowed.empty())
    return operands.overlaps().empty();
  if (fit == Fit::good)
    return std::ranges::is_permutation(allowed, operands.overlaps());
  return std::ranges::all_of(operands.overlaps(), [&](const Overlap &overlap) {
    return std::ranges::any_of(allowed, [&](const Overlap &other) {
      return other.output == overlap.output && other.input == overlap.input &&
             (overlap.isExact || !other.isExact);
    });
  });
}

bool isAlignedFor(const Layout &layout, const Operand &tensor, Fit fit) {
  bool isWasted =
      tensor.elements >= kLargeElements && tensor.alignment == 16 && layout.alignment < 16;
  return tensor.alignment >= layout.alignment && (fit == Fit::valid || !isWasted);
}

bool allowsNeedlessGaps(const Layout &layout, const Operand &tensor, const Signature &signature) {
  if (tensor.elements < kLargeElements)
    return false;
  for (size_t axis = 0; axis < layout.strides.size(); ++axis)
    if (tensor.shape[axis] > 1 && std::abs(tensor.strides[axis]) == 1 &&
        strideSymbolOf(layout.strides[axis], signature))
      return true;
  return false;
}

bool areRowMajor(std::span<const Layout> layouts, std::span<const Parameter> parameters) {
  for (size_t i = 0; i < parameters.size(); ++i) {
    Formula dense = 1;
    for (size_t axis = layouts[i].strides.size(); axis-- > 0;
         dense = dense * parameters[i].shape[axis])
      if (layouts[i].strides[axis] != dense)
        return false;
  }
  return true;
}

} // namespace

Arrangement deriveArrangement(const Operands &operands, std::vector<int64_t> &symbols) {
  const Signature &signature = operands.signature();
  symbols.assign(operands.sizes().begin(), operands.sizes().end());
  Arrangement arrangement;
  for (size_t i = 0; i < signature.inputs.size(); ++i)
    arrangement.inputs.push_back(
        deriveLayout(operands.inputs()[i], signature.inputs[i].shape, symbols));
  for (size_t i = 0; i < signature.outputs.size(); ++i)
    arrangement.outputs.push_back(
        deriveLayout(operands.outputs()[i], signature.outputs[i].shape, symbols));
  arrangement.overlaps.assign(operands.overlaps().begin(), operands.overlaps().end());
  return arrangement;
}

Matcher::Matcher(const Plan &plan)
    : plan(plan), isRowMajor(areRowMajor(plan.arrangement.inputs, plan.signature.inputs) &&
                             areRowMajor(plan.arrangement.outputs, plan.signature.outputs)) {}

bool Matcher::accepts(const Operands &operands, Fit fit, std::vector<int64_t> &symbols) const {
  bool stridesAreKnown = isRowMajor;
  if (!overlapsHold(plan, operands, fit) ||
      !forAll(plan, operands, [&](const Layout &layout, const Operand &tensor) {
        stridesAreKnown &= tensor.isRowMajor;
        return isAlignedFor(layout, tensor, fit);
      }))
    return false;
  if (stridesAreKnown) {
    symbols.assign(operands.sizes().begin(), operands.sizes().end());
    return guardsHold(plan, symbols);
  }
  if (fit == Fit::good && !forAll(plan, operands, [&](const Layout &layout, const Operand &tensor) {
        return !allowsNeedlessGaps(layout, tensor, plan.signature);
      }))
    return false;
  for (bool trustsFreeStrides : {true, false}) {
    bindStrides(plan, operands, trustsFreeStrides, symbols);
    if (guardsHold(plan, symbols) && stridesHold(plan, operands, symbols))
      return true;
    if (symbols.size() == operands.sizes().size())
      break;
  }
  return false;
}

std::string Matcher::whyUnfit(const Operands &operands) const {
  const Signature &signature = operands.signature();
  if (!overlapsHold(plan, operands, Fit::good))
    return "the outputs share memory with other inputs than before";
  std::vector<int64_t> symbols;
  bindStrides(plan, operands, /*trustsFreeStrides=*/true, symbols);
  std::string why;
  forAll(plan, operands, [&](const Layout &layout, const Operand &tensor) {
    const auto labelIn = [&](const char *role, auto tensors, const auto &parameters) {
      for (size_t i = 0; i < tensors.size(); ++i)
        if (&tensors[i] == &tensor)
          return labelOf(role, i, parameters[i]);
      return std::string();
    };
    const std::string label = labelIn("input", operands.inputs(), signature.inputs) +
                              labelIn("output", operands.outputs(), signature.outputs);
    if (!isAlignedFor(layout, tensor, Fit::good))
      why = label + " is aligned to " + std::to_string(tensor.alignment) + " bytes, not " +
            std::to_string(layout.alignment);
    else if (!hasStrides(layout, tensor, symbols) || allowsNeedlessGaps(layout, tensor, signature))
      why = label + " now has the strides " + listText(tensor.strides);
    return why.empty();
  });
  for (const Formula &guard : plan.guards) {
    if (!why.empty() || guard.evaluate(symbols).value_or(-1) >= 0)
      continue;
    why = "the last plan needs " + guard.str(signature.symbols) + " >= 0";
    for (size_t i = 0; i < signature.symbols.size(); ++i)
      why += (i == 0 ? ", and now " : ", ") + signature.symbols[i] + " = " +
             std::to_string(symbols[i]);
  }
  return why.empty() ? "the last plan is for another layout" : why;
}

std::optional<size_t> strideSymbolOf(const Formula &stride, const Signature &signature) {
  if (stride.terms().size() != 1 || stride.constantTerm() != 0 ||
      stride.terms()[0].factors.size() != 1)
    return std::nullopt;
  const Atom &atom = *stride.terms()[0].factors[0];
  bool isStride = atom.kind == Atom::Kind::symbol && size_t(atom.id) >= signature.symbols.size();
  return isStride ? std::optional<size_t>(atom.id) : std::nullopt;
}

} // namespace solder::runtime
