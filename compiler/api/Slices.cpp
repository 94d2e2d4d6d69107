// Slices that share memory: a stored tensor's views, and the pending slices that could be one.

#include "compiler/api/Handle.h"

namespace solder {

using namespace detail;

Tensor Tensor::view(int64_t axis, std::optional<int64_t> start, std::optional<int64_t> stop,
                    int64_t step) const & {
  Stored part = memoryOf(*this);
  std::vector<runtime::SizeCheck> checks;
  trace::SizeRules rules(trace::Op::slice, {}, checks);
  const trace::Shape shape(part.sizes.begin(), part.sizes.begin() + part.rank);
  const trace::Operand whole{part.dtype, false, shape};
  trace::Node slice =
      trace::infer(trace::Op::slice, {&whole, 1},
                   {.axes = std::vector{axis}, .start = start, .stop = stop, .step = step}, rules);
  int at = slice.axes[0];
  part.sizes[at] = slice.shape[at].constantTerm();
  if (part.elements() != 0)
    part.data = static_cast<char *>(part.data) +
                slice.start.constantTerm() * part.strides[at] * bytesOf(part.dtype);
  part.strides[at] *= slice.step;
  part.isWhole = false;
  return tensorOf(std::make_shared<const Stored>(std::move(part)));
}

Tensor Tensor::view(int64_t axis, std::optional<int64_t> start, std::optional<int64_t> stop,
                    int64_t step) && {
  // The temporary ends here, so that `assign` can tell if anything else holds its memory.
  const Tensor whole = std::move(*this);
  return whole.view(axis, start, stop, step);
}

void Value::noteIfSlice(const ValueRef &value) {
  if (value->op != trace::Op::slice)
    return;
  std::lock_guard lock(mutex());
  Value *source = value.get();
  for (size_t depth = 0; depth < trace::kMaxRank && source->op == trace::Op::slice; ++depth)
    source = source->isRead() ? source : source->args()[0].get();
  if (auto *read = std::get_if<Read>(&source->origin))
    read->slice = value;
}

std::pair<ValueRef, Tensor> Value::onlySliceOf(const ValueRef &read) {
  ValueRef latest;
  std::vector<ValueRef> chain;
  std::vector<AttributesRef> bounds;
  {
    std::lock_guard lock(mutex());
    latest = std::get<Read>(read->origin).slice.lock();
    for (const ValueRef *at = &latest; *at && !(*at)->isRead(); at = (*at)->args().data())
      chain.insert(chain.begin(), *at);
    // Each is held by the slice after it, and by the caller's list or by this one.
    const Value *source = read.get();
    for (long holders = read.use_count(); holders == 2 && bounds.size() < chain.size();) {
      const ValueRef &slice = chain[bounds.size()];
      if (slice->args()[0].get() != source)
        break;
      bounds.push_back(slice->attributes);
      std::tie(source, holders) = std::pair(slice.get(), slice.use_count());
    }
  }
  if (bounds.empty())
    return {};
  Tensor view = tensorOf(read->source());
  auto number = [](const std::optional<Formula> &x) { return x ? x->asConstant() : std::nullopt; };
  for (const AttributesRef &each : bounds)
    view = view.view(each->axes->front(), number(each->start), number(each->stop), each->step);
  return {chain[bounds.size() - 1], view};
}

} // namespace solder
