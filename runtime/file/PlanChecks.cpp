#include "runtime/file/PlanChecks.h"
#include "runtime/exec/Matching.h"
#include "runtime/exec/Shapes.h"
#include "runtime/host/Features.h"

#include <solder/error.h>

#include <algorithm>
#include <bit>
#include <set>

namespace solder::runtime {
namespace {

void require(bool holds, const char *problem) {
  if (!holds)
    throw Error(problem);
}

template <typename T> bool isIndexOf(int index, const std::vector<T> &items) {
  return index >= 0 && size_t(index) < items.size();
}

void checkFormula(const Formula &formula, size_t symbols) {
  formula.walk([&](const Atom &atom) {
    require(atom.kind != Atom::Kind::variable, "a formula holds a loop variable");
    require(atom.kind != Atom::Kind::symbol || size_t(atom.id) < symbols,
            "a formula names an unknown symbol");
  });
}

void checkSignature(const Signature &signature) {
  size_t symbols = signature.symbols.size();
  std::set<size_t> bound;
  for (const Parameter &input : signature.inputs) {
    require(!input.isScalar || input.shape.empty(), "a scalar input has a shape");
    for (const Formula &size : input.shape) {
      checkFormula(size, symbols);
      if (auto id = symbolOf(size))
        bound.insert(*id);
    }
  }
  require(bound.size() == symbols, "a size symbol is no input's dimension");
  for (const Parameter &output : signature.outputs) {
    require(!output.isScalar, "an output is a host scalar");
    for (const Formula &size : output.shape)
      checkFormula(size, symbols);
  }
  for (const SizeCheck &check : signature.checks) {
    checkFormula(check.lhs, symbols);
    checkFormula(check.rhs, symbols);
  }
}

/// Gives the number of size and stride symbols.
size_t checkArrangement(const Arrangement &arrangement, const Signature &signature) {
  std::vector<Formula> strides;
  auto checkLayouts = [&](std::span<const Layout> layouts, std::span<const Parameter> parameters) {
    require(layouts.size() == parameters.size(), "the layouts and the tensors differ in number");
    for (size_t i = 0; i < layouts.size(); ++i) {
      const Layout &layout = layouts[i];
      require(layout.strides.size() == parameters[i].shape.size(), "a layout has the wrong rank");
      require(std::has_single_bit(unsigned(layout.alignment)) && unsigned(layout.alignment) <= 16,
              "an alignment is not a power of two up to 16");
      strides.insert(strides.end(), layout.strides.begin(), layout.strides.end());
    }
  };
  checkLayouts(arrangement.inputs, signature.inputs);
  checkLayouts(arrangement.outputs, signature.outputs);

  std::set<size_t> strideSymbols;
  for (const Formula &stride : strides)
    if (auto id = strideSymbolOf(stride, signature))
      strideSymbols.insert(*id);
  size_t symbols = signature.symbols.size() + strideSymbols.size();
  for (const Formula &stride : strides)
    checkFormula(stride, symbols);
  for (const Overlap &overlap : arrangement.overlaps)
    require(isIndexOf(overlap.input, signature.inputs) &&
                isIndexOf(overlap.output, signature.outputs),
            "an overlap names an unknown tensor");
  return symbols;
}

bool isKnown(const Argument &argument, const Plan &plan) {
  switch (argument.kind) {
  case Argument::Kind::input:
  case Argument::Kind::scalar:
    return isIndexOf(argument.index, plan.signature.inputs) &&
           plan.signature.inputs[argument.index].isScalar ==
               (argument.kind == Argument::Kind::scalar);
  case Argument::Kind::output:
    return isIndexOf(argument.index, plan.signature.outputs);
  case Argument::Kind::workspace:
    return isIndexOf(argument.index, plan.workspaces);
  case Argument::Kind::site:
    return isIndexOf(argument.index, plan.sites);
  case Argument::Kind::errorFlag:
  case Argument::Kind::size:
    break;
  }
  return true;
}

void checkLaunch(const Plan &plan, int position, size_t symbols) {
  const Launch &launch = plan.launches[position];
  require(isIndexOf(launch.module, plan.modules), "a launch names an unknown module");
  require(launch.threads >= 1 && launch.threads <= 1024 && launch.clusterBlocks >= 1 &&
              launch.clusterBlocks <= 16 && launch.sharedBytes >= 0 &&
              launch.sharedBytes <= INT32_MAX,
          "a launch's threads, cluster or shared memory are out of range");
  checkFormula(launch.blocks, symbols);
  for (const TileMap &map : launch.tileMaps)
    require(map.axes >= 2 && map.axes <= TileMap::kMostAxes &&
                isIndexOf(map.buffer, launch.arguments) &&
                isIndexOf(map.numbers, launch.arguments) &&
                isIndexOf(map.numbers + 2 * map.axes - 1, launch.arguments),
            "a tile map names an unknown argument");
  for (const Argument &argument : launch.arguments) {
    require(isKnown(argument, plan), "a kernel argument names an unknown tensor or workspace");
    checkFormula(argument.size, symbols);
    if (argument.kind != Argument::Kind::workspace)
      continue;
    const Workspace &workspace = plan.workspaces[argument.index];
    require(workspace.isZeroed ||
                (workspace.firstLaunch <= position && position <= workspace.lastLaunch),
            "a launch uses a workspace outside its lifetime");
  }
}

std::string whyGpuIsUnsuited(const Plan &plan, const Target &device) {
  int needed = plan.target.computeCapability, present = device.computeCapability;
  bool hasCubin = std::ranges::count(plan.modules, Module::Format::cubin, &Module::format) > 0;
  bool isExact = std::ranges::any_of(plan.modules, &Module::isForOneArchitecture);
  if (present < needed || (hasCubin && present / 10 != needed / 10) ||
      (isExact && present != needed))
    return "it is for sm_" + std::to_string(needed) + ", and the GPU is an sm_" +
           std::to_string(present);
  for (const Launch &launch : plan.launches) {
    if (launch.sharedBytes > device.sharedBytesPerBlock)
      return "it needs more shared memory than the GPU has";
    // How large either may be depends on the stream, and is settled at each run.
    if (launch.clusterBlocks > 1 && device.maxClusterBlocks == 1)
      return "it needs clusters, which the GPU lacks";
    if (launch.isCooperative && !device.hasCooperativeLaunch)
      return "it needs cooperative launches, which the GPU lacks";
  }
  return "";
}

} // namespace

void validate(const Plan &plan) {
  checkSignature(plan.signature);
  size_t symbols = checkArrangement(plan.arrangement, plan.signature);
  for (const Formula &guard : plan.guards)
    checkFormula(guard, symbols);
  for (const Workspace &workspace : plan.workspaces)
    checkFormula(workspace.bytes, symbols);
  for (const Module &module : plan.modules)
    require((module.format == Module::Format::hostImage) ==
                (plan.target.kind != Target::Kind::cuda),
            "a module is not for the plan's device");
  for (size_t i = 0; i < plan.launches.size(); ++i)
    checkLaunch(plan, int(i), symbols);
}

std::string whyUnsuited(const Plan &plan, const Target &device) {
  if (plan.target.kind != device.kind)
    return "it is for " + std::string(nameOf(plan.target.kind));
  if (device.kind == Target::Kind::cuda)
    return whyGpuIsUnsuited(plan, device);
  std::string missing(host::firstMissingFeature(plan.target.hostFeatures));
  return missing.empty() ? "" : "it needs the processor feature " + missing;
}

} // namespace solder::runtime
