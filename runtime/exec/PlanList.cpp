#include "runtime/exec/PlanList.h"

#include <algorithm>

namespace solder::runtime {

ExecutableRef PlanList::find(const Operands &operands, Fit fit, std::vector<int64_t> &symbols) {
  std::lock_guard lock(mutex);
  for (Entry &entry : entries)
    if (entry.executable->matcher().accepts(operands, fit, symbols)) {
      entry.lastUse = ++clock;
      return entry.executable;
    }
  return nullptr;
}

void PlanList::add(const ExecutableRef &executable) {
  ExecutableRef evicted; // Unloading waits for the device, so it happens after the unlock.
  std::lock_guard lock(mutex);
  if (std::ranges::find(entries, executable, &Entry::executable) != entries.end())
    return;
  if (size_t(std::ranges::count(entries, false, &Entry::isPinned)) >= capacity) {
    auto idlest = std::ranges::min_element(
        entries, {}, [](const Entry &entry) { return std::pair(entry.isPinned, entry.lastUse); });
    evicted = std::move(idlest->executable);
    entries.erase(idlest);
  }
  entries.push_back({executable, ++clock});
}

void PlanList::pin(const ExecutableRef &executable) {
  std::lock_guard lock(mutex);
  auto entry = std::ranges::find(entries, executable, &Entry::executable);
  if (entry == entries.end())
    entry = entries.insert(entry, {executable});
  entry->isPinned = true;
}

std::vector<ExecutableRef> PlanList::all() const {
  std::lock_guard lock(mutex);
  std::vector<ExecutableRef> executables;
  executables.reserve(entries.size());
  for (const Entry &entry : entries)
    executables.push_back(entry.executable);
  return executables;
}

} // namespace solder::runtime
