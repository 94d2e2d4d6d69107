#pragma once

#include "compiler/jit/Options.h"
#include "compiler/trace/Trace.h"

namespace solder::detail {

/// Where the op that this thread is recording was written. Null if nothing is known.
trace::OriginRef currentOrigin();

/// A thread's scopes, outermost first. Each has only its own name, and expires when it ends.
using OpenScopes = std::vector<std::weak_ptr<const trace::Origin>>;
/// Makes them this thread's, and gives those that were.
OpenScopes exchangeScopes(OpenScopes scopes);

/// Whether every op's own line shows in what such a program does.
bool usesEveryLine(const jit::Options &options);
/// The same for lazy tensors' options.
bool lazyTensorsUseEveryLine();

} // namespace solder::detail
