#include "compiler/api/Extents.h"

#include "compiler/trace/Limits.h"

#include <solder/each.h>

namespace solder::detail {
namespace {

using Replace = std::function<Formula(int64_t)>;
using trace::Op;

/// The column of parameters.def, as bits.
struct Extents {
  enum : uint8_t { none = 0, sizes = 1, shifts = 2, bounds = 4, widths = 8 };
};

namespace parameters {
#define SOLDER_PARAMETER(kind, type, python, startsKeywords, extents, ...)                         \
  constexpr int kind = Extents::extents; // NOLINT(readability-identifier-naming)
#include <solder/parameters.def>
} // namespace parameters

constexpr int unionOf(auto... bits) { return (bits | ...); }

constexpr int kExtents[] = {
#define SOLDER_ELEMENTWISE(...) Extents::none,
#include <solder/elementwise.def>
#define SOLDER_KIND(kind, preset) parameters::kind
#define SOLDER_OP(name, summary, family, rule, role, reach, results, ...)                          \
  unionOf(SOLDER_EACH(SOLDER_KIND, __VA_ARGS__)),
#include <solder/ops.def>
    Extents::none, Extents::none};

bool isModest(int64_t number) {
  return -trace::kMaxElements < number && number < trace::kMaxElements;
}

Formula sizeFor(const Formula &size, const Replace &replace) {
  return size.constantTerm() > 1 && isModest(size.constantTerm()) ? replace(size.constantTerm())
                                                                  : size;
}

Formula positionFor(const Formula &position, const Replace &replace) {
  int64_t given = position.constantTerm();
  if (!isModest(given))
    return given;
  return given >= 0 ? replace(given) : -1 - replace(-1 - given);
}

/// A window that moves keeps its length, so that is what stands for its end.
void replaceBounds(trace::Attributes &slice, const Replace &replace) {
  std::optional<Formula> start = slice.start, stop = slice.stop;
  if (start)
    slice.start = positionFor(*start, replace);
  bool isWindow = start && stop && isModest(start->constantTerm()) &&
                  isModest(stop->constantTerm()) && start->constantTerm() >= 0 &&
                  stop->constantTerm() > start->constantTerm();
  if (isWindow)
    slice.stop = *slice.start + sizeFor(*stop - *start, replace);
  else if (stop)
    slice.stop = stop == 1 ? 1 : positionFor(*stop, replace);
}

} // namespace

bool hasExtents(Op op) { return kExtents[size_t(op)] != Extents::none; }

void replaceExtents(Op op, trace::Attributes &attributes, const Replace &replace) {
  auto has = [&](int extents) { return (kExtents[size_t(op)] & extents) != 0; };
  if (has(Extents::bounds))
    replaceBounds(attributes, replace);
  if (has(Extents::sizes | Extents::shifts))
    for (Formula &size : attributes.shape)
      size = has(Extents::shifts) ? positionFor(size, replace) : sizeFor(size, replace);
  if (has(Extents::widths))
    for (Formula *width : {&attributes.before, &attributes.after})
      *width = positionFor(*width, replace);
}

} // namespace solder::detail
