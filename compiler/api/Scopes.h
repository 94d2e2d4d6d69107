#pragma once

#include "compiler/jit/Options.h"
#include "compiler/trace/Trace.h"

namespace solder::detail {

/// Where the op that this thread is recording was written. Null if nothing is known.
trace::OriginRef currentOrigin();
/// Makes it this thread's innermost scope, and gives the one that was.
trace::OriginRef exchangeScope(trace::OriginRef scope);

/// Whether every op's own line shows in what such a program does.
inline bool usesEveryLine(const jit::Options &options) {
  return options.checkFinite || options.compile.lineInfo;
}
/// The same for lazy tensors' options.
bool lazyTensorsUseEveryLine();

} // namespace solder::detail
