#include "runtime/exec/Executable.h"
#include "runtime/Counters.h"
#include "runtime/FaultRecord.h"
#include "runtime/IndexErrors.h"
#include "runtime/cuda/ProfilerRange.h"
#include "runtime/exec/Shapes.h"

#include <solder/error.h>

#include <algorithm>
#include <numeric>

namespace solder::runtime {
namespace {

constexpr size_t kWorkspaceAlignment = 256;

int64_t evaluateCount(const Formula &formula, std::span<const int64_t> symbols, const char *what) {
  int64_t value = valueOf(formula, symbols).value_or(-1);
  if (value < 0 || value > kMaxExtent)
    throw Error(std::string("with these sizes, the plan's ") + what + " is out of range");
  return value;
}

/// The scratch memory that the caller provides for one run, if any.
class CallerScratch {
public:
  CallerScratch(const RunOptions &options, size_t bytes) : options(options), bytes(bytes) {
    if (bytes == 0 || (!options.workspace && !options.allocator))
      return;
    if (options.workspace && options.workspaceBytes < bytes)
      throw Error("the workspace has " + std::to_string(options.workspaceBytes) +
                  " bytes, but this run needs " + std::to_string(bytes));
    memory =
        options.workspace ? options.workspace : options.allocator->allocate(bytes, options.stream);
    if (!memory)
      throw Error("the allocator is out of memory: it gave null for " + std::to_string(bytes) +
                  " bytes");
    if (reinterpret_cast<uintptr_t>(memory) % kWorkspaceAlignment != 0) {
      giveBack();
      throw Error("the workspace must be aligned to 256 bytes");
    }
  }
  CallerScratch(const CallerScratch &) = delete;
  CallerScratch &operator=(const CallerScratch &) = delete;
  ~CallerScratch() { giveBack(); }

  void *get() const { return memory; }

private:
  void giveBack() const noexcept {
    try {
      if (memory && !options.workspace && options.allocator->free)
        options.allocator->free(memory, bytes, options.stream);
    } catch (...) { // NOLINT(bugprone-empty-catch): the run has succeeded, or has its own error.
    }
  }

  const RunOptions &options;
  size_t bytes;
  void *memory = nullptr;
};

bool isJoint(const Launch &launch) { return launch.clusterBlocks > 1 || launch.isCooperative; }

std::string quoted(std::string name) {
  std::ranges::replace_if(
      name, [](char c) { return c < ' ' || c > '~' || c == '"' || c == '\\'; }, '?');
  return '"' + name + '"';
}

} // namespace

Executable::Executable(Plan plan, Device &device)
    : source(std::move(plan)), device(device), workspaces(Workspaces::of(device)) {
  for (const Module &module : source.modules)
    modules.push_back(device.load(module));
  for (const Launch &launch : source.launches) {
    kernels.push_back(modules.at(launch.module)->kernel(launch));
    for (const Argument &argument : launch.arguments)
      usesErrorFlag |= argument.kind == Argument::Kind::errorFlag;
  }
  hasCounters = std::ranges::any_of(source.workspaces, &Workspace::isZeroed);
  hasJointLaunch = std::ranges::any_of(source.launches, isJoint);
  assignRegions();
}

/// Sizes are not known yet, so a workspace prefers a free region that has held one of its own size.
void Executable::assignRegions() {
  const std::vector<Workspace> &all = source.workspaces;
  std::vector<size_t> order(all.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(all[i].firstLaunch, i); });

  std::vector<const Workspace *> tenants;
  regionOf.resize(all.size());
  for (size_t i : order) {
    if (all[i].isZeroed)
      continue;
    auto isGone = [&](const Workspace *tenant) { return tenant->lastLaunch < all[i].firstLaunch; };
    auto region = std::ranges::find_if(tenants, [&](const Workspace *tenant) {
      return isGone(tenant) && tenant->bytes == all[i].bytes;
    });
    if (region == tenants.end())
      region = std::ranges::find_if(tenants, isGone);
    if (region == tenants.end())
      region = tenants.emplace(tenants.end());
    *region = &all[i];
    regionOf[i] = region - tenants.begin();
  }
  regionCount = tenants.size();
}

