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

class ThreadScopes {
public:
  OpenScopes exchange(OpenScopes scopes) {
    joined = nullptr;
    return std::exchange(open, std::move(scopes));
  }

  void enter(const trace::OriginRef &scope) {
    forgetEnded();
    open.push_back(scope);
    joined = nullptr;
  }

  /// Its place, with the whole path. Null outside any.
  const trace::OriginRef &innermost() {
    forgetEnded();
    if (joined || open.empty())
      return joined;
    trace::Origin all;
    for (const auto &each : open)
      if (const trace::OriginRef scope = each.lock()) {
        all.file = scope->file;
        all.line = scope->line;
        all.scope.append(all.scope.empty() || scope->scope.empty() ? "" : "/").append(scope->scope);
      }
    return joined = std::make_shared<const trace::Origin>(std::move(all));
  }

  /// The ops of one line share it.
  trace::OriginRef last;

private:
  /// Those of coroutines end in any order, and on any thread.
  void forgetEnded() {
    if (std::erase_if(open, [](const auto &scope) { return scope.expired(); }) > 0)
      joined = nullptr;
  }

  OpenScopes open;
  trace::OriginRef joined;
};

SourceLine callerLine() {
  const trace::Origin *caller = codegen::findCaller();
  return caller ? SourceLine{caller->file, caller->line} : SourceLine();
}

} // namespace

bool usesEveryLine(const jit::Options &options) {
  return options.checkFinite || options.compile.lineInfo || jit::logsCompilations();
}

trace::OriginRef currentOrigin() {
  auto &scopes = runtime::perThread<ThreadScopes>();
  const Tracing *tracing = Tracing::current();
  // A front end's own lines would say nothing.
  if (tracing && tracing->isForFrontEnd)
    return scopes.innermost();
  SourceLine source;
  if (const auto hook = sourceHook.load(std::memory_order_relaxed))
    source = hook();
  // Finding a C++ line takes microseconds, and reading the debug information far longer.
  else if (tracing ? tracing->usesEveryLine : lazyTensorsUseEveryLine())
    source = callerLine();
  const trace::OriginRef &scope = scopes.innermost();
  if (source.file.empty())
    return scope;
  const std::string_view path = scope ? scope->scope : std::string_view();
  trace::OriginRef &last = scopes.last;
  if (!last || last->line != source.line || last->file != source.file || last->scope != path)
    last = std::make_shared<const trace::Origin>(trace::Origin{
        .file = std::string(source.file), .line = source.line, .scope = std::string(path)});
  return last;
}

OpenScopes exchangeScopes(OpenScopes scopes) {
  return runtime::perThread<ThreadScopes>().exchange(std::move(scopes));
}

} // namespace detail

NamedScope::NamedScope(std::string_view name, std::string_view file, unsigned line) {
  const auto scope = std::make_shared<const trace::Origin>(
      trace::Origin{.file = std::string(file), .line = line, .scope = std::string(name)});
  runtime::perThread<detail::ThreadScopes>().enter(scope);
  entry = scope; // It is open for as long as this holds it.
}

NamedScope::~NamedScope() = default;

void set_source_hook(SourceLine (*hook)()) { detail::sourceHook = hook; }

} // namespace solder
