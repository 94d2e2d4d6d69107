#include "compiler/api/Specializer.h"

#include "compiler/api/Graph.h"

#include <algorithm>

namespace solder::detail {
namespace {

constexpr size_t kMostVariants = 64;

} // namespace

jit::Options programOptionsOf(const Options &options) {
  jit::Options result = jit::parseOptions(options.settings, jit::defaultOptions());
  result.compile.batchInvariant |= options.batch_invariant;
  result.tune |= options.tune;
  return result;
}

Call::Call(size_t inputCount, size_t outputCount) {
  inputs.reserve(inputCount);
  isScalar.reserve(inputCount);
  outputs.reserve(outputCount);
}

void Call::refuseDevice(const runtime::Device &other) const {
  throw Error("the call's tensors are on " + device->name() + " and " + other.name() +
              "; move one with Tensor::to");
}

void Call::addInput(const Stored &stored) {
  useDevice(*stored.device);
  inputs.push_back(stored.view());
  isScalar.push_back(false);
}

void Call::addScalar(const runtime::TensorView &scalar) {
  inputs.push_back(scalar);
  isScalar.push_back(true);
}

void Call::addOutput(const Stored &stored) {
  useDevice(*stored.device);
  outputs.push_back(stored.view());
}

Variant::Variant(trace::Trace trace, runtime::Device &device, const jit::Options &options,
                 std::vector<Guard> guards, std::vector<StoredRef> captures)
    : program(std::move(trace), device, options), binder(program.signature()),
      mayCompile(options.mayCompile), guards(std::move(guards)), captures(std::move(captures)) {}

bool Variant::suits(const Call &call) const {
  const runtime::Signature &signature = program.signature();
  if (call.inputs.size() + captures.size() != signature.inputs.size() ||
      (call.device && call.device != &program.device()))
    return false;
  std::array<int64_t, 16> few;
  std::vector<int64_t> many(signature.symbols.size() > few.size() ? signature.symbols.size() : 0);
  std::span sizes(many.empty() ? few.data() : many.data(), signature.symbols.size());
  for (size_t i = 0; i < call.inputs.size(); ++i)
    if (signature.inputs[i].isScalar != bool(call.isScalar[i]))
      return false;
  return binder.bind(call.inputs, sizes) &&
         std::ranges::all_of(guards, [&](auto &x) { return x.formula.evaluate(sizes) == x.value; });
}

jit::Program &Variant::complete(Call &call) {
  call.useDevice(program.device());
  for (const StoredRef &capture : captures)
    call.addInput(*capture);
  if (bool allowed = isCompilingAllowed(); allowed != isAllowed.load(std::memory_order_acquire)) {
    program.allowCompiling(allowed && mayCompile);
    isAllowed.store(allowed, std::memory_order_release);
  }
  return program;
}

std::vector<Tensor> Variant::allocateOutputs(Call &call) const {
  std::vector<Tensor> tensors;
  std::vector<int64_t> sizes = runtime::bindSizes(program.signature(), call.inputs);
  for (const runtime::Parameter &output : program.signature().outputs) {
    std::vector<int64_t> shape = runtime::evaluateShape(output, sizes);
    StoredRef stored =
        allocate(denseLayout(output.name, *call.device, output.dtype, std::span(shape)));
    call.addOutput(*stored);
    tensors.push_back(tensorOf(std::move(stored)));
  }
  return tensors;
}

void Variant::run(const Call &call, const std::function<void()> &onceLaunched) {
  runtime::Device &device = program.device();
  const Stream &stream = currentStream(device);
  runtime::RunOptions options{.stream = stream.handle()};
  if (const StreamScope *scope = currentScope(device))
    std::tie(options.workspace, options.workspaceBytes) = Access::workspace(*scope);

  runtime::Allocator adapter;
  if (const Allocator *allocator = currentAllocator()) {
    adapter = {[allocator, &stream](size_t bytes, runtime::Stream) {
                 return allocateFrom(*allocator, bytes, stream);
               },
               [allocator, &stream](void *memory, size_t bytes, runtime::Stream) {
                 allocator->free(memory, bytes, stream);
               }};
    options.allocator = &adapter;
  }

  // A host device's run is itself the wait, so its errors never reach another thread.
  runtime::ErrorFlag ownFlag(device);
  options.errorFlag = device.isHost() ? &ownFlag : Access::state(stream).errorFlag.get();
  program.run(call.inputs, call.outputs, options);
  if (onceLaunched)
    onceLaunched();
  ownFlag.check();
}

Specializer::Specializer(const Options &options)
    : options(options), programOptions(programOptionsOf(options)) {}

std::shared_ptr<Variant> Specializer::find(const Call &call) {
  std::lock_guard lock(slotsMutex);
  // Oldest first, so that the same arguments keep their plan, and so their bits.
  for (Slot &slot : slots) {
    if (slot.variant->suits(call)) {
      slot.lastUse = ++uses;
      return slot.variant;
    }
  }
  return nullptr;
}

std::shared_ptr<Variant> Specializer::add(const Call &call, const Tracer &tracer) {
  std::lock_guard tracingLock(tracingMutex);
  std::shared_ptr<Variant> variant = find(call), evicted;
  if (variant)
    return variant;
  std::set<Axis> varying = varyingAxes(call);
  // A fixed and a symbolic length are summed in different orders, so the one must never come first.
  if (programOptions.compile.batchInvariant && !options.fixed_sizes)
    varying.merge(reducedAxes(call, tracer));
  if (!varying.empty()) {
    try {
      variant = trace(call, varying, tracer);
    } catch (const Error &) {
      // Fixed sizes either serve, or give the error at the op that causes it, with real numbers.
    }
  }
  // Where a derived size happens to be 1 and broadcasts, only a fixed trace is right.
  if (!variant || !variant->suits(call))
    variant = trace(call, {}, tracer);

  std::lock_guard lock(slotsMutex);
  if (slots.size() == kMostVariants) {
    auto stalest = std::ranges::min_element(slots, {}, &Slot::lastUse);
    evicted = std::move(stalest->variant);
    slots.erase(stalest);
  }
  slots.push_back({variant, ++uses});
  return variant;
}

std::set<Specializer::Axis> Specializer::varyingAxes(const Call &call) {
  std::set<Axis> varying;
  for (auto [argument, axis] : options.varying) {
    int rank = argument >= 0 && argument < std::ssize(call.inputs) ? call.inputs[argument].rank : 0;
    if (axis < -rank || axis >= rank)
      throw Error("Options::varying names axis " + std::to_string(axis) + " of argument " +
                  std::to_string(argument) + ", which the call lacks");
    varying.emplace(argument, axis < 0 ? axis + rank : axis);
  }
  for (int argument = 0; argument < std::ssize(call.inputs) && !options.fixed_sizes; ++argument) {
    const runtime::TensorView &tensor = call.inputs[argument];
    for (int axis = 0; axis < tensor.rank; ++axis) {
      int64_t size = tensor.shape[axis];
      int64_t &seen = sizesSeen.try_emplace({argument, tensor.rank, axis}, size).first->second;
      seen = seen == size ? size : -1;
      // A 1 may be there to broadcast, which a symbol doesn't.
      if (seen < 0 && size != 1)
        varying.emplace(argument, axis);
    }
  }
  return varying;
}

/// The axes whose size is one that some reduction's length depends on.
std::set<Specializer::Axis> Specializer::reducedAxes(const Call &call, const Tracer &tracer) const {
  std::set<Axis> all, reduced;
  for (int argument = 0; argument < std::ssize(call.inputs); ++argument)
    for (int axis = 0; axis < call.inputs[argument].rank; ++axis)
      if (call.inputs[argument].shape[axis] != 1)
        all.emplace(argument, axis);
  std::shared_ptr<Variant> general;
  try {
    general = trace(call, all, tracer);
  } catch (const Error &) {
    return {};
  }
  const trace::Trace &traced = general->trace();
  std::set<int> symbols;
  for (const trace::Node &node : traced.nodes)
    for (int axis : trace::isReduction(node.op) ? node.axes : std::vector<int>())
      traced.nodes[node.args[0]].shape[axis].walk([&](const Atom &atom) {
        if (atom.kind == Atom::Kind::symbol)
          symbols.insert(atom.id);
      });
  for (auto [argument, axis] : all)
    if (symbols.contains(traced.signature.inputs[argument].shape[axis].asAtom()->id))
      reduced.emplace(argument, axis);
  return reduced;
}

std::shared_ptr<Variant> Specializer::trace(const Call &call, const std::set<Axis> &varying,
                                            const Tracer &tracer) const {
  Tracing tracing;
  tracing.device = call.device;
  // Sizes that are equal now share a symbol. If they ever differ, the trace no longer suits.
  auto symbolFor = [&](int64_t size) {
    auto id = std::ranges::find(tracing.sizes, size) - tracing.sizes.begin();
    if (id == std::ssize(tracing.sizes))
      tracing.sizes.push_back(size);
    return tracing.builder.symbol("n" + std::to_string(id));
  };
  for (int argument = 0; argument < std::ssize(call.inputs); ++argument) {
    const runtime::TensorView &tensor = call.inputs[argument];
    runtime::Shape shape(tensor.shape, tensor.shape + tensor.rank);
    for (int axis = 0; axis < tensor.rank; ++axis)
      if (varying.contains({argument, axis}))
        shape[axis] = symbolFor(tensor.shape[axis]);
    tracing.parameters.push_back(tracing.builder.input(
        {inputName(argument), tensor.dtype, std::move(shape), bool(call.isScalar[argument])}));
  }
  tracer(tracing);
  return std::make_shared<Variant>(
      tracing.builder.finish(), tracing.device ? *tracing.device : runtime::Device::preferred(),
      programOptions, std::move(tracing.guards), std::move(tracing.captures));
}

} // namespace solder::detail
