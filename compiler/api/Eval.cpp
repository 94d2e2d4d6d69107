// Computing pending tensors.

#include "compiler/api/Claim.h"
#include "compiler/api/Evaluation.h"
#include "compiler/api/Profile.h"
#include "compiler/report/ExplanationJson.h"
#include "compiler/report/ExplanationText.h"
#include "compiler/trace/Json.h"

#include <algorithm>
#include <map>
#include <unordered_set>

namespace solder {
namespace {

using namespace detail;

std::vector<ValueRef> valuesOf(Tensors tensors) {
  std::vector<ValueRef> values(tensors.size());
  std::transform(tensors.begin(), tensors.end(), values.begin(), valueOf);
  return values;
}

/// The device of the first tensor that has one, or null.
runtime::Device *firstDevice(Tensors tensors) {
  for (const Tensor &tensor : tensors)
    if (const Handle *handle = Access::handle(tensor).get())
      if (runtime::Device *device = handle->device())
        return device;
  return nullptr;
}

/// The handle of a tensor that is yet to be stored, or null. A weak value stays pending, since
/// stored it would promote otherwise.
Handle *handleToStore(const Tensor &tensor) {
  if (Access::scalar(tensor))
    return nullptr;
  Handle &handle = handleOf(tensor);
  const ValueRef value = handle.pendingValue();
  return value && !value->isWeak ? &handle : nullptr;
}

/// False, with nothing run, if another thread changed the graph meanwhile.
bool tryToEvaluate(runtime::Device *device, std::span<Handle *const> all) {
  std::vector<Handle *> handles;
  std::vector<ValueRef> roots;
  for (Handle *handle : all) {
    if (ValueRef value = handle->pendingValue()) {
      handles.push_back(handle);
      roots.push_back(std::move(value));
    }
  }
  if (roots.empty())
    return true;

  Evaluation evaluation(roots, device, /*runs=*/true);
  std::vector<StoredRef> dead = evaluation.graph.deadBuffers();
  std::vector<ValueRef> overwritten;
  for (StoredRef &buffer : dead) {
    if (buffer && buffer->device == evaluation.call.device)
      std::ranges::move(evaluation.graph.readsOf(buffer), std::back_inserter(overwritten));
    else
      buffer = nullptr;
  }
  const std::vector<Tensor> results = evaluation.allocateOutputs(dead);
  evaluation.variant->compileFirstPlan(evaluation.call);
  const Claim claim(&evaluation.graph, std::move(overwritten));
  if (!claim.isHeld())
    return false;
  auto settle = [&] {
    evaluation.settleCarried();
    for (size_t i = 0; i < handles.size(); ++i) {
      const StoredRef &result = handleOf(results[i]).stored();
      // Other pending tensors may have been recorded from it.
      if (handles[i]->settle(result))
        Value::makeRead(roots[i], result);
    }
  };
  // After a bad index the tensors stay pending, unless what they were computed from is gone.
  if (claim.overwritten().empty()) {
    evaluation.variant->run(evaluation.call);
    settle();
  } else {
    evaluation.variant->run(evaluation.call, std::cref(settle));
  }
  return true;
}

void evalTogether(runtime::Device *device, std::span<Handle *const> handles) {
  while (!tryToEvaluate(device, handles))
    continue;
}

} // namespace

void eval(Tensors tensors) {
  std::map<runtime::Device *, std::vector<Handle *>> pending;
  std::unordered_set<Handle *> seen;
  for (const Tensor &tensor : tensors)
    if (Handle *handle = handleToStore(tensor); handle && seen.insert(handle).second)
      pending[handle->device() ? handle->device() : firstDevice(tensors)].push_back(handle);
  for (const auto &[device, handles] : pending)
    evalTogether(device, handles);
}

void detail::evalOn(const Tensor &tensor, runtime::Device *fallback) {
  if (Handle *handle = handleToStore(tensor))
    evalTogether(handle->device() ? handle->device() : fallback, {&handle, 1});
}

StoredRef detail::storedOf(const Tensor &tensor, runtime::Device *fallback) {
  evalOn(tensor, fallback);
  return tensor.is_stored() ? handleOf(tensor).stored()
                            : storedOf(astype(tensor, tensor.dtype()), fallback);
}

std::string explain(Tensors tensors) {
  std::vector<ValueRef> roots = valuesOf(tensors);
  Evaluation evaluation(roots, nullptr, /*runs=*/false);
  return report::briefText(
      report::explain(*evaluation.program, evaluation.call.inputs, {}, report::Figures::ofPlan));
}

std::string explain_json(Tensors tensors) {
  std::vector<ValueRef> roots = valuesOf(tensors);
  Evaluation evaluation(roots, nullptr, /*runs=*/false);
  return report::jsonText(
      report::explain(*evaluation.program, evaluation.call.inputs, {}, report::Figures::ofCall));
}

Profile profile(Tensors tensors) {
  // Another thread may change the graph until it is claimed.
  while (true) {
    std::vector<ValueRef> roots = valuesOf(tensors);
    Evaluation evaluation(roots, nullptr, /*runs=*/false);
    if (const Claim claim(&evaluation.graph, {}); claim.isHeld())
      return profileOf(*evaluation.program, evaluation.call);
  }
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

} // namespace solder
