#include "compiler/api/Extents.h"

#include "compiler/trace/Limits.h"

namespace solder::detail {
namespace {

using Replace = std::function<Formula(int64_t)>;
using trace::Op;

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

bool hasExtents(Op op) {
  return op == Op::slice || op == Op::slice_update || op == Op::arange || op == Op::reshape ||
         op == Op::broadcast_to || op == Op::full || op == Op::pad || op == Op::roll ||
         op == Op::random_bits;
}

void replaceExtents(Op op, trace::Attributes &attributes, const Replace &replace) {
  replaceBounds(attributes, replace);
  for (Formula &size : attributes.shape)
    size = op == Op::roll ? positionFor(size, replace) : sizeFor(size, replace);
  if (op == Op::pad)
    for (Formula *width : {&attributes.before, &attributes.after})
      *width = positionFor(*width, replace);
}

} // namespace solder::detail
