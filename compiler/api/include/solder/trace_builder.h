#pragma once

#include <solder/tensor.h>

#include <functional>

namespace solder {

/// Declares the inputs of a trace that is built without data, as a front end needs to.
class SOLDER_API TraceBuilder {
public:
  using Body = std::function<std::vector<Tensor>(const TraceBuilder &)>;
  /// The JSON trace whose outputs `body` gives. Its sizes must stay symbolic, and each symbol must
  /// be a size of some input.
  static std::string build(const Body &body);

  /// `example` is a value that the symbol may have.
  Size symbol(const std::string &name, std::int64_t example) const;
  /// A formula of the symbols so far, such as "2*n + 1".
  Size size(const std::string &formula) const;
  /// Each size is fixed, or a symbol.
  Tensor input(DType dtype, const Shape &shape, bool is_scalar = false) const;

private:
  explicit TraceBuilder(std::uint64_t tracing) : tracing(tracing) {}
  std::uint64_t tracing;
};

} // namespace solder
