#include "runtime/exec/PlanList.h"

#include <algorithm>

namespace solder::runtime {

ExecutableRef PlanList::find(const Operands &operands, Fit fit, std::vector<int64_t> &symbols) {
  std::lock_guard lock(mutex);
  for (Entry &entry : entries)
    if (accepts(entry.executable->plan(), operands, fit, symbols)) {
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
  if (entries.size() >= capacity) {
    auto idlest = std::ranges::min_element(entries, {}, &Entry::lastUse);
    evicted = std::move(idlest->executable);
    entries.erase(idlest);
  }
  entries.push_back({executable, ++clock});
}

std::vector<ExecutableRef> PlanList::all() const {
  std::lock_guard lock(mutex);
  std::vector<ExecutableRef> executables;
  executables.reserve(entries.size());
  for (const Entry &entry : entries)
    executables.push_back(entry.executable);
  return executables;
}

size_t PlanList::size() const {
  std::lock_guard lock(mutex);
  return entries.size();
}

} // namespace solder::runtime
