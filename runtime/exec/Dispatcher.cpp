#include "runtime/exec/Dispatcher.h"
#include "runtime/exec/Sizes.h"

#include <solder/error.h>

namespace solder::runtime {

/// What one call in progress needs, kept for the next so that a warm call only patches addresses.
struct Dispatcher::Caller {
  Operands operands;
  std::vector<int64_t> symbols;
  Binding binding;
  bool hasWork = false;
};

Dispatcher::Dispatcher(const Signature &signature, Device &device)
    : declared(signature), owner(device), flag(std::make_shared<ErrorFlag>(device)) {}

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
  if (!caller.hasWork)
    return;
  ExecutableRef plan = plans.find(caller.operands, Fit::good, caller.symbols);
  if (!plan) {
    plan = obtain(caller.operands, purpose, stream);
    if (!plan->matcher().accepts(caller.operands, Fit::valid, caller.symbols))
      throw Error("internal error: a plan refuses the call that it was made for, with " +
                  callText(caller.operands));
    plans.add(plan);
  }
  caller.binding.bind(std::move(plan), caller.symbols);
}

void Dispatcher::run(Views inputs, Views outputs, const RunOptions &options) {
  // An exception drops the caller, and with it any half-updated state.
  std::unique_ptr<Caller> caller = takeCaller();
  bool isNew = caller->operands.update(inputs, outputs, Operands::Use::run);
  if (isNew)
    choosePlan(*caller, Purpose::run, options.stream);
  if (caller->hasWork)
    caller->binding.launch(caller->operands, options, flag);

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
  Caller caller = {Operands(declared)};
  caller.operands.update(inputs, outputs, Operands::Use::describe);
  choosePlan(caller, purpose, stream);
  if (purpose == Purpose::warmUp && caller.hasWork) {
    plans.pin(caller.binding.executable());
    caller.binding.reserve(stream, *flag);
  }
  return std::move(caller.binding);
}

void Dispatcher::synchronize(Stream stream) {
  owner.synchronize(stream);
  poll();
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
