#pragma once

#include <cstddef>
#include <functional>

namespace solder::codegen {

/// Runs `work` on a thread of its own, and waits. What it throws is rethrown, and a fatal error in
/// LLVM becomes an `Error` instead of ending the process; its memory is then not freed.
///
/// The wait may be interrupted while the thread goes on, so `work` must own all that it uses.
void runIsolated(std::function<void()> work, size_t stackBytes = size_t(8) << 20);

/// For isolated work to call often, wherever it holds none of LLVM's locks: a fork waits for that.
/// Gives false once nobody waits for the result.
bool checkpoint();

} // namespace solder::codegen
