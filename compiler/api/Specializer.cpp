#include "compiler/api/Specializer.h"

#include "compiler/api/Graph.h"
#include "compiler/api/Numbers.h"
#include "compiler/api/Scopes.h"
#include "runtime/IndexErrors.h"

#include <algorithm>

namespace solder::detail {
namespace {

constexpr size_t kMostVariants = 64;

/// The sizes of the axes that a node combines elements along.
trace::Shape reducedLengths(const trace::Node &node, const std::vector<trace::Node> &nodes) {
  trace::Shape lengths;
  if (trace::isProduct(node.op)) {
    auto place = node.axes.begin();
    for (trace::NodeId arg : node.args)
      for (const Formula &size : nodes[arg].shape)
        if (*place++ >= std::ssize(node.shape))
          lengths.push_back(size);
  } else if (trace::isReduction(node.op) || trace::familyOf(node.op) == trace::Family::scan) {
    for (int axis : node.axes)
      lengths.push_back(nodes[node.args[0]].shape[axis]);
  }
  return lengths;
}

} // namespace

jit::Options programOptionsOf(const Options &options) {
  jit::Options result = jit::parseOptions(options.settings, jit::defaultOptions());
  result.compile.batchInvariant |= options.batch_invariant;
  result.tune |= options.tune;
  result.cudaGraph |= options.cuda_graph;
  return result;
}

Call::Call(size_t inputCount, size_t outputCount) {
  inputs.reserve(inputCount);
  isScalar.reserve(inputCount);
  read.reserve(inputCount);
  outputs.reserve(outputCount);
  written.reserve(outputCount);
}

void Call::refuseDevice(const runtime::Device &other) const {
  throw Error("the call's tensors are on " + device->name() + " and " + other.name() +
              "; move one with Tensor::to");
}

void Call::addInput(const Stored &stored) {
  useDevice(*stored.device);
  inputs.push_back(stored.view());
  isScalar.push_back(false);
  if (stored.allocation)
    read.push_back(stored.allocation);
}

void Call::addScalar(const runtime::TensorView &scalar) {
  inputs.push_back(scalar);
  isScalar.push_back(true);
}

void Call::addSize(int64_t size) {
  auto *shape = std::pmr::polymorphic_allocator<int64_t>(&memory).allocate(2);
  shape[0] = size;
  shape[1] = 0;
  inputs.push_back({nullptr, DType::u8, 2, shape});
  isScalar.push_back(false);
  ++sizeCount;
}

void Call::addOutput(const Stored &stored) {
  if (stored.isReadOnly)
    throw Error("cannot write to output " + std::to_string(outputs.size()) +
                ": its memory is read-only");
  useDevice(*stored.device);
  outputs.push_back(stored.view());
  if (stored.allocation)
    written.push_back(stored.allocation);
}

Variant::Variant(trace::Trace trace, runtime::Device &device, const jit::Options &options,
                 std::vector<Guard> guards, std::vector<StoredRef> captures,
                 std::vector<WriteTarget> targets, Fixed fixed)
    : targets(std::move(targets)), fixed(std::move(fixed)),
      program(std::move(trace), device, options), binder(program.signature()),
      narrowUses(trace::narrowUsesOfScalars(program.trace())), mayCompile(options.mayCompile),
      // Tuning is left to the run, which knows the stream.
      needsFirstPlan(!options.tune), guards(std::move(guards)), captures(std::move(captures)) {}

bool Variant::suits(const Call &call) const {
  const runtime::Signature &signature = program.signature();
  if (call.inputs.size() + captures.size() != signature.inputs.size() ||
      (call.device && call.device != &program.device()) || call.fixed != fixed.inputs)
    return false;
  std::array<int64_t, 16> few;
  std::vector<int64_t> many(signature.symbols.size() > few.size() ? signature.symbols.size() : 0);
  std::span sizes(many.empty() ? few.data() : many.data(), signature.symbols.size());
  for (size_t i = 0; i < call.inputs.size(); ++i)
    if (signature.inputs[i].isScalar != bool(call.isScalar[i]))
      return false;
  return binder.tryBind(call.inputs, sizes) &&
         std::ranges::all_of(guards, [&](auto &x) { return x.formula.evaluate(sizes) == x.value; });
}

jit::Program &Variant::complete(Call &call) {
  for (const auto &[position, use] : narrowUses)
    use.check(loadElement(call.inputs[position].data, call.inputs[position].dtype));
  call.useDevice(program.device());
  for (const StoredRef &capture : captures)
    call.addInput(*capture);
  if (bool allowed = isCompilingAllowed(); allowed != isAllowed.load(std::memory_order_acquire)) {
    program.allowCompiling(allowed && mayCompile);
    isAllowed.store(allowed, std::memory_order_release);
  }
  return program;
}

std::vector<Tensor> Variant::allocateOutputs(Call &call, std::span<const StoredRef> given) const {
  std::vector<Tensor> tensors;
  std::vector<int64_t> sizes = runtime::bindSizes(program.signature(), call.inputs);
  for (const runtime::Parameter &output :
       std::span(program.signature().outputs).subspan(call.outputs.size())) {
    StoredRef stored = given.empty() ? nullptr : given[call.outputs.size()];
    if (!stored) {
      std::vector<int64_t> shape = runtime::evaluateShape(output, sizes);
      stored = allocate(denseLayout(output.name, *call.device, output.dtype, std::span(shape)));
    }
    call.addOutput(*stored);
    tensors.push_back(tensorOf(std::move(stored)));
  }
  return tensors;
}

void Variant::compileFirstPlan(const Call &call) {
  if (!needsFirstPlan)
    return;
  program.workspaceBytes(call.inputs, call.outputs, currentStream(program.device()).handle());
  needsFirstPlan = false;
}

void Variant::run(const Call &call, const std::function<void()> &onceLaunched) {
  runtime::Device &device = program.device();
  const Stream &stream = currentStream(device);
  StreamState &state = Access::state(stream);
  const runtime::Capture capture = state.enter();
  for (Allocation *allocation : call.read)
    allocation->useIn(state, capture);
  for (Allocation *allocation : call.written) {
    allocation->useIn(state, capture);
    allocation->markWritten();
  }
  runtime::RunOptions options{.stream = state.handle, .capture = capture};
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

  program.run(call.inputs, call.outputs, options);
  if (onceLaunched)
    onceLaunched();
  // A host device's run is itself the wait.
  if (device.isHost())
    runtime::reportIndexErrors();
}

Specializer::Specializer(const Options &options)
    : options(options), programOptions(programOptionsOf(options)) {}

std::shared_ptr<Variant> Specializer::find(const Call &call) {
  std::lock_guard lock(mutex);
  // Oldest first, so that the same arguments keep their plan, and so their bits.
  auto *found = variants.use([&](const auto &variant) {
    return variant->fixed.places == call.places && variant->suits(call);
  });
  return found ? *found : nullptr;
}

std::shared_ptr<Variant> Specializer::add(const Call &call, const Tracer &tracer) {
  std::lock_guard tracingLock(tracingTurn);
  std::shared_ptr<Variant> variant = find(call), evicted;
  if (variant)
    return variant;
  // With the same symbols it shares the twin's plans, and so its bits.
  const std::optional<Symbols> symbols = symbolsOfTwin(call);
  variant = symbols ? trace(call, *symbols, tracer) : traceAfresh(call, tracer);

  std::lock_guard lock(mutex);
  if (variants.size() == kMostVariants)
    evicted = variants.takeIdlest();
  return variants.add(variant);
}

std::optional<Specializer::Symbols> Specializer::symbolsOfTwin(const Call &call) {
  std::lock_guard lock(mutex);
  const auto *twin = variants.use([&](const auto &variant) { return variant->suits(call); });
  if (!twin)
    return std::nullopt;
  Symbols symbols;
  for (int argument = 0; argument < std::ssize(call.inputs); ++argument)
    for (int axis = 0; axis < call.inputs[argument].rank; ++axis)
      if (const auto symbol = (*twin)->trace().signature.inputs[argument].shape[axis].asAtom())
        symbols[{argument, axis}] = symbol->id;
  return symbols;
}

/// Sizes that were always equal share a symbol. If they ever differ, the trace no longer suits.
Specializer::Symbols Specializer::symbolsFor(const Call &call,
                                             const std::set<Axis> &varying) const {
  std::map<Kin, int> numbers;
  Symbols symbols;
  for (Axis axis : varying)
    symbols[axis] = numbers.try_emplace(kinOf(call, axis), int(numbers.size())).first->second;
  return symbols;
}

std::shared_ptr<Variant> Specializer::traceAfresh(const Call &call, const Tracer &tracer) {
  std::shared_ptr<Variant> variant;
  std::set<Axis> varying = varyingAxes(call);
  // A fixed and a symbolic length are summed in different orders, so the one must never come first.
  if (programOptions.compile.batchInvariant && !options.fixed_sizes)
    varying.merge(reducedAxes(call, tracer));
  if (!varying.empty()) {
    try {
      variant = trace(call, symbolsFor(call, varying), tracer);
    } catch (const Error &) {
      // Fixed sizes either serve, or give the error at the op that causes it, with real numbers.
    }
  }
  // Where a derived size happens to be 1 and broadcasts, only a fixed trace is right.
  if (!variant || !variant->suits(call))
    return trace(call, {}, tracer);
  tellApart(call, varying);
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
  const auto tensors = int(call.inputs.size() - call.sizeCount);
  for (int argument = tensors; argument < std::ssize(call.inputs); ++argument)
    varying.emplace(argument, 0);
  std::lock_guard lock(mutex);
  for (int argument = 0; argument < tensors && !options.fixed_sizes; ++argument) {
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

Specializer::Kin Specializer::kinOf(const Call &call, Axis axis) const {
  const runtime::TensorView &tensor = call.inputs[axis.first];
  auto known = families.find({axis.first, tensor.rank, axis.second});
  return {known == families.end() ? 0 : known->second, tensor.shape[axis.second]};
}

/// Otherwise independent sizes would take a trace for each way in which some can happen to agree.
void Specializer::tellApart(const Call &call, const std::set<Axis> &varying) {
  std::map<Kin, int64_t> renumbered;
  for (Axis axis : varying) {
    auto [entry, isNew] = renumbered.try_emplace(kinOf(call, axis), familyCount + 1);
    familyCount += isNew ? 1 : 0;
    families[{axis.first, call.inputs[axis.first].rank, axis.second}] = entry->second;
  }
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
    general = trace(call, symbolsFor(call, all), tracer);
  } catch (const Error &) {
    return {};
  }
  const trace::Trace &traced = general->trace();
  std::set<int> symbols;
  for (const trace::Node &node : traced.nodes)
    for (const Formula &length : reducedLengths(node, traced.nodes))
      length.walk([&](const Atom &atom) {
        if (atom.kind == Atom::Kind::symbol)
          symbols.insert(atom.id);
      });
  for (auto [argument, axis] : all)
    if (symbols.contains(traced.signature.inputs[argument].shape[axis].asAtom()->id))
      reduced.emplace(argument, axis);
  return reduced;
}

std::shared_ptr<Variant> Specializer::trace(const Call &call, const Symbols &symbols,
                                            const Tracer &tracer) const {
  Tracing tracing;
  tracing.device = call.device;
  tracing.fixed.inputs = call.fixed;
  tracing.fixed.places = call.places;
  tracing.usesEveryLine = usesEveryLine(programOptions);
  for (int argument = 0; argument < std::ssize(call.inputs); ++argument) {
    const runtime::TensorView &tensor = call.inputs[argument];
    runtime::Shape shape(tensor.shape, tensor.shape + tensor.rank);
    for (int axis = 0; axis < tensor.rank; ++axis)
      if (const auto symbol = symbols.find({argument, axis}); symbol != symbols.end()) {
        shape[axis] = tracing.builder.symbol("n" + std::to_string(symbol->second));
        if (symbol->second == std::ssize(tracing.sizes))
          tracing.sizes.push_back(tensor.shape[axis]);
      }
    tracing.parameters.push_back(tracing.builder.input(
        {inputName(argument), tensor.dtype, std::move(shape), bool(call.isScalar[argument])}));
  }
  tracing.builder.examples = tracing.sizes;
  tracer(tracing);
  return std::make_shared<Variant>(
      tracing.builder.finish(), tracing.device ? *tracing.device : runtime::Device::preferred(),
      programOptions, std::move(tracing.guards), std::move(tracing.captures),
      std::move(tracing.targets), std::move(tracing.fixed));
}

} // namespace solder::detail
