#include "compiler/report/Traffic.h"

#include <set>

namespace solder::report {
namespace {

/// A broadcast tensor spans fewer bytes than it has elements.
int64_t distinctBytes(const runtime::Operand &tensor) {
  return std::min(tensor.elements * tensor.elementBytes, tensor.high - tensor.low);
}

} // namespace

Traffic wholeTraffic(const runtime::Plan &plan, size_t launch, const runtime::Operands &operands,
                     std::span<const int64_t> symbols) {
  using Kind = runtime::Argument::Kind;
  Traffic traffic;
  std::set<std::pair<Kind, int>> seen;
  for (const runtime::Argument &argument : plan.launches[launch].arguments) {
    if (!seen.emplace(argument.kind, argument.index).second)
      continue;
    if (argument.kind == Kind::input) {
      traffic.read += distinctBytes(operands.inputs()[argument.index]);
    } else if (argument.kind == Kind::output) {
      traffic.written += distinctBytes(operands.outputs()[argument.index]);
    } else if (argument.kind == Kind::workspace) {
      const runtime::Workspace &workspace = plan.workspaces[argument.index];
      (size_t(workspace.firstLaunch) == launch ? traffic.written : traffic.read) +=
          workspace.bytes.evaluate(symbols).value_or(0);
    }
  }
  return traffic;
}

} // namespace solder::report
