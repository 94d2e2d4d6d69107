#include "compiler/api/Claim.h"

#include "runtime/Waiting.h"

namespace solder::detail {
namespace {

constexpr int16_t kOverwritten = -1;

/// Forgets the runs of a parent process, whose threads a fork left behind.
int16_t &runsUsing(Value &read) {
  if (const auto depth = uint8_t(runtime::forkDepth()); read.forkDepth != depth) {
    if (read.runs == kOverwritten)
      throw Error("a pending tensor reads memory that another thread was overwriting when the "
                  "process forked");
    read.runs = 0;
    read.forkDepth = depth;
  }
  return read.runs;
}

} // namespace

Claim::Claim(const Graph *graph, std::vector<ValueRef> overwritten)
    : graph(graph), shared(graph ? graph->reads() : std::span<Value *const>()),
      exclusive(std::move(overwritten)) {
  if (graph || !exclusive.empty())
    runtime::waitUntil([this] { return attempt(); });
}

bool Claim::attempt() {
  std::lock_guard lock(Value::mutex());
  if (graph && graph->isOutdated())
    return true;
  if (std::ranges::any_of(shared, [](Value *read) { return runsUsing(*read) == kOverwritten; }) ||
      std::ranges::any_of(exclusive, [](const ValueRef &read) { return runsUsing(*read) != 0; }))
    return false;
  for (Value *read : shared)
    ++read->runs;
  for (const ValueRef &read : exclusive)
    read->runs = kOverwritten;
  return held = true;
}

Claim::~Claim() {
  if (!held)
    return;
  std::lock_guard lock(Value::mutex());
  for (Value *read : shared)
    --read->runs;
  for (const ValueRef &read : exclusive)
    read->runs = 0;
}

} // namespace solder::detail
