#include "compiler/api/Scopes.h"

#include "compiler/api/Tracing.h"
#include "compiler/codegen/Callers.h"
#include "compiler/jit/CompileLog.h"
#include "runtime/PerThread.h"

#include <solder/scope.h>

#include <atomic>

namespace solder {
namespace detail {
namespace {

std::atomic<SourceLine (*)()> sourceHook = nullptr;

struct ThreadOrigins {
  trace::OriginRef scope;
  /// The ops of one line share it.
  trace::OriginRef last;
};

/// Finding a C++ line takes microseconds, and reading the debug information far longer.
bool looksUpCallers(const Tracing *tracing) {
  static const bool isLogged = jit::logsCompilations();
  return isLogged || (tracing ? tracing->usesEveryLine : lazyTensorsUseEveryLine());
}

} // namespace

trace::OriginRef currentOrigin() {
  auto &[scope, last] = runtime::perThread<ThreadOrigins>();
  const Tracing *tracing = Tracing::current();
  // A front end's own lines would say nothing.
  if (tracing && tracing->isForFrontEnd)
    return scope;
  SourceLine source;
  if (const auto hook = sourceHook.load(std::memory_order_relaxed))
    source = hook();
  else if (const trace::Origin *caller = looksUpCallers(tracing) ? codegen::findCaller() : nullptr)
    source = {caller->file, caller->line};
  if (source.file.empty())
    return scope;
  const std::string_view path = scope ? scope->scope : std::string_view();
  if (!last || last->line != source.line || last->file != source.file || last->scope != path)
    last = std::make_shared<const trace::Origin>(trace::Origin{
        .file = std::string(source.file), .line = source.line, .scope = std::string(path)});
  return last;
}

trace::OriginRef exchangeScope(trace::OriginRef scope) {
  return std::exchange(runtime::perThread<ThreadOrigins>().scope, std::move(scope));
}

} // namespace detail

NamedScope::NamedScope(std::string_view name, std::string_view file, unsigned line) {
  const trace::OriginRef &around = runtime::perThread<detail::ThreadOrigins>().scope;
  std::string path = around ? around->scope : "";
  path.append(path.empty() || name.empty() ? "" : "/").append(name);
  outer = detail::exchangeScope(std::make_shared<const trace::Origin>(
      trace::Origin{.file = std::string(file), .line = line, .scope = std::move(path)}));
}

NamedScope::~NamedScope() {
  detail::exchangeScope(std::static_pointer_cast<const trace::Origin>(outer));
}

void set_source_hook(SourceLine (*hook)()) { detail::sourceHook = hook; }

} // namespace solder
