#include "runtime/exec/Operands.h"
#include "runtime/exec/Shapes.h"

#include <solder/error.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

namespace solder::runtime {
namespace {

/// Names a tensor in an error, without building the text until there is one.
struct Who {
  const char *role;
  size_t position;
  const Parameter &parameter;

  [[noreturn]] void refuse(const std::string &why) const {
    throw Error(labelOf(role, position, parameter) + " " + why);
  }
};

bool repeats(const std::vector<int64_t> &known, const int64_t *given) {
  for (size_t i = 0; i < known.size(); ++i)
    if (!given || known[i] != given[i])
      return false;
  return true;
}

bool repeats(std::span<const Operand> known, std::span<const Parameter> parameters, Views given) {
  if (known.size() != given.size())
    return false;
  for (size_t i = 0; i < known.size(); ++i) {
    const TensorView &view = given[i];
    if (view.dtype != parameters[i].dtype || size_t(view.rank) != known[i].shape.size() ||
        !repeats(known[i].shape, view.shape) ||
        !(view.strides ? repeats(known[i].strides, view.strides) : known[i].hasImpliedStrides))
      return false;
  }
  return true;
}

std::vector<Operand> operandsFor(std::span<const Parameter> parameters) {
  std::vector<Operand> operands;
  operands.reserve(parameters.size());
  for (const Parameter &parameter : parameters) {
    std::vector<int64_t> axes(parameter.shape.size());
    operands.push_back({.shape = axes, .strides = axes, .elementBytes = bytesOf(parameter.dtype)});
  }
  return operands;
}

/// The shape has been checked.
void measureOne(Operand &operand, std::span<const int64_t> shape, const int64_t *strides,
                const Who &who) {
  operand.hasImpliedStrides = !strides;
  int64_t dense = 1;
  bool isRowMajor = true;
  for (size_t axis = shape.size(); axis-- > 0; dense *= shape[axis]) {
    int64_t stride = strides ? strides[axis] : dense;
    isRowMajor &= stride == dense || shape[axis] == 1;
    operand.shape[axis] = shape[axis];
    operand.strides[axis] = stride;
  }
  operand.elements = dense;
  operand.isRowMajor = isRowMajor || dense == 0;

  operand.low = 0;
  if (operand.isRowMajor && !__builtin_mul_overflow(dense, operand.elementBytes, &operand.high) &&
      operand.high <= kMaxExtent)
    return;
  operand.high = operand.elementBytes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    int64_t reach = 0;
    if (__builtin_mul_overflow(shape[axis] - 1, operand.strides[axis], &reach) ||
        __builtin_mul_overflow(reach, operand.elementBytes, &reach) || reach < -kMaxExtent ||
        reach > kMaxExtent - (operand.high - operand.low) ||
        -reach > kMaxExtent - (operand.high - operand.low))
      who.refuse("spans too much memory, with shape " + listText(shape) + " and strides " +
                 listText(operand.strides));
    (reach < 0 ? operand.low : operand.high) += reach;
  }
}

/// True only where two indices can be shown to share an address.
bool overlapsItself(const Operand &tensor) {
  if (tensor.elements > (tensor.high - tensor.low) / tensor.elementBytes)
    return true;
  for (size_t i = 0; tensor.elements > 0 && i < tensor.shape.size(); ++i) {
    if (tensor.shape[i] == 1)
      continue;
    int64_t a = std::abs(tensor.strides[i]);
    if (a == 0)
      return true;
    for (size_t j = 0; j < i; ++j) {
      if (tensor.shape[j] == 1)
        continue;
      int64_t b = std::abs(tensor.strides[j]), common = std::gcd(a, b);
      if (b / common < tensor.shape[i] && a / common < tensor.shape[j])
        return true;
    }
  }
  return false;
}

/// Gives true if the alignment has changed.
bool locateOne(Operand &operand, const void *data, Operands::Use use, const Who &who) {
  if (!data && operand.elements > 0 && use == Operands::Use::run)
    who.refuse("has a null data pointer");
  if (who.parameter.isScalar) {
    operand.address = 0;
    if (use == Operands::Use::run)
      std::memcpy(&operand.address, data, operand.elementBytes);
    return false;
  }
  operand.address = reinterpret_cast<uintptr_t>(data);
  operand.isPlaced = data && operand.elements > 0;
  int alignment = operand.isPlaced ? 1 << __builtin_ctzll(operand.address | 16) : 16;
  if (alignment < operand.elementBytes)
    who.refuse("is not aligned to its " + std::to_string(operand.elementBytes) + "-byte elements");
  return std::exchange(operand.alignment, alignment) != alignment;
}

bool areSame(const Operand &a, const Operand &b) {
  if (a.address != b.address || a.elementBytes != b.elementBytes || a.shape != b.shape)
    return false;
  for (size_t axis = 0; axis < a.shape.size(); ++axis)
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis])
      return false;
  return true;
}

