#include "compiler/jit/Program.h"
#include "compiler/jit/CompileLog.h"
#include "compiler/jit/DiskCache.h"
#include "compiler/jit/FiniteCheck.h"
#include "compiler/jit/Parallel.h"
#include "compiler/jit/Request.h"
#include "compiler/jit/Tuner.h"
#include "compiler/trace/Origins.h"
#include "runtime/Counters.h"
#include "runtime/exec/Dispatcher.h"

#include <solder/error.h>

#include <map>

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
    whole = familyOf(trace, device, device.target(), options.compile,
                     options.tune ? "tuned"
                     : winners    ? winners->digest
                                  : "");
    if (options.checkFinite)
      finiteCheck.emplace(trace, device, options);
  }

  bool replays() const { return options.cudaGraph && !device().isHost(); }
  const CompileOptions &compileOptions() const { return options.compile; }

  std::string textOf(const runtime::Site &site) const override {
    return trace::describeOp(trace.nodes.at(site.node));
  }

  using Dispatcher::plans;
  std::optional<FiniteCheck> finiteCheck;
  std::atomic<bool> mayCompile;
  std::atomic<int64_t> compilations = 0;

private:
  ExecutableRef obtain(const Operands &call, Purpose purpose, runtime::Stream stream) override {
    return obtainFrom(*whole, plans, call, purpose, stream);
  }

  ExecutableRef obtainSmaller(const Operands &call, const runtime::Target &smaller, Purpose purpose,
                              runtime::Stream stream) override {
    Part &part = partFor(smaller);
    std::vector<int64_t> symbols;
    ExecutableRef plan = part.plans.find(call, Fit::good, symbols);
    if (!plan) {
      plan = obtainFrom(*part.family, part.plans, call, purpose, stream);
      part.plans.add(plan);
    }
    if (purpose == Purpose::warmUp)
      part.plans.pin(plan);
    return plan;
  }

  /// The plans for streams that have only some of the GPU. They are never tuned.
  struct Part {
    std::shared_ptr<Family> family;
    runtime::PlanList plans;
  };

  Part &partFor(const runtime::Target &target) {
    std::lock_guard lock(partsMutex);
    Part &part =
        parts[{target.multiprocessors, target.maxClusterBlocks, target.hasCooperativeLaunch}];
    if (!part.family)
      part.family = familyOf(trace, device(), target, options.compile, "");
    return part;
  }

  ExecutableRef obtainFrom(Family &family, runtime::PlanList &own, const Operands &call,
                           Purpose purpose, runtime::Stream stream) {
    bool canCompile = mayCompile || purpose == Purpose::warmUp;
    std::vector<int64_t> symbols;
    if (ExecutableRef plan = canCompile ? nullptr : own.find(call, Fit::valid, symbols))
      return plan;
    if (ExecutableRef plan = findInMemory(family, call, Fit::good))
      return plan;

    std::lock_guard lock(family.missTurn);
    if (ExecutableRef plan = findInMemory(family, call, Fit::good))
      return plan;
    const bool isLogged = logsCompilations();
    const auto start = std::chrono::steady_clock::now();
    CompiledRef plan = findOnDisk(family, call, Fit::good);
    const bool compiles = !plan && canCompile;
    if (compiles) {
      plan = compile(family, call, stream);
    } else if (!plan) {
      // Without the compiler, a slower plan will do.
      if (ExecutableRef slower = findInMemory(family, call, Fit::valid))
        return slower;
      plan = findOnDisk(family, call, Fit::valid);
    }
    if (!plan)
      throw Error("compiling is switched off, and no plan accepts " + callText(call) +
                  "; warm the program up for such a call first");
    if (isLogged)
      log({trace, device(), options.compile, family, call, *plan, /*isFromDisk=*/!compiles,
           std::chrono::steady_clock::now() - start});
    family.plans.add(plan);
    return plan;
  }

  static ExecutableRef findInMemory(Family &family, const Operands &call, Fit fit) {
    std::vector<int64_t> symbols;
    ExecutableRef plan = family.plans.find(call, fit, symbols);
    if (plan)
      runtime::count(&Counters::memoryHits);
    return plan;
  }

  CompiledRef findOnDisk(Family &family, const Operands &call, Fit fit) {
    CompiledRef plan;
    if (!options.diskCache)
      return plan;
    DiskCache(family.key).search([&](codegen::Result &stored) {
      std::vector<int64_t> symbols;
      if (!runtime::Matcher(stored.plan).accepts(call, fit, symbols))
        return false;
      plan = std::make_shared<CompiledPlan>(std::move(stored), device());
      runtime::count(&Counters::diskHits);
      return true;
    });
    return plan;
  }

  CompiledRef compile(Family &family, const Operands &call, runtime::Stream stream) {
    codegen::Request request = makeRequest(trace, family.target, call, options.compile);
    request.reach = reachOfNextPlan(family);
    auto build = [this](const codegen::Request &variant) { return compileAndLoad(variant); };
    CompiledRef plan;
    if (&family == whole.get() && options.tune)
      plan = tune({request, call, device(), stream, build, options.onTuningProgress});
    else if (&family == whole.get() && winners)
      plan = buildWithWinners(*winners, request, build);
    else
      plan = build(request);
    if (options.diskCache)
      DiskCache(family.key).store(plan->plan(), plan->kernels);
    return plan;
  }

  Reach reachOfNextPlan(Family &family) const {
    constexpr int kExactPlans = 2, kWidePlans = 10;
    // There a row's schedule must depend on its length alone, and not on earlier calls.
    if (options.compile.batchInvariant)
      return Reach::exact;
    auto guarded = std::ranges::count_if(
        family.plans.all(), [](const ExecutableRef &each) { return !each->plan().guards.empty(); });
    return guarded < kExactPlans  ? Reach::exact
           : guarded < kWidePlans ? Reach::wide
                                  : Reach::widest;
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
  std::shared_ptr<Family> whole;
  runtime::Mutex partsMutex;
  std::map<std::tuple<int, int, bool>, Part> parts;
};

