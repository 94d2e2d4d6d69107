#pragma once

#include <cstddef>
#include <functional>

namespace solder::jit {

/// Calls `task` with each index below `count`, on up to one thread for each core, the caller's
/// among them. After a failure no more are started, and it is thrown once the others have ended.
void forEachInParallel(size_t count, const std::function<void(size_t)> &task);

} // namespace solder::jit
