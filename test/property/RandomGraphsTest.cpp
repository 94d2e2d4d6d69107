#include "test/property/Check.h"

#include <set>

namespace solder::reference {
namespace {

using Choices = std::vector<std::pair<std::string, std::vector<std::string>>>;

const Choices kGpuWords = {{"lanes", {"columns", "rows"}},
                           {"rows", {"1", "2", "3", "4", "8"}},
                           {"columns", {"1", "2", "4", "8"}},
                           {"depth", {"1", "2", "3", "4"}},
                           {"threads", {"1", "2", "8", "32", "64", "96", "256"}},
                           {"groups", {"1", "2", "4", "16", "32", "128"}},
                           {"unroll", {"1", "2", "3", "4"}},
                           {"parts", {"0", "1", "2", "3", "8", "16"}},
                           {"join", {"cluster", "grid"}},
                           {"keep", {"registers", "shared", "none"}},
                           {"peel", {"0", "1"}},
                           {"stage", {"0", "1"}},
                           {"resident", {"1", "2", "4"}},
                           {"ahead", {"0", "1"}}};
const Choices kCpuWords = {{"lanes", {"columns", "rows"}},
                           {"staged", {"0", "1"}},
                           {"width", {"1", "2", "8", "32"}},
                           {"order", {"fixed"}}};

/// From SOLDER_TEST_SEEDS=FIRST..LAST, for a longer search or to repeat one case.
std::pair<uint64_t, uint64_t> seedRange() {
  const char *setting = std::getenv("SOLDER_TEST_SEEDS");
  const std::string text = setting != nullptr ? setting : "0..119";
  const size_t dots = text.find("..");
  return {std::stoull(text), std::stoull(dots == text.npos ? text : text.substr(dots + 2))};
}

CompileOptions randomOptions(Random &random) {
  CompileOptions options;
  options.fusion = random.chance(0.93);
  options.batchInvariant = random.chance(0.1);
  options.crossBlock = random.chance(0.9);
  options.mergeCopies = random.chance(0.85);
  options.onePass = random.chance(0.8);
  options.writeBlock = CompileOptions::WriteBlock(random.pick({0, 0, 0, 0, 1, 2}));
  options.warpSharing = CompileOptions::WarpSharing(random.between(0, 2));
  return options;
}

bool reduces(const Json &op) {
  return op.contains("keepdims") || op["op"] == "matmul" || op["op"] == "vecdot" ||
         op["op"] == "tensordot";
}

/// The most results that one of the case's reductions has.
size_t mostRowsOf(const Case &subject) {
  size_t rows = 1;
  for (const Json &op : subject.trace["ops"])
    for (const Evaluation &run : subject.runs)
      if (reduces(op) || op.contains("reverse") || op.contains("combine") || op.contains("k"))
        rows = std::max(rows, run.values.at(resultOf(op)).cells.size() / (reduces(op) ? 1 : 8));
  return rows;
}

std::string randomSchedule(const Choices &words, size_t rows, Random &random) {
  constexpr size_t kMostThreads = 100'000; // More would take the simulator many seconds.
  if (random.chance(0.05))
    return "unfused";
  std::string schedule;
  size_t threads = rows;
  const double share = random.pick({0.25, 0.5, 0.9});
  for (const auto &[name, values] : words) {
    const std::string value = random.pick(values);
    const size_t factor = name == "threads" || name == "parts" ? std::stoul(value) : 1;
    if (!random.chance(share) || (factor > 1 && threads * factor > kMostThreads))
      continue;
    threads *= std::max<size_t>(factor, 1);
    schedule += (schedule.empty() ? "" : " ") + name + ":" + value;
  }
  return schedule;
}

/// The ops whose results have elements, which those inside a scan's combiner don't.
std::vector<Json> tensorOpsOf(const Case &subject) {
  std::set<Json> inside;
  std::vector<Json> ops;
  for (const Json &op : subject.trace["ops"]) {
    const auto isInside = [&](const Json &arg) { return inside.contains(arg); };
    if (op["op"] == "scan_argument" ||
        (op["op"] != "associative_scan" && std::ranges::any_of(op["args"], isInside)))
      inside.insert(resultOf(op));
    else
      ops.push_back(op);
  }
  return ops;
}

/// The ops' results that no float reduction leads to. Another plan may reorder such a reduction.
std::vector<std::string> fixedValuesOf(const Case &subject) {
  std::set<Json> reordered;
  std::vector<std::string> fixed;
  for (const Json &op : tensorOpsOf(subject)) {
    const bool combines =
        reduces(op) || op.contains("reverse") || op.contains("combine") || op["op"] == "bincount";
    const bool reducesFloats = combines && isFloat(subject.runs[0].values.at(resultOf(op)).dtype);
    if (reducesFloats ||
        std::ranges::any_of(op["args"], [&](const Json &arg) { return reordered.contains(arg); }))
      reordered.insert(resultOf(op));
    else
      fixed.push_back(resultOf(op));
  }
  return fixed;
}

bool haveEqualBits(const std::vector<Number> &a, const std::vector<Number> &b) {
  return std::ranges::equal(a, b, [](Number x, Number y) {
    return std::isnan(x) ? std::isnan(y) : x == y && std::signbit(x) == std::signbit(y);
  });
}

class RandomGraphs : public DeviceTest {
protected:
  void checkSeeds(const std::function<testing::AssertionResult(uint64_t)> &check) {
    constexpr int kMostReports = 8;
    int failures = 0;
    const auto [first, last] = seedRange();
    for (uint64_t seed = first; seed <= last && failures < kMostReports; ++seed) {
      const testing::AssertionResult result = check(seed);
      failures += !result;
      EXPECT_TRUE(result) << "SOLDER_TEST_SEEDS=" << seed;
    }
  }
};

TEST_P(RandomGraphs, AgreeWithTheReference) {
  checkSeeds([&](uint64_t seed) { return agrees(randomCase(2 * seed), {}, seed); });
}

TEST_P(RandomGraphs, AgreeUnderAnyOptionsAndSchedule) {
  checkSeeds([&](uint64_t seed) {
    Random random(~seed);
    CompileOptions options = randomOptions(random);
    const Case subject = randomCase(2 * seed + 1);
    options.schedules["*"] =
        randomSchedule(GetParam() == "cpu" ? kCpuWords : kGpuWords, mostRowsOf(subject), random);
    // Dense layouts leave the most room for a schedule's wide accesses and staging.
    return agrees(subject, options, random.chance(0.5) ? std::optional(seed) : std::nullopt);
  });
}

TEST_P(RandomGraphs, AValueKeepsItsBitsWhateverUsesItAndWithoutFusion) {
  checkSeeds([&](uint64_t seed) {
    const Case subject = randomCase(2 * seed);
    const std::vector<std::string> fixed = fixedValuesOf(subject);
    if (fixed.empty())
      return testing::AssertionSuccess();
    std::vector<std::string> everything;
    for (const Json &op : tensorOpsOf(subject))
      everything.push_back(resultOf(op));
    CompileOptions unfused;
    unfused.fusion = false;

    const auto alone = outputsOf(subject.narrowedTo({fixed.back()}), {});
    const auto withUsers = outputsOf(subject.narrowedTo(everything), {});
    const auto oneByOne = outputsOf(subject.narrowedTo(fixed), unfused);
    for (const auto *others : {&alone, &oneByOne})
      for (const auto &[name, values] : *others)
        if (!haveEqualBits(values, withUsers.at(name)))
          return testing::AssertionFailure()
                 << name << " has other bits " << (others == &alone ? "alone" : "without fusion")
                 << " than where every value is an output\n"
                 << subject.describe();
    return testing::AssertionSuccess();
  });
}

SOLDER_ON_EVERY_DEVICE(RandomGraphs);

} // namespace
} // namespace solder::reference
