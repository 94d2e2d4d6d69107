#include "compiler/trace/Outsiders.h"

#include "compiler/trace/Names.h"
#include "compiler/trace/Promotion.h"
#include "runtime/base/Elements.h"

#include <solder/error.h>

#include <cmath>

namespace solder::trace {
namespace {

enum class Taken : uint8_t { none, any, above, below, bounds, second, modulus, mask };

constexpr Taken kTaken[] = {
#define SOLDER_ELEMENTWISE(name, summary, arity, rule, role, outsiders, body) Taken::outsiders,
#include <solder/elementwise.def>
};

Taken takenBy(Op op) { return isElementwise(op) ? kTaken[size_t(op)] : Taken::none; }

bool takes(const NumberUse &use, bool isAbove) {
  switch (takenBy(use.op)) {
  case Taken::none:
    return false;
  case Taken::any:
    return true;
  case Taken::above:
    return isAbove;
  case Taken::below:
    return !isAbove;
  case Taken::bounds:
    return use.position == (isAbove ? 2 : 1);
  case Taken::second:
    return use.position == 1;
  case Taken::modulus:
    return use.position == 1 && isAbove && isUnsignedInteger(use.dtype);
  case Taken::mask:
    return isUnsignedInteger(use.dtype);
  }
  return false;
}

/// The common dtype of the node's arguments that are tensors.
DType tensorsTypeOf(const Node &node, const Trace &trace) {
  DType common = DType::boolean;
  for (NodeId arg : node.args)
    if (!trace.nodes[arg].isWeak)
      common = promote(common, trace.nodes[arg].dtype).value_or(common);
  return common;
}

} // namespace

bool takesOutsiders(Op op) { return takenBy(op) != Taken::none; }

void NumberUse::check(const Scalar &number) const {
  if (const double value = std::visit([](auto x) { return double(x); }, number);
      isChoice(op) && !infoOf(dtype).hasInfinity && !std::isnan(value) &&
      std::isnan(storedAs(dtype, value)))
    throw Error(std::string(nameOf(op)) + ": " + std::to_string(value) + " would become NaN in " +
                std::string(nameOf(dtype)) +
                "; convert the tensor with astype, or give a number in its range");
  if (holds(dtype, number))
    return;
  bool isAbove = std::visit([](auto value) { return double(value) > 0; }, number);
  // No type is wider than u64, but a mask's low bits are all that counts.
  bool arrivesWhole = holds(operandType, number) || takenBy(op) == Taken::mask;
  if (arrivesWhole && takes(*this, isAbove))
    return;
  throw Error(std::string(nameOf(op)) + ": " +
              std::visit([](auto value) { return std::to_string(value); }, number) +
              " would overflow " + std::string(nameOf(dtype)) +
              "; convert the tensor with astype, or give a number in its range");
}

void checkConstants(const Node &node, Operands operands) {
  if (node.isWeak)
    return;
  for (size_t position = 0; position < operands.size(); ++position)
    if (const Scalar *number = operands[position].constant)
      NumberUse{node.op, position, node.dtype, node.operandType}.check(*number);
}

std::vector<std::pair<size_t, NumberUse>> narrowUsesOfScalars(const Trace &trace) {
  std::vector<std::pair<size_t, NumberUse>> uses;
  for (const Node &node : trace.nodes) {
    const bool isScatter = isUpdate(node.op);
    if (!(isElementwise(node.op) || isScatter) || !isInteger(node.operandType))
      continue;
    DType dtype = isScatter ? node.dtype : tensorsTypeOf(node, trace);
    if (dtype == DType::boolean) // The numbers decide the dtype, so it holds them.
      continue;
    for (size_t position = isScatter ? node.args.size() - 1 : 0; position < node.args.size();
         ++position) {
      const Node &arg = trace.nodes[node.args[position]];
      if (arg.op == Op::input && arg.isWeak && promote(dtype, arg.dtype) != dtype)
        uses.emplace_back(std::get<int64_t>(arg.value),
                          NumberUse{node.op, position, dtype, node.operandType});
    }
  }
  return uses;
}

} // namespace solder::trace