Program::Program(trace::Trace trace, runtime::Device &device, Options options)
    : impl(std::make_unique<Impl>(std::move(trace), device, std::move(options))) {}

Program::~Program() = default;

const trace::Trace &Program::trace() const { return impl->trace; }
const runtime::Signature &Program::signature() const { return impl->signature(); }
runtime::Device &Program::device() const { return impl->device(); }
const CompileOptions &Program::compileOptions() const { return impl->compileOptions(); }
runtime::Dispatcher &Program::dispatcher() { return *impl; }

void Program::run(runtime::Views inputs, runtime::Views outputs,
                  const runtime::RunOptions &options) {
  if (impl->finiteCheck)
    impl->finiteCheck->run(inputs, options.stream);
  runtime::RunOptions own = options;
  own.replays |= impl->replays();
  impl->run(inputs, outputs, own);
}

void Program::synchronize(runtime::Stream stream) { impl->synchronize(stream); }

void Program::warmUp(runtime::Views inputs, runtime::Views outputs, runtime::Stream stream) {
  impl->prepare(inputs, outputs, Purpose::warmUp, stream);
}

size_t Program::workspaceBytes(runtime::Views inputs, runtime::Views outputs,
                               runtime::Stream stream) {
  return impl->prepare(inputs, outputs, Purpose::query, stream).scratchBytes();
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
  for (const ExecutableRef &executable : impl->plans.all()) {
    // The plan may have been compiled for an equal trace with other names.
    copies.emplace_back(executable->plan()).signature = signature();
    for (runtime::Site &site : copies.back().sites)
      site.text = impl->textOf(site);
  }
  return copies;
}

void clearPlanCache() {
  forgetFamilies();
  runtime::Workspaces::releaseAll();
}

} // namespace solder::jit
