#include "runtime/exec/Sizes.h"

#include <solder/error.h>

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

/// One side of a call: its inputs or its outputs.
struct Side {
  const Signature &signature;
  const char *role;
  std::span<const Parameter> parameters;
  Views tensors;

  std::string label(size_t i) const { return labelOf(role, i, parameters[i]); }
  std::span<const int64_t> shape(size_t i) const {
    return {tensors[i].shape, size_t(tensors[i].rank)};
  }

  [[noreturn]] void refuseShape(size_t i, std::span<const int64_t> sizes) const {
    std::string needed;
    for (const Formula &dimension : parameters[i].shape)
      needed += (needed.empty() ? "" : ", ") + dimension.str(signature.symbols);
    bool hasRank = size_t(tensors[i].rank) == parameters[i].shape.size();
    throw Error(
        label(i) + " has " +
        (hasRank ? "shape " + listText(shape(i)) : "rank " + std::to_string(tensors[i].rank)) +
        ", but the program needs shape [" + needed + "]" +
        whereText(signature, parameters[i].shape, sizes));
  }

  /// All that can be checked before the symbols have values.
  void checkKinds() const {
    checkCount(role, parameters, tensors.size());
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (tensors[i].dtype != parameters[i].dtype)
        throw Error(label(i) + " has dtype " + std::string(nameOf(tensors[i].dtype)) +
                    ", but the program needs " + std::string(nameOf(parameters[i].dtype)));
      if (size_t(tensors[i].rank) != parameters[i].shape.size())
        refuseShape(i, {});
      if (tensors[i].rank > 0 && !tensors[i].shape)
        throw Error(label(i) + " has a null shape");
      if (!elementCount(shape(i)))
        throw Error(label(i) + " has shape " + listText(shape(i)) +
                    ", with a negative size or too many elements");
    }
  }

  void checkShapes(std::span<const int64_t> sizes) const {
    for (size_t i = 0; i < tensors.size(); ++i)
      for (int axis = 0; axis < tensors[i].rank; ++axis)
        if (valueOf(parameters[i].shape[axis], sizes) != tensors[i].shape[axis])
          refuseShape(i, sizes);
  }
};

void runCheck(const Signature &signature, const SizeCheck &check, std::span<const int64_t> sizes) {
  if (holds(check, sizes))
    return;
  bool isEquality = check.relation == SizeCheck::Relation::equal;
  throw Error(check.message + " (the program needs " + check.lhs.str(signature.symbols) +
              (isEquality ? " == " : " >= ") + check.rhs.str(signature.symbols) +
              whereText(signature, std::array{check.lhs, check.rhs}, sizes) + ")");
}

} // namespace

bool holds(const SizeCheck &check, std::span<const int64_t> sizes) {
  auto lhs = check.lhs.evaluate(sizes), rhs = check.rhs.evaluate(sizes);
  return lhs && rhs && (check.relation == SizeCheck::Relation::equal ? *lhs == *rhs : *lhs >= *rhs);
}

std::optional<size_t> symbolOf(const Formula &formula) {
  const Atom *atom = formula.isConstant() ? nullptr : formula.asAtom();
  return atom && atom->kind == Atom::Kind::symbol ? std::optional<size_t>(atom->id) : std::nullopt;
}

std::vector<int64_t> bindSizes(const Signature &signature, Views inputs) {
  Side side = {signature, "input", signature.inputs, inputs};
  side.checkKinds();
  std::vector<int64_t> sizes(signature.symbols.size(), kUnbound);
  for (size_t i = 0; i < inputs.size(); ++i)
    for (int axis = 0; axis < inputs[i].rank; ++axis)
      if (auto id = symbolOf(signature.inputs[i].shape[axis]); id && sizes.at(*id) == kUnbound)
        sizes[*id] = inputs[i].shape[axis];
  side.checkShapes(sizes);
  for (const SizeCheck &check : signature.checks)
    runCheck(signature, check, sizes);
  return sizes;
}

void checkOutputs(const Signature &signature, Views outputs, std::span<const int64_t> sizes) {
  Side side = {signature, "output", signature.outputs, outputs};
  side.checkKinds();
  side.checkShapes(sizes);
}

void checkCount(const char *role, std::span<const Parameter> parameters, size_t given) {
  if (given != parameters.size())
    throw Error("the program has " + std::to_string(parameters.size()) + " " + role +
                (parameters.size() == 1 ? "" : "s") + ", but the call gives " +
                std::to_string(given));
}

std::string labelOf(const char *role, size_t position, const Parameter &parameter) {
  return role + (" " + std::to_string(position)) +
         (parameter.name.empty() ? "" : " ('" + parameter.name + "')");
}

std::string listText(std::span<const int64_t> values) {
  std::string text;
  for (int64_t value : values)
    text += (text.empty() ? "" : ", ") + std::to_string(value);
  return "[" + text + "]";
}

} // namespace solder::runtime
