#include "compiler/jit/Program.h"
#include "compiler/jit/DiskCache.h"
#include "compiler/jit/Parallel.h"
#include "compiler/jit/Request.h"
#include "compiler/jit/Tuner.h"
#include "runtime/Counters.h"
#include "runtime/exec/Dispatcher.h"

#include <solder/error.h>

namespace solder::jit {

using runtime::Counters;
using runtime::ExecutableRef;
using runtime::Fit;
using runtime::Operands;
using Purpose = runtime::Dispatcher::Purpose;

/// A base class, so that the trace exists before the dispatcher that borrows its signature.
struct TraceHolder {
  const trace::Trace trace;
};

/// Looks for a plan in the process's cache, then on disk, and then compiles one.
class Program::Impl final : public TraceHolder, public runtime::Dispatcher {
public:
  Impl(trace::Trace source, runtime::Device &device, Options settings)
      : TraceHolder{std::move(source)}, Dispatcher(trace.signature, device),
        mayCompile(settings.mayCompile), options(std::move(settings)) {
    options.tune &= isTunable(options.compile);
    if (!options.tune && isTunable(options.compile))
      winners = winnersFor(device.target());
    family = familyOf(trace, device, options.compile,
                      options.tune ? "tuned"
                      : winners    ? winners->digest
                                   : "");
  }

  using Dispatcher::plans;
  std::atomic<bool> mayCompile;
  std::atomic<int64_t> compilations = 0;

private:
  ExecutableRef obtain(const Operands &call, Purpose purpose, runtime::Stream stream) override {
    bool canCompile = mayCompile || purpose == Purpose::warmUp;
    std::vector<int64_t> symbols;
    if (ExecutableRef own = canCompile ? nullptr : plans.find(call, Fit::valid, symbols))
      return own;
    if (ExecutableRef plan = findInMemory(call, Fit::good))
      return plan;

    std::lock_guard lock(family->missMutex);
    ExecutableRef plan = findCached(call, Fit::good);
    if (!plan)
      plan = canCompile ? compile(call, stream) : findCached(call, Fit::valid);
    if (!plan)
      throw Error("compiling is switched off, and no plan accepts " + callText(call) +
                  "; warm the program up for such a call first");
    family->plans.add(plan);
    return plan;
  }

  ExecutableRef findInMemory(const Operands &call, Fit fit) {
    std::vector<int64_t> symbols;
    ExecutableRef plan = family->plans.find(call, fit, symbols);
    if (plan)
      runtime::count(&Counters::memoryHits);
    return plan;
  }

  ExecutableRef findCached(const Operands &call, Fit fit) {
    ExecutableRef plan = findInMemory(call, fit);
    if (plan || !options.diskCache)
      return plan;
    DiskCache(family->key).search([&](codegen::Result &stored) {
      std::vector<int64_t> symbols;
      if (!runtime::Matcher(stored.plan).accepts(call, fit, symbols))
        return false;
      plan = std::make_shared<CompiledPlan>(std::move(stored), device());
      runtime::count(&Counters::diskHits);
      return true;
    });
    return plan;
  }

  ExecutableRef compile(const Operands &call, runtime::Stream stream) {
    codegen::Request request = makeRequest(trace, device().target(), call, options.compile);
    if (winners)
      applyWinners(*winners, request.options);
    auto build = [this](const codegen::Request &variant) { return compileAndLoad(variant); };
    CompiledRef plan =
        options.tune ? tune({request, call, device(), stream, build, options.onTuningProgress})
                     : build(request);
    if (options.diskCache)
      DiskCache(family->key).store(plan->plan(), plan->kernels);
    return plan;
  }

  CompiledRef compileAndLoad(const codegen::Request &request) {
    ++compilations;
    runtime::count(&Counters::compilations);
    codegen::Result result = codegen::compile(request);
    // The caches compare calls with the arrangement that was asked for.
    result.plan.arrangement = request.arrangement;
    std::vector<runtime::Module> &modules = result.plan.modules;
    if (!device().isHost())
      forEachInParallel(modules.size(), [&](size_t i) { device().assemble(modules[i]); });
    return std::make_shared<CompiledPlan>(std::move(result), device());
  }

  Options options;
  /// Those known when the program was made. Null if it tunes, or may use none.
  std::shared_ptr<const Winners> winners;
  std::shared_ptr<Family> family;
};

Program::Program(trace::Trace trace, runtime::Device &device, Options options)
    : impl(std::make_unique<Impl>(std::move(trace), device, std::move(options))) {}

Program::~Program() = default;

const trace::Trace &Program::trace() const { return impl->trace; }
const runtime::Signature &Program::signature() const { return impl->signature(); }
runtime::Device &Program::device() const { return impl->device(); }

void Program::run(runtime::Views inputs, runtime::Views outputs,
                  const runtime::RunOptions &options) {
  impl->run(inputs, outputs, options);
}

void Program::synchronize(runtime::Stream stream) { impl->synchronize(stream); }
void Program::poll() { impl->poll(); }

void Program::warmUp(runtime::Views inputs, runtime::Views outputs, runtime::Stream stream) {
  impl->prepare(inputs, outputs, Purpose::warmUp, stream);
}

size_t Program::workspaceBytes(runtime::Views inputs, runtime::Views outputs) {
  return impl->prepare(inputs, outputs, Purpose::query).scratchBytes();
}

std::vector<KernelReport> Program::explain(runtime::Views inputs, runtime::Views outputs) {
  ExecutableRef plan = impl->prepare(inputs, outputs, Purpose::query).executable();
  return plan ? static_cast<const CompiledPlan &>(*plan).kernels : std::vector<KernelReport>();
}

void Program::allowCompiling(bool mayCompile) { impl->mayCompile = mayCompile; }
std::string Program::describe() const { return impl->describe(); }
int64_t Program::compilations() const { return impl->compilations; }

std::vector<runtime::Plan> Program::plans() const {
  std::vector<runtime::Plan> copies;
  for (const ExecutableRef &executable : impl->plans.all())
    // The plan may have been compiled for an equal trace with other names.
    copies.emplace_back(executable->plan()).signature = signature();
  return copies;
}

void clearPlanCache() {
  forgetFamilies();
  runtime::Workspaces::releaseAll();
}

} // namespace solder::jit
