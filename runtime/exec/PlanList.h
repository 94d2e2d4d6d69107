#pragma once

#include "runtime/Mutex.h"
#include "runtime/base/RecentList.h"
#include "runtime/exec/Executable.h"
#include "runtime/exec/Matching.h"

namespace solder::runtime {

/// The loaded plans of one program, oldest first. Thread-safe.
class PlanList {
public:
  explicit PlanList(size_t capacity = 64) : capacity(capacity) {}

  /// The first that fits the call so, or null. See `Matcher::accepts` for `symbols`.
  ExecutableRef find(const Operands &operands, Fit fit, std::vector<int64_t> &symbols);
  /// Does nothing if it is there already. In a full list, the one unused for longest makes room.
  void add(const ExecutableRef &executable);
  /// Adds it for good: it never makes room for another, and doesn't count toward the capacity.
  void pin(const ExecutableRef &executable);
  std::vector<ExecutableRef> all() const;

private:
  struct Entry {
    ExecutableRef executable;
    bool isPinned = false;
  };

  size_t capacity;
  mutable Mutex mutex;
  RecentList<Entry> entries;
};

} // namespace solder::runtime
