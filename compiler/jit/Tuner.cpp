#include "compiler/jit/Tuner.h"
#include "compiler/jit/Parallel.h"
#include "compiler/jit/TestBench.h"

#include <solder/error.h>

#include <algorithm>

namespace solder::jit {
namespace {

/// A candidate must beat the heuristics by more than timing noise.
constexpr double kRequiredRatio = 0.98;

struct Candidate {
  std::string schedule;
  CompiledRef plan;
  std::string refusal;
  double seconds = 0;
};

class Tuner {
public:
  explicit Tuner(TuningJob job) : job(std::move(job)) {}

  CompiledRef run() {
    CompiledRef best = buildWithWinners(*winnersFor(job.request.target), job.request, job.build);
    // A winner may split its kernel in several, so each step looks at the latest plan.
    while (const KernelReport *kernel = nextUntuned(*best))
      best = tuneKernel(best, *kernel);
    return best;
  }

private:
  const KernelReport *nextUntuned(const CompiledPlan &plan) const {
    std::shared_ptr<const Winners> known = winnersFor(job.request.target);
    auto found = std::ranges::find_if(plan.kernels, [&](const KernelReport &kernel) {
      const std::string &key = kernel.tuningKey;
      if (key.empty() || kernel.candidates.size() < 2 ||
          job.request.options.schedules.contains(key))
        return false;
      auto winner = known->byKey.find(key);
      return winner == known->byKey.end() || !winner->second.schedule.empty();
    });
    return found == plan.kernels.end() ? nullptr : &*found;
  }

  /// The first is the heuristics' choice, which `current` has already.
  std::vector<Candidate> compileCandidates(const CompiledRef &current, const KernelReport &kernel) {
    std::vector<Candidate> candidates = {{kernel.candidates[0], current}};
    candidates.resize(kernel.candidates.size());
    forEachInParallel(candidates.size() - 1, [&](size_t i) {
      Candidate &candidate = candidates[i + 1];
      codegen::Request request = job.request;
      request.options.schedules[kernel.tuningKey] = candidate.schedule = kernel.candidates[i + 1];
      try {
        candidate.plan = job.build(request);
      } catch (const Error &error) {
        candidate.refusal = error.what();
      }
    });
    return candidates;
  }

  void measure(Candidate &candidate) {
    try {
      if (candidate.plan)
        candidate.refusal = bench->difference(bench->run(candidate.plan), expected);
      if (candidate.refusal.empty())
        candidate.seconds = bench->seconds(candidate.plan);
    } catch (const Error &error) {
      candidate.refusal = error.what();
    }
  }

  CompiledRef tuneKernel(const CompiledRef &current, const KernelReport &kernel) {
    if (job.device.captureOf(job.stream))
      throw Error("cannot tune while the stream is capturing a graph; warm the program up first");
    std::vector<Candidate> candidates = compileCandidates(current, kernel);

    // Two threads that timed at once would slow each other.
    static auto *timing = new runtime::Turn;
    std::lock_guard lock(*timing);
    if (!bench) {
      bench.emplace(job.call, job.device, job.stream);
      expected = bench->run(current);
    }
    Candidate &heuristic = candidates[0], *best = &heuristic;
    heuristic.seconds = bench->seconds(current);
    int done = 0;
    for (Candidate &candidate : candidates) {
      if (&candidate != &heuristic)
        measure(candidate);
      if (candidate.refusal.empty() && candidate.seconds < best->seconds)
        best = &candidate;
      if (++done == int(candidates.size()) && best != &heuristic && !confirm(*best, heuristic))
        best = &heuristic;
      if (job.onProgress)
        job.onProgress({kernel.tuningKey, candidate.schedule, done, int(candidates.size()),
                        candidate.seconds, candidate.refusal, best->schedule});
    }

    if (best != &heuristic)
      job.request.options.schedules[kernel.tuningKey] = best->schedule;
    addWinner(
        job.request.target, kernel.tuningKey,
        {best == &heuristic ? "" : best->schedule, best->seconds * 1e6, heuristic.seconds * 1e6});
    return best->plan;
  }

  /// Times both again: the first was timed before the clocks had risen, and the best may have been
  /// lucky.
  bool confirm(Candidate &best, Candidate &heuristic) {
    heuristic.seconds = bench->seconds(heuristic.plan);
    best.seconds = bench->seconds(best.plan);
    return best.seconds < heuristic.seconds * kRequiredRatio;
  }

  TuningJob job;
  std::optional<TestBench> bench;
  TestBench::Outputs expected;
};

} // namespace

bool isTunable(const CompileOptions &options) {
  return !options.batchInvariant && !options.schedules.contains("*");
}

void applyWinners(const Winners &winners, CompileOptions &options) {
  for (const auto &[key, winner] : winners.byKey)
    if (!winner.schedule.empty())
      options.schedules.emplace(key, winner.schedule);
}

CompiledRef buildWithWinners(const Winners &winners, codegen::Request &request,
                             const Build &build) {
  const CompileOptions plain = request.options;
  applyWinners(winners, request.options);
  try {
    return build(request);
  } catch (const Error &) {
    if (hasNamedTuningFolder() || request.options.schedules == plain.schedules)
      throw;
  }
  request.options = plain;
  return build(request);
}

CompiledRef tune(TuningJob job) { return Tuner(std::move(job)).run(); }

} // namespace solder::jit
