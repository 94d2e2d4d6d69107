#pragma once

#include <functional>

namespace solder::codegen {

/// Runs `work` on a thread with a large stack, and waits. What it throws is rethrown, and a fatal
/// error in LLVM becomes an `Error` instead of ending the process; its memory is then not freed.
void runIsolated(const std::function<void()> &work);

} // namespace solder::codegen
