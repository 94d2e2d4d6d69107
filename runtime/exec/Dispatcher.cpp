#include "runtime/exec/Dispatcher.h"
#include "runtime/IndexErrors.h"
#include "runtime/exec/Shapes.h"

#include <solder/error.h>

namespace solder::runtime {

/// What one call in progress needs, kept for the next so that a warm call only patches addresses.
struct Dispatcher::Caller {
  Operands operands;
  std::vector<int64_t> symbols;
  Binding binding;
  bool hasWork = false;
  /// The part of the GPU that the binding was chosen for, if that mattered.
  std::optional<uint64_t> partition;
};

Dispatcher::Dispatcher(const Signature &signature, Device &device)
    : declared(signature), owner(device) {}

Dispatcher::~Dispatcher() = default;

std::unique_ptr<Dispatcher::Caller> Dispatcher::takeCaller() {
  std::lock_guard lock(mutex);
  if (idle.empty())
    return std::make_unique<Caller>(Caller{Operands(declared)});
  std::unique_ptr<Caller> caller = std::move(idle.back());
  idle.pop_back();
  return caller;
}

void Dispatcher::choosePlan(Caller &caller, Purpose purpose, Stream stream) {
  caller.hasWork = caller.operands.hasWork();
  caller.partition.reset();
  if (!caller.hasWork)
    return;
  auto matched = [&](ExecutableRef plan) {
    if (!plan->matcher().accepts(caller.operands, Fit::valid, caller.symbols))
      throw Error("internal error: a plan refuses the call that it was made for, with " +
                  callText(caller.operands));
    return plan;
  };
  ExecutableRef usual = plans.find(caller.operands, Fit::good, caller.symbols);
  if (!usual) {
    usual = matched(obtain(caller.operands, purpose, stream));
    plans.add(usual);
  }
  if (purpose == Purpose::warmUp)
    plans.pin(usual);
  if (usual->needsRoom())
    caller.partition = owner.partitionOf(stream);
  caller.binding.bind(std::move(usual), caller.symbols);
  // The substitutes stay out of `plans`, so that they never slow a call that has the whole GPU.
  while (std::optional<Target> smaller = caller.binding.smallerTargetFor(stream)) {
    ExecutableRef plan = matched(obtainSmaller(caller.operands, *smaller, purpose, stream));
    caller.binding.bind(std::move(plan), caller.symbols);
  }
  caller.binding.tagSites(
      [&](const Site &site) { return sites.tagOf(site.node, [&] { return textOf(site); }); });
}

void Dispatcher::run(Views inputs, Views outputs, const RunOptions &options) {
  reportIndexErrors();
  // An exception drops the caller, and with it any half-updated state.
  std::unique_ptr<Caller> caller = takeCaller();
  bool isNew = caller->operands.update(inputs, outputs, Operands::Use::run) ||
               (caller->partition && caller->partition != owner.partitionOf(options.stream));
  if (isNew)
    choosePlan(*caller, Purpose::run, options.stream);
  if (caller->hasWork)
    caller->binding.launch(caller->operands, options);

  std::lock_guard lock(mutex);
  if (isNew || lastCaller != caller.get()) {
    lastCaller = caller.get();
    if (caller->hasWork)
      lastPlan = caller->binding.executable();
    else
      lastPlan.reset();
    lastSymbols = caller->symbols;
  }
  idle.push_back(std::move(caller));
}

Binding Dispatcher::prepare(Views inputs, Views outputs, Purpose purpose, Stream stream) {
  reportIndexErrors();
  Caller caller = {Operands(declared)};
  caller.operands.update(inputs, outputs, Operands::Use::describe);
  choosePlan(caller, purpose, stream);
  if (purpose == Purpose::warmUp && caller.hasWork)
    caller.binding.reserve(stream);
  return std::move(caller.binding);
}

void Dispatcher::synchronize(Stream stream) {
  owner.synchronize(stream);
  reportIndexErrors(owner, stream);
}

std::string Dispatcher::describe() const {
  Binding binding;
  if (std::lock_guard lock(mutex); lastPlan)
    binding.bind(lastPlan, lastSymbols);
  return binding.describe();
}

std::string Dispatcher::callText(const Operands &operands) {
  const Signature &signature = operands.signature();
  std::string text;
  auto list = [&](const char *role, std::span<const Parameter> parameters,
                  std::span<const Operand> tensors) {
    for (size_t i = 0; i < tensors.size(); ++i)
      if (!parameters[i].isScalar)
        text += (text.empty() ? "" : "; ") + labelOf(role, i, parameters[i]) + " of shape " +
                listText(tensors[i].shape) + ", strides " + listText(tensors[i].strides) +
                ", alignment " + std::to_string(tensors[i].alignment);
  };
  list("input", signature.inputs, operands.inputs());
  list("output", signature.outputs, operands.outputs());
  for (const Overlap &overlap : operands.overlaps())
    text += "; output " + std::to_string(overlap.output) + " overlapping input " +
            std::to_string(overlap.input);
  return text;
}

} // namespace solder::runtime
