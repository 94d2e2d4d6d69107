#include "runtime/exec/PlanList.h"

#include <algorithm>

namespace solder::runtime {

ExecutableRef PlanList::find(const Operands &operands, Fit fit, std::vector<int64_t> &symbols) {
  std::lock_guard lock(mutex);
  Entry *found = entries.use([&](const Entry &entry) {
    return entry.executable->matcher().accepts(operands, fit, symbols);
  });
  return found ? found->executable : nullptr;
}

void PlanList::add(const ExecutableRef &executable) {
  Entry evicted; // Unloading waits for the device, so it happens after the unlock.
  std::lock_guard lock(mutex);
  if (entries.use([&](const Entry &entry) { return entry.executable == executable; }))
    return;
  auto mayGo = [](const Entry &entry) { return !entry.isPinned; };
  if (size_t(std::ranges::count_if(entries.items(), mayGo)) >= capacity)
    evicted = entries.takeIdlest(mayGo);
  entries.add({executable});
}

void PlanList::pin(const ExecutableRef &executable) {
  std::lock_guard lock(mutex);
  Entry *found = entries.use([&](const Entry &entry) { return entry.executable == executable; });
  (found ? *found : entries.add({executable})).isPinned = true;
}

std::vector<ExecutableRef> PlanList::all() const {
  std::lock_guard lock(mutex);
  std::vector<ExecutableRef> executables;
  executables.reserve(entries.size());
  for (const Entry &entry : entries.items())
    executables.push_back(entry.executable);
  return executables;
}

} // namespace solder::runtime
