#pragma once

#include "runtime/exec/Dispatcher.h"

#include <map>

namespace solder::report {

struct TimedCall {
  /// No outputs stands for dense ones. None of the tensors is written.
  runtime::Views inputs, outputs;
  runtime::Stream stream = nullptr;
  /// About how long to go on for. A few runs are made in any case.
  double seconds = 0;
};

/// The median time of each launch that has blocks, by its index in the plan. Launches are timed
/// within whole runs, so each finds the caches as those before it leave them. `movedBytes` is what
/// a run reads and writes: if that is large, runs start with empty caches.
std::map<size_t, double> timeLaunches(runtime::Dispatcher &dispatcher, const TimedCall &call,
                                      int64_t movedBytes);

} // namespace solder::report
