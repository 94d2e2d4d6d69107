#pragma once

// Where ops were written, for `explain`, errors and profilers.

#include <solder/export.h>

#include <memory>
#include <string_view>

namespace solder {

/// Names the ops that this thread records while it exists. Scopes nest, as in "layer3/attention".
/// A compiled function's body starts outside any.
class SOLDER_API NamedScope {
public:
  /// Ops whose own line is unknown count as written at `file` and `line`.
  explicit NamedScope(std::string_view name, std::string_view file = __builtin_FILE(),
                      unsigned line = __builtin_LINE());
  NamedScope(const NamedScope &) = delete;
  NamedScope &operator=(const NamedScope &) = delete;
  ~NamedScope();

private:
  std::shared_ptr<const void> entry;
};

struct SourceLine {
  /// Empty if it is unknown. It need only last until the op is recorded.
  std::string_view file;
  unsigned line = 0;
};

/// For a binding to another language: `hook` is asked at each op for the line that this thread is
/// running. It holds for the whole process; null removes it.
SOLDER_API void set_source_hook(SourceLine (*hook)());

} // namespace solder
