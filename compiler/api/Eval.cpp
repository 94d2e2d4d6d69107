// Computing pending tensors.

#include "compiler/api/Explain.h"
#include "compiler/api/Graph.h"
#include "compiler/api/Specializer.h"
#include "compiler/trace/Json.h"

#include <algorithm>
#include <list>
#include <map>
#include <unordered_set>

namespace solder {
namespace {

using namespace detail;

/// The traces of the graphs that were evaluated most recently.
class LazyCache {
public:
  static LazyCache &instance() {
    static auto *cache = new LazyCache;
    return *cache;
  }

  std::shared_ptr<Specializer> get(std::string key) {
    List evicted;
    std::lock_guard lock(mutex);
    if (auto found = index.find(key); found != index.end()) {
      recent.splice(recent.begin(), recent, found->second);
    } else {
      recent.emplace_front(std::move(key), std::make_shared<Specializer>(options));
      index.emplace(recent.front().first, recent.begin());
    }
    if (recent.size() > kMostGraphs) {
      index.erase(recent.back().first);
      evicted.splice(evicted.end(), recent, std::prev(recent.end()));
    }
    return recent.front().second;
  }

  void reset(const Options &newOptions) {
    List evicted;
    std::lock_guard lock(mutex);
    options = newOptions;
    index.clear();
    evicted.swap(recent);
  }

private:
  static constexpr size_t kMostGraphs = 512;
  using List = std::list<std::pair<std::string, std::shared_ptr<Specializer>>>;

  std::mutex mutex;
  Options options;
  List recent;
  std::unordered_map<std::string_view, List::iterator> index;
};

/// The program and the inputs that compute some values.
struct Evaluation {
  Evaluation(std::span<const ValueRef> roots, runtime::Device *outputDevice = nullptr)
      : graph(roots, Graph::Numbers::inputs), call(graph.inputs().size(), roots.size()) {
    if (std::ranges::any_of(roots, [](const ValueRef &root) { return root->tracing != 0; }))
      throw Error("a tensor has no elements while its function is being traced; "
                  "use `where` in place of a branch, and return what you want to read");
    for (runtime::Device *device : {graph.device(), outputDevice})
      if (device)
        call.useDevice(*device);
    if (!call.device)
      call.useDevice(runtime::Device::preferred());
    for (const Graph::Input &input : graph.inputs()) {
      if (input.stored)
        call.addInput(*input.stored);
      else
        call.addScalar({const_cast<uint64_t *>(&input.bits), input.dtype});
    }
    std::shared_ptr<Specializer> traces = LazyCache::instance().get(graph.key());
    variant = traces->find(call);
    if (!variant)
      variant = traces->add(
          call, [&](Tracing &tracing) { graph.replay(tracing.builder, tracing.parameters); });
    program = &variant->complete(call);
  }

  /// The user has no hold on a snapshot, so its own stream is ordered with this one here.
  void run(const std::function<void()> &onceLaunched) {
    runtime::Stream stream = currentStream(*call.device).handle();
    for (const Graph::Input &input : graph.inputs())
      if (input.stored && input.stored->savedIn)
        call.device->order(input.stored->savedIn->handle, stream);
    variant->run(call, onceLaunched);
    for (const Graph::Input &input : graph.inputs())
      if (input.stored && input.stored->savedIn)
        call.device->order(stream, input.stored->savedIn->handle);
  }