void Binding::bind(ExecutableRef executable, std::span<const int64_t> symbols) {
  bound = std::move(executable);
  const Plan &plan = bound->plan();
  slots.clear();
  blocks.clear();
  for (const Launch &launch : plan.launches) {
    blocks.push_back(evaluateCount(launch.blocks, symbols, "grid size"));
    for (const Argument &argument : launch.arguments) {
      auto size = valueOf(argument.size, symbols);
      if (!size && blocks.back() > 0)
        throw Error("with these sizes, an argument of kernel " + launch.entry + " overflows");
      slots.push_back(argument.kind == Argument::Kind::site ? FaultRecord::kNoSite
                                                            : size.value_or(0));
    }
  }
  listSteps();

  workspaceBytes.clear();
  regionEnds.assign(bound->regionCount, 0);
  for (size_t i = 0; i < plan.workspaces.size(); ++i) {
    workspaceBytes.push_back(evaluateCount(plan.workspaces[i].bytes, symbols, "workspace size"));
    if (!plan.workspaces[i].isZeroed)
      regionEnds[bound->regionOf[i]] = std::max(regionEnds[bound->regionOf[i]], workspaceBytes[i]);
  }
  size_t end = 0;
  for (size_t &region : regionEnds) {
    region = end += (region + kWorkspaceAlignment - 1) / kWorkspaceAlignment * kWorkspaceAlignment;
    if (end > size_t(kMaxExtent))
      throw Error("with these sizes, the plan's workspace size is out of range");
  }
  workspaceAddresses.resize(plan.workspaces.size());
}

void Binding::tagSites(const std::function<uint32_t(const Site &)> &tagOf) {
  const Plan &plan = bound->plan();
  if (plan.sites.empty())
    return;
  uint64_t *slot = slots.data();
  for (const Launch &launch : plan.launches)
    for (const Argument &argument : launch.arguments) {
      if (argument.kind == Argument::Kind::site)
        *slot = tagOf(plan.sites[argument.index]);
      ++slot;
    }
}

void Binding::listSteps() {
  const std::vector<Launch> &launches = bound->plan().launches;
  steps.clear();
  const uint64_t *slot = slots.data();
  // Nothing is known of what comes before the run, so its first step never starts early.
  bool previousMayOverlap = false;
  for (size_t i = 0; i < launches.size(); ++i) {
    const std::span arguments(slot, launches[i].arguments.size());
    slot += arguments.size();
    if (blocks[i] == 0)
      continue;
    steps.push_back({bound->kernels[i].get(), blocks[i], arguments,
                     previousMayOverlap && launches[i].mayOverlap});
    previousMayOverlap = launches[i].mayOverlap;
  }
}

std::optional<Target> Binding::smallerTargetFor(Stream stream) const {
  const Plan &plan = bound->plan();
  for (size_t i = 0; i < plan.launches.size(); ++i) {
    const Launch &launch = plan.launches[i];
    if (blocks[i] == 0 || !isJoint(launch))
      continue;
    Capacity room = bound->kernels[i]->capacityIn(stream);
    bool clusterFits = launch.clusterBlocks <= room.clusterBlocks;
    if (clusterFits && (!launch.isCooperative || blocks[i] <= room.residentBlocks))
      continue;
    Target smaller = plan.target;
    smaller.multiprocessors = std::min(smaller.multiprocessors, room.multiprocessors);
    if (!clusterFits)
      smaller.maxClusterBlocks = room.clusterBlocks;
    else if (smaller.multiprocessors == plan.target.multiprocessors)
      smaller.hasCooperativeLaunch = false;
    return smaller;
  }
  return std::nullopt;
}

void Binding::reserve(Stream stream) {
  if (bound->device.captureOf(stream))
    return;
  if (bound->usesErrorFlag)
    errorFlagFor(bound->device, stream, /*isCapturing=*/false);
  if (!workspaceBytes.empty())
    placeWorkspaces(Workspaces::Lease(bound->workspaces, stream, {}).arena().get(), nullptr);
}

void Binding::launch(const Operands &operands, const RunOptions &options) {
  Device &device = bound->device;
  Capture capture = options.capture ? *options.capture : device.captureOf(options.stream);
  uint64_t errorFlag = options.errorFlag;
  if (bound->usesErrorFlag && errorFlag == 0)
    errorFlag = errorFlagFor(device, options.stream, bool(capture));
  CallerScratch scratch(options, scratchBytes());
  std::optional<Workspaces::Lease> lease;
  if (bound->hasCounters || (scratchBytes() > 0 && !scratch.get()))
    lease.emplace(bound->workspaces, options.stream, capture);
  Arena *arena = lease ? lease->arena().get() : nullptr;
  if (capture) {
    using Held = std::array<std::shared_ptr<const void>, 2>;
    device.attach(capture, std::make_shared<Held>(Held{bound, lease ? lease->arena() : nullptr}));
  }
  placeWorkspaces(arena, scratch.get());
  fillSlots(operands, errorFlag);
  try {
    if (options.replays && !capture && replays.launch(device, bound, steps, options.stream))
      count(&Counters::launches, std::ssize(steps));
    else
      enqueue(operands, errorFlag, options);
  } catch (...) {
    if (arena)
      arena->resetCounters(bound.get());
    throw;
  }
}

