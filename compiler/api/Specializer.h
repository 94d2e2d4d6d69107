#pragma once

// From a function and its arguments to a program that suits them.

#include "compiler/api/Tracing.h"
#include "compiler/jit/Program.h"
#include "compiler/trace/Outsiders.h"
#include "runtime/Mutex.h"
#include "runtime/Waiting.h"
#include "runtime/base/RecentList.h"
#include "runtime/exec/SizeBinder.h"

#include <memory_resource>
#include <set>

namespace solder::detail {

/// The tensors of one run. An ordinary number of them takes no heap memory.
class Call {
  std::array<std::byte, 2048> buffer;
  std::pmr::monotonic_buffer_resource memory{buffer.data(), buffer.size()};

public:
  Call(size_t inputCount, size_t outputCount);

  /// A tensor's memory, and a scalar's value, must outlive the call.
  void addInput(const Stored &stored);
  void addScalar(const runtime::TensorView &scalar);
  /// A number that the trace takes as a symbol, passed as an empty tensor of shape [size, 0]. These
  /// come after the other inputs.
  void addSize(int64_t size);
  void addOutput(const Stored &stored);
  /// Holds an input that nothing else does.
  const Stored &keep(StoredRef stored) { return *kept.emplace_back(std::move(stored)); }
  /// Room for a scalar's value.
  void *scalarSlot() { return memory.allocate(sizeof(uint64_t)); }
  /// Throws if it differs from an earlier tensor's.
  void useDevice(runtime::Device &other) {
    if (device && device != &other)
      refuseDevice(other);
    device = &other;
  }

  /// Null until a tensor is added.
  runtime::Device *device = nullptr;
  std::pmr::vector<runtime::TensorView> inputs{&memory}, outputs{&memory};
  std::pmr::vector<char> isScalar{&memory};
  size_t sizeCount = 0;
  /// See `Packed`.
  std::string_view fixed;
  /// Where a lazy graph's ops were written, from `Graph::places`.
  std::string_view places;
  /// Solder's own memory among the inputs, and among the outputs.
  std::pmr::vector<Allocation *> read{&memory}, written{&memory};

private:
  [[noreturn]] void refuseDevice(const runtime::Device &other) const;

  std::pmr::vector<StoredRef> kept{&memory};
};

/// One trace of a function, and its program.
class Variant {
public:
  Variant(trace::Trace trace, runtime::Device &device, const jit::Options &options,
          std::vector<Guard> guards = {}, std::vector<StoredRef> captures = {},
          std::vector<WriteTarget> targets = {}, Fixed fixed = {});

  /// What the function assigns to. These are the last of its trace's outputs.
  const std::vector<WriteTarget> targets;
  const Fixed fixed;

  const trace::Trace &trace() const { return program.trace(); }
  /// Whether the trace means, for these arguments, what tracing them would, wherever it was
  /// written.
  bool suits(const Call &call) const;
  /// Adds the captured tensors to the call, and gives the program to run it with. Throws if one of
  /// its numbers would wrap.
  jit::Program &complete(Call &call);
  /// Gives a completed call the outputs that it lacks, which the caller must hold while it runs.
  /// Those that are not null in `given`, which is empty or has a place for each, get no new memory.
  std::vector<Tensor> allocateOutputs(Call &call, std::span<const StoredRef> given = {}) const;
  /// Compiles for a completed call if it is the first, so that its run holds nobody up for long.
  void compileFirstPlan(const Call &call);
  /// Runs a completed call in the current stream. `onceLaunched` is called even if a host device
  /// then reports a bad index.
  void run(const Call &call, const std::function<void()> &onceLaunched = {});

private:
  jit::Program program;
  const runtime::SizeBinder binder;
  const std::vector<std::pair<size_t, trace::NumberUse>> narrowUses;
  const bool mayCompile;
  std::atomic<bool> isAllowed = true, needsFirstPlan;
  const std::vector<Guard> guards;
  const std::vector<StoredRef> captures;
};

/// The traces of one function. A size is fixed in them unless the user says that it varies, or it
/// has been seen to change.
class Specializer {
public:
  /// Adds the ops and outputs to a tracing that has its parameters.
  using Tracer = std::function<void(Tracing &)>;

  explicit Specializer(const Options &options);

  /// Null if none suits.
  std::shared_ptr<Variant> find(const Call &call);
  /// Traces the function for this call, unless another thread just has.
  std::shared_ptr<Variant> add(const Call &call, const Tracer &tracer);

private:
  using Axis = std::pair<int, int>;

  /// An axis's family, and its present size.
  using Kin = std::pair<int64_t, int64_t>;

  /// The symbol of each axis that varies. They are numbered in the axes' order.
  using Symbols = std::map<Axis, int>;

  /// Those of the trace that the same ops from other lines have for this call.
  std::optional<Symbols> symbolsOfTwin(const Call &call);
  Symbols symbolsFor(const Call &call, const std::set<Axis> &varying) const;
  std::set<Axis> varyingAxes(const Call &call);
  Kin kinOf(const Call &call, Axis axis) const;
  void tellApart(const Call &call, const std::set<Axis> &varying);
  std::set<Axis> reducedAxes(const Call &call, const Tracer &tracer) const;
  std::shared_ptr<Variant> trace(const Call &call, const Symbols &symbols,
                                 const Tracer &tracer) const;
  /// Decides which sizes vary.
  std::shared_ptr<Variant> traceAfresh(const Call &call, const Tracer &tracer);

  const Options options;
  const jit::Options programOptions;

  runtime::Mutex mutex;
  RecentList<std::shared_ptr<Variant>> variants;
  /// The first size seen at an argument's position, rank and axis, or -1 once it has changed.
  std::map<std::array<int, 3>, int64_t> sizesSeen;

  /// Held while tracing, which may call other compiled functions and evaluate other tensors.
  runtime::Turn tracingTurn;
  /// Axes of one family were equal in each trace where they varied. Both belong to `tracingTurn`.
  std::map<std::array<int, 3>, int64_t> families;
  int64_t familyCount = 0;
};

jit::Options programOptionsOf(const Options &options);

} // namespace solder::detail
