#include "compiler/api/Value.h"

#include <algorithm>
#include <mutex>

namespace solder::detail {
namespace {

std::mutex readsMutex;
/// Atomic so that a write can see without the mutex that nothing is pending.
std::atomic<Value *> firstRead = nullptr;

/// "cpu" and "cuda-sim" share the process's memory.
bool sharesMemory(const runtime::Device &a, const runtime::Device &b) {
  return &a == &b || (a.isHost() && b.isHost());
}

} // namespace

Value::~Value() {
  if (isListed) {
    std::lock_guard lock(readsMutex);
    if (previous)
      previous->next = next;
    else
      firstRead.store(next, std::memory_order_relaxed);
    if (next)
      next->previous = previous;
  }
  dropArguments();
}

void Value::dropArguments() {
  if (args().empty())
    return;
  // Destructors nest only so deep. What lies beyond waits in a list for the outermost one.
  constexpr int kDeepest = 16;
  struct Nesting {
    int depth = 0;
    std::vector<ValueRef> *postponed = nullptr;
  };
  thread_local Nesting threadNesting;
  Nesting &nesting = threadNesting;
  std::vector<ValueRef> postponed;
  if (nesting.depth++ == 0)
    nesting.postponed = &postponed;
  if (nesting.depth > kDeepest)
    std::ranges::move(args(), std::back_inserter(*nesting.postponed));
  arguments.clear();
  while (!postponed.empty()) {
    ValueRef last = std::move(postponed.back());
    postponed.pop_back();
  }
  --nesting.depth;
}

StoredRef Value::source() const {
  std::lock_guard lock(readsMutex);
  return stored;
}

void Value::makeRead(const ValueRef &value, StoredRef source) {
  value->node.op = trace::Op::input;
  value->device = source->device;
  value->attributes.reset();
  value->dropArguments();
  // The former source is dropped after the lock is, since that may run the user's code.
  std::lock_guard lock(readsMutex);
  value->stored.swap(source);
  if (std::exchange(value->isListed, true))
    return;
  value->self = value;
  value->next = firstRead.load(std::memory_order_relaxed);
  if (value->next)
    value->next->previous = value.get();
  firstRead.store(value.get(), std::memory_order_relaxed);
}

void Value::preserveReads(std::span<const StoredRef> written,
                          const std::function<bool(const Value &)> &survives) {
  if (!firstRead.load(std::memory_order_relaxed))
    return;
  std::vector<std::pair<ValueRef, StoredRef>> endangered;
  {
    std::lock_guard lock(readsMutex);
    for (Value *read = firstRead; read; read = read->next) {
      Extent extent = read->stored->extent();
      bool isHit = std::ranges::any_of(written, [&](const StoredRef &target) {
        return sharesMemory(*target->device, *read->stored->device) &&
               target->extent().meets(extent);
      });
      if (isHit && survives(*read))
        endangered.emplace_back(read->self.lock(), read->stored);
    }
  }
  std::map<Extent, std::shared_ptr<void>> copies;
  for (const auto &[read, source] : endangered) {
    if (!read)
      continue; // Another thread is destroying it.
    StoredRef copy = snapshot(*source, copies);
    std::lock_guard lock(readsMutex);
    read->stored.swap(copy);
  }
}

} // namespace solder::detail
