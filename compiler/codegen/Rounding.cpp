#include "compiler/codegen/Rounding.h"

#include "runtime/base/Elements.h"

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/STLExtras.h>

#include <cmath>

using solder::trace::Node;
using solder::trace::Op;

namespace solder::codegen {
namespace {

enum class Role : uint8_t { computes, picks, decides };

constexpr Role kRoles[] = {
#define SOLDER_ELEMENTWISE(name, summary, arity, rule, role, ...) Role::role,
#include <solder/elementwise.def>
#define SOLDER_OP(name, summary, family, rule, role, ...) Role::role,
#include <solder/ops.def>
    Role::picks, Role::picks};

Role roleOf(const Node &node) {
  // Only a cast to an integer or a bool decides.
  bool keepsFloat = node.op == Op::astype && isFloat(node.dtype);
  return keepsFloat ? Role::computes : kRoles[size_t(node.op)];
}

bool holdsExactly(DType dtype, const trace::Scalar &number) {
  double value = std::visit([](auto x) { return double(x); }, number);
  return std::isnan(value) || storedAs(dtype, value) == value;
}

} // namespace

bool decides(const Node &node) { return roleOf(node) == Role::decides; }

std::vector<bool> findRounded(const std::vector<Node> &nodes) {
  std::vector<bool> isRounded;
  for (const Node &node : nodes) {
    auto fits = [&](trace::NodeId id) {
      const Node &arg = nodes[id];
      if (arg.op == Op::constant)
        return holdsExactly(node.dtype, arg.value);
      return arg.dtype == DType::boolean || (arg.dtype == node.dtype && isRounded[id]);
    };
    bool isGather = trace::familyOf(node.op) == trace::Family::gather;
    auto sources = llvm::ArrayRef(node.args).take_front(isGather ? 1 : node.args.size());
    // `value` is what a `full` or a `pad` fills with, and otherwise 0 or 1.
    isRounded.push_back(!isNarrowFloat(node.dtype) || node.op == Op::input ||
                        node.op == Op::astype || node.op == Op::bitcast ||
                        trace::familyOf(node.op) >= trace::Family::scatter ||
                        (roleOf(node) == Role::picks && llvm::all_of(sources, fits) &&
                         holdsExactly(node.dtype, node.value)));
  }
  return isRounded;
}

} // namespace solder::codegen