  Graph graph;
  Call call;
  std::shared_ptr<Variant> variant;
  jit::Program *program;
};

std::vector<ValueRef> valuesOf(Tensors tensors) {
  std::vector<ValueRef> values(tensors.size());
  std::transform(tensors.begin(), tensors.end(), values.begin(), valueOf);
  return values;
}

/// The value that an assignment stores, with its target's dtype and shape.
ValueRef assignedValue(const Assignment &assignment) {
  const Tensor &target = assignment.target;
  ValueRef value = valueOf(assignment.value);
  if (value->isWeak)
    value = valueOf(astype(assignment.value, target.dtype()));
  if (value->dtype != target.dtype())
    throw Error("assign: the target is " + std::string(nameOf(target.dtype())) + " and the value " +
                std::string(nameOf(value->dtype)) + "; convert it with astype");
  if (assignment.value.shape() == target.shape())
    return value;
  try {
    std::array operands = {tensorOf(std::move(value)), target};
    std::span<const int64_t> shape = handleOf(target).stored->shape();
    return valueOf(record(trace::Op::broadcast_to, operands,
                          share(trace::Attributes{.shape = {shape.begin(), shape.end()}})));
  } catch (const Error &error) {
    throw Error(std::string("assign: ") + error.what());
  }
}

/// The device of the first tensor that has one, or null.
runtime::Device *firstDevice(Tensors tensors) {
  for (const Tensor &tensor : tensors)
    if (const Handle *handle = Access::handle(tensor).get())
      if (runtime::Device *device = handle->device())
        return device;
  return nullptr;
}

void evalTogether(runtime::Device *device, std::span<Handle *const> handles) {
  std::vector<ValueRef> roots;
  for (const Handle *handle : handles)
    roots.push_back(handle->pending);
  Evaluation evaluation(roots, device);
  std::vector<Tensor> results;
  if (StoredRef dead = evaluation.graph.deadBuffer()) {
    evaluation.call.addOutput(*dead);
    results.push_back(tensorOf(std::move(dead)));
  } else {
    results = evaluation.variant->allocateOutputs(evaluation.call);
  }
  evaluation.run({});
  for (size_t i = 0; i < handles.size(); ++i) {
    // Other pending tensors may have been recorded from it.
    Value::makeRead(roots[i], handleOf(results[i]).stored);
    *handles[i] = std::move(handleOf(results[i]));
  }
}

} // namespace

void eval(Tensors tensors) {
  std::map<runtime::Device *, std::vector<Handle *>> pending;
  std::unordered_set<Handle *> seen;
  for (const Tensor &tensor : tensors) {
    if (Access::scalar(tensor))
      continue;
    // A weak value stays pending, since stored it would promote otherwise.
    Handle &handle = handleOf(tensor);
    if (handle.pending && !handle.pending->isWeak && seen.insert(&handle).second)
      pending[handle.device() ? handle.device() : firstDevice(tensors)].push_back(&handle);
  }
  for (const auto &[device, handles] : pending)
    evalTogether(device, handles);
}

void detail::evalOn(const Tensor &tensor, runtime::Device *fallback) {
  Handle *handle = Access::scalar(tensor) ? nullptr : &handleOf(tensor);
  if (handle && handle->pending && !handle->pending->isWeak)
    evalTogether(handle->device() ? handle->device() : fallback, {&handle, 1});
}

StoredRef detail::storedOf(const Tensor &tensor, runtime::Device *fallback) {
  evalOn(tensor, fallback);
  return tensor.is_stored() ? handleOf(tensor).stored
                            : storedOf(astype(tensor, tensor.dtype()), fallback);
}

void assign(const std::vector<Assignment> &assignments) {
  if (Tracing::current())
    throw Error("assign: a compiled function cannot write to memory; return the value, and give "
                "its target to Function::run as an output");
  if (assignments.empty())
    return;
  std::vector<Tensor> targets;
  for (const Assignment &assignment : assignments) {
    eval(assignment.target);
    if (!assignment.target.is_stored())
      throw Error("assign: the target is a scalar, which has no memory");
    targets.push_back(assignment.target);
  }
  std::vector<ValueRef> roots(assignments.size());
  std::ranges::transform(assignments, roots.begin(), assignedValue);

  Evaluation evaluation(roots, handleOf(targets[0]).device());
  for (const Tensor &target : targets)
    evaluation.call.addOutput(*handleOf(target).stored);
  Value::preserveReads(targets,
                       [&](const Value &read) { return evaluation.graph.isNeededLater(read); });
  // Each value then lies in its target. Other code may reuse a borrowed one, so that stands in only
  // for a value whose inputs are gone.
  evaluation.run([&] {
    auto isBorrowed = [](const Tensor &target) { return handleOf(target).stored->isBorrowed; };
    std::vector<bool> isLost;
    if (std::ranges::any_of(targets, isBorrowed))
      isLost = evaluation.graph.rootsReading(targets);
    for (bool borrowed : {true, false}) // A value with targets of both kinds ends at Solder's own.
      for (size_t i = 0; i < roots.size(); ++i)
        if (isBorrowed(targets[i]) == borrowed && (!borrowed || isLost[i]))
          Value::makeRead(roots[i], handleOf(targets[i]).stored);
  });
}

std::string explain(Tensors tensors) {
  std::vector<ValueRef> roots = valuesOf(tensors);
  Evaluation evaluation(roots);
  return detail::explain(*evaluation.program, evaluation.call.inputs, {});
}

std::string save_trace(Tensors tensors) {
  if (Tracing::current())
    throw Error("save_trace: for a compiled function, use Function::save_trace");
  std::vector<ValueRef> roots = valuesOf(tensors);
  Graph graph(roots, Graph::Numbers::constants);
  trace::Builder builder;
  std::vector<trace::NodeId> inputs;
  for (const Graph::Input &input : graph.inputs())
    inputs.push_back(addInput(builder, *input.stored));
  graph.replay(builder, inputs);
  return trace::save(builder.finish());
}

void set_lazy_options(const Options &options) {
  if (!options.varying.empty())
    throw Error(
        "set_lazy_options: `varying` names a function's arguments, and lazy tensors have none");
  programOptionsOf(options); // Refuses bad settings now, not at each later use.
  LazyCache::instance().reset(options);
}

} // namespace solder
