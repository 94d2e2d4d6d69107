#include "compiler/codegen/PlanBuilder.h"

#include "compiler/trace/Origins.h"
#include "dialects/kernel/TileOps.h"
#include "passes/emit/KernelBuilder.h"
#include "passes/emit/Repeats.h"

#include <solder/error.h>

#include <mlir/Dialect/Arith/IR/Arith.h>

#include <map>

using namespace mlir;
using solder::kernel::ArgumentKind;
using solder::runtime::Argument;

namespace solder::codegen {
namespace {

class Planner {
public:
  Planner(ModuleOp module, const trace::Trace &trace, runtime::Plan &plan)
      : trace(trace), plan(plan) {
    for (auto buffer : module.getOps<expr::BufferOp>()) {
      Formula bytes = buffer.getSize() * expr::bytesOf(buffer.getType().getElementType());
      if (buffer.getRole() == expr::Role::temporary &&
          !temporaryBytes.try_emplace(int(buffer.getIndex()), bytes).second)
        throw Error("internal error: two temporaries have the same number");
    }
  }

  /// `code` is the kernel that has the body.
  void add(func::FuncOp kernel, kernel::LaunchAttr shape, func::FuncOp code) {
    if (kernel.getNumArguments() > runtime::Launch::kMostArguments)
      throw Error("a kernel needs " + std::to_string(kernel.getNumArguments()) +
                  " parameters, more than a launch can pass; fix some sizes, or set fusion=off");
    runtime::Launch launch{.entry = entryOf(kernel).str(),
                           .blocks = shape.getBlocks(),
                           .threads = shape.getThreads(),
                           .clusterBlocks = shape.getCluster(),
                           .isCooperative = kernel->hasAttr(kernel::kCooperativeAttr),
                           .mayOverlap = kernel->hasAttr(kernel::kOverlapsAttr)};
    if (auto threads = kernel->getAttrOfType<IntegerAttr>(kernel::kBusyThreadsAttr))
      launch.busyThreads = int(threads.getInt());
    if (auto bytes = kernel->getAttrOfType<IntegerAttr>(kernel::kSharedBytesAttr))
      launch.sharedBytes = bytes.getInt();
    for (unsigned i = 0; i < kernel.getNumArguments(); ++i)
      launch.arguments.push_back(argumentOf(roleOf(kernel, i)));
    if (plan.target.kind == runtime::Target::Kind::cuda)
      for (kernel::TileMapOp map : kernel::tileMapsOf(code))
        addTileMap(map, launch);
    plan.launches.push_back(std::move(launch));
  }

private:
  static void addTileMap(kernel::TileMapOp map, runtime::Launch &launch) {
    launch.tileMaps.push_back({.buffer = int(cast<BlockArgument>(map.getBuffer()).getArgNumber()),
                               .numbers = int(launch.arguments.size()),
                               .axes = int(map.getExtents().size()),
                               .elementBytes = expr::bytesOf(kernel::elementOf(map.getBuffer())),
                               .lines = int(map.getLines()),
                               .isTf32 = map.getTf32()});
    for (Value number : map->getOperands().drop_front()) {
      auto argument = dyn_cast<BlockArgument>(number);
      const Formula size = argument ? launch.arguments[argument.getArgNumber()].size
                                    : number.getDefiningOp<arith::ConstantIntOp>().value();
      launch.arguments.push_back({Argument::Kind::size, 0, size});
    }
  }

  Argument argumentOf(kernel::ArgumentAttr what) {
    auto index = int(what.getValue().constantTerm());
    switch (what.getKind()) {
    case ArgumentKind::input:
      return {Argument::Kind::input, index};
    case ArgumentKind::output:
      return {Argument::Kind::output, index};
    case ArgumentKind::scalar:
      return {Argument::Kind::scalar, index};
    case ArgumentKind::error_flag:
      return {Argument::Kind::errorFlag};
    case ArgumentKind::site:
      plan.sites.push_back({index, trace::describeOp(trace.nodes.at(index))});
      return {Argument::Kind::site, int(plan.sites.size()) - 1};
    case ArgumentKind::size:
      return {Argument::Kind::size, 0, what.getValue()};
    case ArgumentKind::temporary:
      if (!temporaries.contains(index))
        temporaries[index] = addWorkspace(temporaryBytes[index], /*isZeroed=*/false);
      plan.workspaces[temporaries[index]].lastLaunch = int(plan.launches.size());
      return {Argument::Kind::workspace, temporaries[index]};
    default:
      return {Argument::Kind::workspace,
              addWorkspace(what.getValue(), what.getKind() == ArgumentKind::zeroed_workspace)};
    }
  }

  int addWorkspace(const Formula &bytes, bool isZeroed) {
    auto now = int(plan.launches.size());
    plan.workspaces.push_back({bytes, isZeroed, now, now});
    return int(plan.workspaces.size()) - 1;
  }

  const trace::Trace &trace;
  runtime::Plan &plan;
  std::map<int64_t, Formula> temporaryBytes;
  std::map<int, int> temporaries;
};

} // namespace

runtime::Plan buildPlan(ModuleOp module, const Request &request) {
  runtime::Plan plan{request.target, request.trace->signature, request.arrangement,
                     Sizes::guardsOf(module)};
  Planner planner(module, *request.trace, plan);
  const auto kernels = kernelsOfLaunches(module);
  for (auto kernel : module.getOps<func::FuncOp>())
    if (auto shape = kernel->getAttrOfType<kernel::LaunchAttr>(kernel::kLaunchAttr))
      planner.add(kernel, shape, kernels.at(kernel));
  return plan;
}

} // namespace solder::codegen
