// Sizes, and the tracing that gives symbolic ones their meaning.

#include "compiler/api/Scopes.h"
#include "compiler/api/Tracing.h"

#include <algorithm>
#include <ostream>

namespace solder {
namespace detail {
namespace {

std::atomic<uint64_t> lastTracingId = 0;
thread_local Tracing *currentTracing = nullptr;

} // namespace

Tracing::Tracing()
    : id(++lastTracingId), outer(std::exchange(currentTracing, this)),
      outerScopes(exchangeScopes({})) {}

Tracing::~Tracing() {
  exchangeScopes(std::move(outerScopes));
  currentTracing = outer;
}

Tracing *Tracing::current() { return currentTracing; }

Tracing *Tracing::find(uint64_t id) {
  return currentTracing && currentTracing->id == id ? currentTracing : nullptr;
}

Formula formulaOf(const Size &size) {
  const auto &symbolic = Access::symbolic(size);
  return symbolic && Tracing::find(symbolic->tracing) ? symbolic->formula : Access::value(size);
}

Size sizeOf(const Formula &formula) {
  if (formula.isConstant())
    return formula.constantTerm();
  std::optional<int64_t> value = formula.evaluate(currentTracing->sizes);
  if (!value)
    throw Error("a size overflows 64 bits");
  Size size = *value;
  Access::symbolic(size) =
      std::make_shared<SymbolicSize>(SymbolicSize{formula, currentTracing->id});
  return size;
}

} // namespace detail

Size Size::combine(const Size &a, char operation, const Size &b) {
  Formula x = detail::formulaOf(a), y = detail::formulaOf(b);
  if (operation != '/')
    return detail::sizeOf(operation == '+' ? x + y : operation == '-' ? x - y : x * y);
  if (b.value <= 0)
    throw Error("cannot divide a size by " + std::to_string(b.value));
  if (!y.isNonNegative())
    return detail::sizeOf(x / int64_t(b));
  // With a divisor of 0 the function is traced again, and so refused.
  std::ignore = int64_t(detail::sizeOf(Formula::min(y, 1)));
  return detail::sizeOf(x / y);
}

int64_t Size::pin() const {
  if (detail::Tracing *tracing = detail::Tracing::find(symbolic->tracing))
    tracing->assume(symbolic->formula, value);
  return value;
}

size_t size_of(DType dtype) { return bytesOf(dtype); }

std::ostream &operator<<(std::ostream &out, DType dtype) { return out << nameOf(dtype); }
std::ostream &operator<<(std::ostream &out, const Size &size) { return out << int64_t(size); }

std::ostream &operator<<(std::ostream &out, const Shape &shape) {
  out << '[';
  for (size_t axis = 0; axis < shape.size(); ++axis)
    out << (axis == 0 ? "" : ",") << shape[axis];
  return out << ']';
}

} // namespace solder
