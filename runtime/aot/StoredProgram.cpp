#include "runtime/aot/StoredProgram.h"
#include "runtime/file/PlanChecks.h"

#include <solder/error.h>

#include <algorithm>
#include <set>

namespace solder::runtime {
namespace {

Device &firstSuited(std::span<const Plan> plans) {
  for (const std::string &name : Device::present()) {
    Device &device = Device::named(name);
    if (std::ranges::any_of(
            plans, [&](const Plan &plan) { return whyUnsuited(plan, device.target()).empty(); }))
      return device;
  }
  return Device::preferred();
}

} // namespace

std::unique_ptr<StoredProgram> StoredProgram::load(std::vector<Plan> plans, Device *device) {
  Device &chosen = device ? *device : firstSuited(plans);
  std::vector<ExecutableRef> executables;
  std::set<std::string> refusals;
  for (Plan &plan : plans) {
    if (std::string why = whyUnsuited(plan, chosen.target()); !why.empty())
      refusals.insert(why);
    else
      executables.push_back(std::make_shared<Executable>(std::move(plan), chosen));
  }
  if (!executables.empty())
    return std::unique_ptr<StoredProgram>(new StoredProgram(executables, chosen));
  std::string reasons;
  for (const std::string &why : refusals)
    reasons += (reasons.empty() ? ": " : "; ") + why;
  throw Error("no plan in the file runs on " + chosen.name() + reasons);
}

// The plans are pinned, so the first, whose signature this borrows, stays.
StoredProgram::StoredProgram(const std::vector<ExecutableRef> &executables, Device &device)
    : Dispatcher(executables.front()->plan().signature, device) {
  for (const ExecutableRef &executable : executables)
    plans.pin(executable);
}

ExecutableRef StoredProgram::obtain(const Operands &operands, Purpose /*purpose*/,
                                    Stream /*stream*/) {
  std::vector<int64_t> symbols;
  if (ExecutableRef plan = plans.find(operands, Fit::valid, symbols))
    return plan;
  throw Error("no plan in the file accepts " + callText(operands) +
              "; compile the file for these sizes and layouts too");
}

ExecutableRef StoredProgram::obtainSmaller(const Operands &operands, const Target &smaller,
                                           Purpose /*purpose*/, Stream stream) {
  std::vector<int64_t> symbols;
  Binding trial;
  for (const ExecutableRef &plan : plans.all()) {
    if (!plan->matcher().accepts(operands, Fit::valid, symbols))
      continue;
    trial.bind(plan, symbols);
    if (!trial.smallerTargetFor(stream))
      return plan;
  }
  throw Error("the file's plans for " + callText(operands) +
              " have a cluster or a cooperative launch that is too large for the stream's " +
              std::to_string(smaller.multiprocessors) +
              " multiprocessors; compile the file again, which adds plans that fit anywhere");
}

} // namespace solder::runtime
