#pragma once

#include <cstdint>
#include <functional>

namespace solder::runtime::cpu {

/// Caps the threads of each later launch on `cpu`. 0 restores the default: `SOLDER_NUM_THREADS` if
/// that is set, else the calling thread's OpenMP setting. Throws `Error` for a negative limit.
void setThreadLimit(int limit);

/// The most threads that a launch from this thread would use now. 1 on a host without OpenMP.
int threadLimit();

/// Runs `work(thread, task)` once for each task in [0, tasks), on at most `threads` threads, which
/// are numbered from 0. `work` must not throw.
void forEachTask(int64_t tasks, int threads, const std::function<void(int, int64_t)> &work);

} // namespace solder::runtime::cpu
