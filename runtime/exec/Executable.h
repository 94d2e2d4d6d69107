#pragma once

#include "runtime/exec/Matching.h"
#include "runtime/exec/Replays.h"
#include "runtime/exec/Workspaces.h"

namespace solder::runtime {

/// A plan whose code is loaded on a device. It never changes, so threads may share it.
class Executable {
public:
  Executable(Plan plan, Device &device);
  Executable(const Executable &) = delete;
  Executable &operator=(const Executable &) = delete;
  virtual ~Executable() = default;

  const Plan &plan() const { return source; }
  const Matcher &matcher() const { return calls; }
  /// Whether it has a cluster or a cooperative launch, which part of a GPU may be too small for.
  bool needsRoom() const { return hasJointLaunch; }

private:
  friend class Binding;
  void assignRegions();

  Plan source;
  Matcher calls{source};
  Device &device;
  Workspaces &workspaces;
  std::vector<std::unique_ptr<LoadedModule>> modules;
  std::vector<std::unique_ptr<Kernel>> kernels; ///< One for each launch.
  /// For each workspace that isn't zeroed, the region of scratch memory that it takes turns in.
  std::vector<size_t> regionOf;
  size_t regionCount = 0;
  bool hasCounters = false, usesErrorFlag = false, hasJointLaunch = false;
};

using ExecutableRef = std::shared_ptr<const Executable>;

/// An executable with its formulas worked out for one set of symbol values: all that a run needs
/// but the addresses. One thread uses it at a time. Binding again reuses its memory.
class Binding {
public:
  void bind(ExecutableRef executable, std::span<const int64_t> symbols);
  /// Lets the kernels say which op has met a bad index. It holds until the next `bind`.
  void tagSites(const std::function<uint32_t(const Site &)> &tagOf);

  const ExecutableRef &executable() const { return bound; }
  /// The size of the memory for temporaries, which a caller may provide.
  size_t scratchBytes() const { return regionEnds.empty() ? 0 : regionEnds.back(); }

  /// Nothing if every launch fits the part of the GPU that runs `stream`. Else the plan's target
  /// with lower limits, to compile another plan for.
  std::optional<Target> smallerTargetFor(Stream stream) const;

  /// Allocates now what a run in `stream` would.
  void reserve(Stream stream);
  void launch(const Operands &operands, const RunOptions &options);

  /// A JSON object. An empty binding describes a run without launches.
  std::string describe() const;

private:
  void placeWorkspaces(Arena *arena, void *scratch);
  void listSteps();
  void fillSlots(const Operands &operands, uint64_t errorFlag);
  void enqueue(const Operands &operands, uint64_t errorFlag, const RunOptions &options);
  std::vector<Region> regionsOf(size_t launch, const Operands &operands, uint64_t errorFlag) const;

  ExecutableRef bound;
  std::vector<uint64_t> slots; ///< Every launch's arguments, in order.
  std::vector<int64_t> blocks;
  std::vector<size_t> workspaceBytes, regionEnds;
  std::vector<uint64_t> workspaceAddresses;
  std::vector<Step> steps; ///< The launches that have blocks. They refer to `slots`.
  Replays replays;
};

} // namespace solder::runtime
