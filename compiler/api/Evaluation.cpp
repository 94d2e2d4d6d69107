#include "compiler/api/Evaluation.h"

#include "compiler/api/Scopes.h"

#include <algorithm>

namespace solder {
namespace detail {
namespace {

/// Each may cost a kernel several parameters.
constexpr int kMostSizeParameters = 64;

/// How many of its ops' lines a lazy graph needs.
enum class Lines : uint8_t { unknown, few, every };
std::atomic<Lines> lazyLines = Lines::unknown;

void noteLines(const jit::Options &options) {
  lazyLines = usesEveryLine(options) ? Lines::every : Lines::few;
}

/// The traces of graphs that differ only in their inputs and extents.
struct LazyGraph {
  LazyGraph(const Options &options, std::vector<int64_t> extents)
      : traces(options), first(std::move(extents)) {}

  /// Which extents are parameters for these values. None are for the first ones, which keep their
  /// plan. For any others, all are that were ever seen to change.
  std::vector<bool> findParameters(const std::vector<int64_t> &extents) {
    if (extents == first)
      return {};
    std::lock_guard lock(mutex);
    hasChanged.resize(first.size());
    for (size_t i = 0; i < first.size(); ++i)
      hasChanged[i] = hasChanged[i] || extents[i] != first[i];
    return hasChanged;
  }

  Specializer traces;

private:
  const std::vector<int64_t> first;
  runtime::Mutex mutex;
  std::vector<bool> hasChanged;
};

/// The graphs that were evaluated most recently.
class LazyCache {
public:
  static LazyCache &instance() {
    static auto *cache = new LazyCache;
    return *cache;
  }

  std::shared_ptr<LazyGraph> get(std::string key, const std::vector<int64_t> &extents,
                                 bool areFixed) {
    Entry evicted;
    std::lock_guard lock(mutex);
    if (options.fixed_sizes || areFixed)
      key.append(reinterpret_cast<const char *>(extents.data()), extents.size() * sizeof(int64_t));
    const size_t hash = std::hash<std::string>()(key);
    if (Entry *found = graphs.use([&](const Entry &x) { return x.hash == hash && x.key == key; }))
      return found->traces;
    if (graphs.size() == kMostGraphs)
      evicted = graphs.takeIdlest();
    return graphs.add({hash, std::move(key), std::make_shared<LazyGraph>(options, extents)}).traces;
  }

  void reset(const Options &newOptions) {
    RecentList<Entry> evicted;
    std::lock_guard lock(mutex);
    options = newOptions;
    std::swap(evicted, graphs);
  }

private:
  static constexpr size_t kMostGraphs = 512;
  struct Entry {
    size_t hash = 0;
    std::string key;
    std::shared_ptr<LazyGraph> traces;
  };

  runtime::Mutex mutex;
  Options options;
  RecentList<Entry> graphs;
};

} // namespace

bool lazyTensorsUseEveryLine() {
  if (lazyLines == Lines::unknown)
    noteLines(jit::defaultOptions());
  return lazyLines == Lines::every;
}

Evaluation::Evaluation(std::span<const ValueRef> roots, runtime::Device *outputDevice, bool runs)
    : graph(roots, Graph::Numbers::inputs), call(graph.inputs().size(), roots.size()) {
  if (std::ranges::any_of(roots, [](const ValueRef &root) { return root->tracing != 0; }))
    throw Error("a tensor has no elements while its function is being traced; "
                "use `where` in place of a branch, and return what you want to read");
  if (runs)
    carried = graph.keepCarried();
  for (runtime::Device *device : {graph.device(), outputDevice})
    if (device)
      call.useDevice(*device);
  if (!call.device)
    call.useDevice(runtime::Device::preferred());
  for (const Graph::Input &input : graph.inputs()) {
    if (input.isMovable && input.stored->device != call.device)
      call.addInput(
          call.keep(handleOf(tensorOf(input.stored).to(Access::wrap(*call.device))).stored()));
    else if (input.stored)
      call.addInput(*input.stored);
    else
      call.addScalar({const_cast<uint64_t *>(&input.bits), input.dtype});
  }
  std::vector<int64_t> extents;
  std::string key = graph.key(extents);
  std::shared_ptr<LazyGraph> known = LazyCache::instance().get(key, extents, /*areFixed=*/false);
  std::vector<bool> isParameter = known->findParameters(extents);
  if (std::ranges::count(isParameter, true) > kMostSizeParameters) {
    known = LazyCache::instance().get(std::move(key), extents, /*areFixed=*/true);
    isParameter.clear();
  }
  for (size_t i = 0; i < isParameter.size(); ++i)
    if (isParameter[i])
      call.addSize(extents[i]);

  // Equal graphs from other lines get traces of their own, and share the plans.
  places = graph.places(/*ofEveryOp=*/!runs || lazyTensorsUseEveryLine());
  call.places = places;
  variant = known->traces.find(call);
  if (!variant)
    variant = known->traces.add(call, [&](Tracing &tracing) {
      std::vector<Formula> sizes(extents.begin(), extents.end());
      auto next = tracing.parameters.end() - ptrdiff_t(call.sizeCount);
      for (size_t i = 0; i < isParameter.size(); ++i)
        if (isParameter[i])
          sizes[i] = tracing.builder.node(*next++).shape[0];
      graph.replay(tracing.builder, tracing.parameters, {}, sizes);
    });
  program = &variant->complete(call);
}

std::vector<Tensor> Evaluation::allocateOutputs(std::span<const StoredRef> given) {
  std::vector<Tensor> results = variant->allocateOutputs(call, given);
  carriedResults.assign(results.end() - std::ssize(carried), results.end());
  results.resize(results.size() - carried.size());
  return results;
}

void Evaluation::settleCarried() const {
  for (size_t i = 0; i < carried.size(); ++i)
    Value::makeRead(carried[i], handleOf(carriedResults[i]).stored(), /*takesDevice=*/false);
}

} // namespace detail

void set_lazy_options(const Options &options) {
  if (!options.varying.empty())
    throw Error(
        "set_lazy_options: `varying` names a function's arguments, and lazy tensors have none");
  // This refuses bad settings now, not at each later use.
  detail::noteLines(detail::programOptionsOf(options));
  detail::LazyCache::instance().reset(options);
}

} // namespace solder