void Binding::placeWorkspaces(Arena *arena, void *scratch) {
  if (!scratch && scratchBytes() > 0)
    scratch = arena->scratch(scratchBytes());
  for (size_t i = 0; i < workspaceBytes.size(); ++i) {
    size_t region = bound->regionOf[i];
    workspaceAddresses[i] =
        bound->plan().workspaces[i].isZeroed
            ? reinterpret_cast<uintptr_t>(arena->counters(bound, i, workspaceBytes[i]))
            : reinterpret_cast<uintptr_t>(scratch) + (region == 0 ? 0 : regionEnds[region - 1]);
  }
}

void Binding::fillSlots(const Operands &operands, uint64_t errorFlag) {
  uint64_t *slot = slots.data();
  for (const Launch &launch : bound->plan().launches) {
    for (const Argument &argument : launch.arguments) {
      switch (argument.kind) {
      case Argument::Kind::input:
      case Argument::Kind::scalar:
        *slot = operands.inputs()[argument.index].address;
        break;
      case Argument::Kind::output:
        *slot = operands.outputs()[argument.index].address;
        break;
      case Argument::Kind::workspace:
        *slot = workspaceAddresses[argument.index];
        break;
      case Argument::Kind::errorFlag:
        *slot = errorFlag;
        break;
      case Argument::Kind::size:
      case Argument::Kind::site:
        break;
      }
      ++slot;
    }
  }
}

void Binding::enqueue(const Operands &operands, uint64_t errorFlag, const RunOptions &options) {
  const Stream stream = options.stream;
  const bool isSimulated = bound->plan().target.kind == Target::Kind::cudaSim;
  const Step *next = steps.data();
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (blocks[i] == 0)
      continue;
    const Step &step = *next++;
    if (options.beforeLaunch)
      (*options.beforeLaunch)(i);
    const ProfilerRange range(bound->plan().launches[i].label);
    if (isSimulated)
      step.kernel->launchWithin(step.blocks, step.arguments, regionsOf(i, operands, errorFlag));
    else if (step.startsEarly)
      step.kernel->launchEarly(step.blocks, step.arguments, stream);
    else
      step.kernel->launch(step.blocks, step.arguments, stream);
    count(&Counters::launches);
  }
}

std::vector<Region> Binding::regionsOf(size_t launch, const Operands &operands,
                                       uint64_t errorFlag) const {
  std::vector<Region> regions;
  auto add = [&](uint64_t address, size_t bytes, bool isWritable, bool isFresh) {
    const auto *begin = reinterpret_cast<const char *>(address); // NOLINT(*-no-int-to-ptr)
    if (bytes > 0)
      regions.push_back({begin, begin + bytes, isWritable, isFresh});
  };
  for (const Argument &argument : bound->plan().launches[launch].arguments) {
    bool isOutput = argument.kind == Argument::Kind::output;
    if (isOutput || argument.kind == Argument::Kind::input) {
      const Operand &tensor = (isOutput ? operands.outputs() : operands.inputs())[argument.index];
      add(tensor.begin(), tensor.end() - tensor.begin(), isOutput, false);
    } else if (argument.kind == Argument::Kind::workspace) {
      const Workspace &workspace = bound->plan().workspaces[argument.index];
      add(workspaceAddresses[argument.index], workspaceBytes[argument.index], true,
          !workspace.isZeroed && size_t(workspace.firstLaunch) == launch);
    } else if (argument.kind == Argument::Kind::errorFlag) {
      add(errorFlag, sizeof(FaultRecord), true, false);
    }
  }
  return regions;
}

std::string Binding::describe() const {
  using std::to_string;
  std::string kernels;
  size_t launches = 0, counterBytes = 0;
  for (size_t i = 0; i < blocks.size(); ++i) {
    const Launch &launch = bound->plan().launches[i];
    if (blocks[i] == 0)
      continue;
    kernels += std::string(launches++ ? ", " : "") + R"({"name": )" + quoted(launch.entry) +
               R"(, "blocks": )" + to_string(blocks[i]) + R"(, "threads": )" +
               to_string(launch.threads) + R"(, "cluster_blocks": )" +
               to_string(launch.clusterBlocks) + R"(, "shared_bytes": )" +
               to_string(launch.sharedBytes) + R"(, "cooperative": )" +
               (launch.isCooperative ? "true}" : "false}");
  }
  for (size_t i = 0; i < workspaceBytes.size(); ++i)
    counterBytes += bound->plan().workspaces[i].isZeroed ? workspaceBytes[i] : 0;
  return R"({"launches": )" + to_string(launches) + R"(, "workspace_bytes": )" +
         to_string(scratchBytes()) + R"(, "counter_bytes": )" + to_string(counterBytes) +
         R"(, "kernels": [)" + kernels + "]}";
}

} // namespace solder::runtime