/// True if `solid` has no gaps, and holds the first or the last byte of `other`.
bool holdsAnEndOf(const Operand &solid, const Operand &other) {
  auto holds = [&](uint64_t byte) { return solid.begin() <= byte && byte < solid.end(); };
  return solid.elements == (solid.high - solid.low) / solid.elementBytes &&
         (holds(other.begin()) || holds(other.end() - 1));
}

} // namespace

Operands::Operands(const Signature &signature)
    : declared(&signature), binder(signature), ins(operandsFor(signature.inputs)),
      outs(operandsFor(signature.outputs)), symbolValues(signature.symbols.size()) {}

bool Operands::update(Views inputViews, Views outputViews, Use use) {
  bool isNew = !std::exchange(isValid, false) || !repeats(ins, declared->inputs, inputViews) ||
               !repeats(outs, declared->outputs, outputViews);
  if (isNew)
    measure(inputViews, outputViews, use);
  isNew |= locate(inputViews, outputViews, use);
  isNew |= findOverlaps();
  isValid = true;
  return isNew;
}

bool Operands::hasWork() const {
  return std::ranges::any_of(outs, [](const Operand &output) { return output.elements > 0; });
}

void Operands::measure(Views inputViews, Views outputViews, Use use) {
  binder.bind(inputViews, symbolValues);
  for (size_t i = 0; i < ins.size(); ++i)
    measureOne(ins[i], {inputViews[i].shape, size_t(inputViews[i].rank)}, inputViews[i].strides,
               {"input", i, declared->inputs[i]});

  bool areImplied = use == Use::describe && outputViews.empty();
  if (!areImplied)
    binder.checkOutputs(outputViews, symbolValues);
  for (size_t i = 0; i < outs.size(); ++i) {
    Who who = {"output", i, declared->outputs[i]};
    if (areImplied)
      measureOne(outs[i], evaluateShape(who.parameter, symbolValues), nullptr, who);
    else
      measureOne(outs[i], {outputViews[i].shape, size_t(outputViews[i].rank)},
                 outputViews[i].strides, who);
    if (!outs[i].isRowMajor && overlapsItself(outs[i]))
      who.refuse("overlaps itself, with shape " + listText(outs[i].shape) + " and strides " +
                 listText(outs[i].strides));
  }
}

bool Operands::locate(Views inputViews, Views outputViews, Use use) {
  bool isNew = false;
  for (size_t i = 0; i < ins.size(); ++i)
    isNew |= locateOne(ins[i], inputViews[i].data, use, {"input", i, declared->inputs[i]});
  for (size_t i = 0; i < outs.size(); ++i)
    isNew |= locateOne(outs[i], outputViews.empty() ? nullptr : outputViews[i].data, use,
                       {"output", i, declared->outputs[i]});
  return isNew;
}

/// Their address ranges meet.
void Operands::checkOutputsAreApart(int later, int earlier) const {
  const Operand &a = outs[later], &b = outs[earlier];
  if (a.address == b.address || holdsAnEndOf(a, b) || holdsAnEndOf(b, a))
    Who{"output", size_t(later), declared->outputs[later]}.refuse(
        "overlaps " + labelOf("output", earlier, declared->outputs[earlier]));
}

bool Operands::findOverlaps() {
  previous.swap(overlapping);
  overlapping.clear();
  auto meet = [&](const Placed &a, const Placed &b) {
    if (a.isOutput && b.isOutput)
      return checkOutputsAreApart(std::max(a.position, b.position),
                                  std::min(a.position, b.position));
    auto [output, input] =
        a.isOutput ? std::pair(a.position, b.position) : std::pair(b.position, a.position);
    overlapping.push_back({output, input, areSame(outs[output], ins[input])});
  };

  placed.clear();
  for (const std::vector<Operand> *list : {&ins, &outs})
    for (const Operand &tensor : *list)
      if (tensor.isPlaced)
        placed.push_back(
            {tensor.begin(), tensor.end(), int(&tensor - list->data()), list == &outs});
  std::ranges::sort(placed, {}, &Placed::begin);
  // Of two ranges that meet, one starts within the other. Inputs may meet each other freely.
  auto nextOutput = placed.begin();
  for (auto own = placed.begin(); own != placed.end(); ++own) {
    nextOutput = std::find_if(std::max(nextOutput, own + 1), placed.end(),
                              [](const Placed &x) { return x.isOutput; });
    for (auto other = own->isOutput ? own + 1 : nextOutput;
         other != placed.end() && other->begin < own->end; ++other)
      if (own->isOutput || other->isOutput)
        meet(*own, *other);
  }
  std::ranges::sort(overlapping, {}, [](const Overlap &x) { return std::pair(x.output, x.input); });
  // Both lists take turns, so both need the room before a call counts as warm.
  previous.reserve(overlapping.size());
  return overlapping != previous;
}

} // namespace solder::runtime
