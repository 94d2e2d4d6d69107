#include "compiler/api/Numbers.h"
#include "compiler/api/Tracing.h"
#include "compiler/api/Value.h"
#include "compiler/trace/Limits.h"

#include <algorithm>

namespace solder {
namespace {

using detail::Access;
using detail::formulaOf;
using trace::Attributes;
using trace::Op;

template <typename... Operands> Tensor elementwise(Op op, Operands &...operands) {
  std::array<Tensor, sizeof...(Operands)> list = {std::move(operands)...};
  return detail::record(op, list);
}

trace::Shape formulasOf(const Shape &shape) {
  trace::Shape formulas(shape.size());
  std::ranges::transform(shape, formulas.begin(), formulaOf);
  return formulas;
}

std::optional<Formula> boundOf(const std::optional<Size> &bound) {
  return bound ? std::optional(formulaOf(*bound)) : std::nullopt;
}

/// Gathers one call's arguments, with a method for each kind of parameter, and records its op.
class Recording {
public:
  void x(Tensor tensor) { operands.push_back(std::move(tensor)); }
  void part(Tensor tensor) { x(std::move(tensor)); }
  void indices(Tensor tensor) { x(std::move(tensor)); }
  void updates(Tensor tensor) { x(std::move(tensor)); }
  void key(Tensor tensor) { x(std::move(tensor)); }
  void x1(Tensor tensor) { x(std::move(tensor)); }
  void x2(Tensor tensor) { x(std::move(tensor)); }
  void weights(std::optional<Tensor> tensor) {
    if (tensor)
      x(std::move(*tensor));
  }
  void sorter(std::optional<Tensor> tensor) { weights(std::move(tensor)); }
  void skipped(std::optional<Tensor> tensor) { weights(std::move(tensor)); }
  void parts(std::vector<Tensor> list) { std::ranges::move(list, std::back_inserter(operands)); }
  void coordinates(std::vector<Tensor> list) { parts(std::move(list)); }

  void shape(const Shape &sizes) { attributes.shape = formulasOf(sizes); }
  void repetitions(const Shape &counts) { shape(counts); }
  void shifts(const Shifts &list) { shape(list.distances); }
  void axes(Axes list) { attributes.axes = Access::list(std::move(list)); }
  void order(Axes list) { axes(std::move(list)); }
  void axis(int64_t number) { axes(number); }
  void summed(int64_t number) { axis(number); }
  void pairs(AxisPairs given) {
    std::tie(attributes.pairCount, attributes.axes, attributes.partnerAxes) = Access::parts(given);
  }
  void keepdims(bool keeps) { attributes.keepdims = keeps; }
  void along(std::optional<int64_t> number) { axes(number ? Axes(*number) : Axes()); }
  void include_initial(bool includes) { attributes.includeInitial = includes; } // NOLINT(*-naming)
  void any_order(bool isAllowed) { attributes.anyOrder = isAllowed; }           // NOLINT(*-naming)
  void reverse(bool isReversed) { attributes.reverse = isReversed; }
  void descending(bool isReversed) { reverse(isReversed); }
  /// Every sort is stable.
  void stable(bool /*isNeeded*/) {}
  void combine(const std::string &word) { attributes.choice = word; }
  void mode(const std::string &word) { combine(word); }
  void side(const std::string &word) { combine(word); }
  void correction(double number) { attributes.value = number; }
  void start(const std::optional<Size> &bound) { attributes.start = boundOf(bound); }
  void stop(const std::optional<Size> &bound) { attributes.stop = boundOf(bound); }
  void step(int64_t number) { attributes.step = number; }
  void dilation(int64_t number) { attributes.dilation = number; }
  void stream(int64_t number) { attributes.value = number; }
  void streams(int64_t count) { dilation(count); }
  void run(int64_t length) { step(length); }
  void size(const Size &count) { stop(count); }
  void length(const Size &size) { stop(size); }
  void bins(const Size &size) { stop(size); }
  void k(const Size &size) { stop(size); }
  void before(const Size &size) { attributes.before = formulaOf(size); }
  void after(const Size &size) { attributes.after = formulaOf(size); }
  void value(Scalar number) { storedNumber = attributes.value = detail::numberOf(number); }
  void filler(Scalar number) { value(number); }
  void dtype(std::optional<DType> type) { attributes.dtype = type; }
  void target(DType type) { dtype(type); }
  void device(std::optional<Device> place) { home = place ? &Access::impl(*place) : nullptr; }

  template <int Count> detail::Results<Count> finish(Op op) {
    if constexpr (Count == 1) {
      return record(op);
    } else {
      detail::Results<Count> results;
      std::ranges::move(recordEach(op, Count), results.begin());
      return results;
    }
  }

  std::vector<Tensor> recordEach(Op op, size_t count) {
    std::vector<Tensor> results;
    for (; results.size() < count; ++attributes.result)
      results.push_back(Recording(*this).record(op));
    return results;
  }

private:
  Tensor record(Op op) {
    Tensor result = detail::record(op, operands, detail::share(std::move(attributes)));
    if (storedNumber)
      detail::checkFits(trace::nameOf(op), result.dtype(), *storedNumber);
    if (home)
      detail::handleOf(result).pending->device = home;
    return result;
  }

  std::vector<Tensor> operands;
  Attributes attributes;
  std::optional<trace::Scalar> storedNumber;
  runtime::Device *home = nullptr;
};

} // namespace

#define SOLDER_DEFINE(kind, preset) detail::Parameters::kind kind
#define SOLDER_PASS(kind, preset) call.kind(std::forward<detail::Parameters::kind>(kind))
#define SOLDER_OP(name, summary, family, rule, role, reach, results, ...)                          \
  detail::Results<results> name(SOLDER_EACH(SOLDER_DEFINE, __VA_ARGS__)) {                         \
    Recording call;                                                                                \
    SOLDER_EACH(SOLDER_PASS, __VA_ARGS__);                                                         \
    return call.finish<results>(Op::name);                                                         \
  }
#define SOLDER_TRACE_OP(...)
#include <solder/ops.def>

Tensor arange(const Size &start, const Size &stop, int64_t step, std::optional<DType> dtype,
              std::optional<Device> device) {
  constexpr int64_t kLimit = int64_t(1) << 61; // No sum of three such numbers overflows.
  if (step == 0)
    throw Error("arange: the step must not be 0");
  for (int64_t number : {Access::value(start), Access::value(stop), step})
    if (number > kLimit || number < -kLimit)
      throw Error("arange: " + std::to_string(number) + " is beyond the limit of 2^61");
  const Size distance = step > 0 ? stop - start : start - stop;
  const Size count = (distance + std::abs(step) - 1) / std::abs(step);
  const DType type = dtype.value_or(DType::i64);
  if (type == DType::boolean)
    throw Error("arange: cannot count in bool");
  if (type != DType::i64 && Access::value(count) > 0)
    for (int64_t index : {int64_t(0), Access::value(count) - 1})
      detail::checkFits("arange", type, Access::value(start) + index * step);
  Tensor numbers = arange(count, DType::i64, device) * step + start;
  return type == DType::i64 ? numbers : astype(std::move(numbers), type);
}

std::vector<Tensor> associative_scan(const ScanCombiner &combine, std::vector<Tensor> tensors,
                                     int64_t axis, bool reverse) {
  const size_t count = tensors.size();
  if (!combine || count == 0 || count > trace::kMaxScanMembers)
    throw Error("associative_scan: takes a combiner, and 1 to " +
                std::to_string(trace::kMaxScanMembers) + " tensors");
  std::array<std::vector<Tensor>, 2> sides;
  for (size_t position = 0; position < 2 * count; ++position) {
    Attributes standIn{.value = int64_t(position), .dtype = tensors[position % count].dtype()};
    sides[position / count].push_back(
        detail::record(Op::scan_argument, {}, detail::share(std::move(standIn))));
  }
  const std::vector<Tensor> combined = combine(sides[0], sides[1]);
  if (combined.size() != count)
    throw Error("associative_scan: the combiner gives " + std::to_string(combined.size()) +
                " values for " + std::to_string(count) + " tensors");
  tensors.insert(tensors.end(), combined.begin(), combined.end());
  Recording call;
  call.parts(std::move(tensors));
  call.axis(axis);
  call.reverse(reverse);
  return call.recordEach(Op::associative_scan, count);
}

// clang-format off
#define SOLDER_DEFINE_1(name, op) Tensor name(Tensor x) { return elementwise(Op::op, x); }
#define SOLDER_DEFINE_2(name, op) Tensor name(Tensor x, Tensor y) { return elementwise(Op::op, x, y); }
#define SOLDER_DEFINE_3(name, op) Tensor name(Tensor x, Tensor y, Tensor z) { return elementwise(Op::op, x, y, z); }
#define SOLDER_ELEMENTWISE(name, summary, arity, ...) SOLDER_DEFINE_##arity(name, name)
#include <solder/elementwise.def>

SOLDER_DEFINE_1(operator-,  negative)
SOLDER_DEFINE_1(operator~,  bitwise_invert)
SOLDER_DEFINE_1(operator!,  logical_not)
SOLDER_DEFINE_2(operator+,  add)
SOLDER_DEFINE_2(operator-,  subtract)
SOLDER_DEFINE_2(operator*,  multiply)
SOLDER_DEFINE_2(operator/,  divide)
SOLDER_DEFINE_2(operator%,  remainder)
SOLDER_DEFINE_2(operator==, equal)
SOLDER_DEFINE_2(operator!=, not_equal)
SOLDER_DEFINE_2(operator<,  less)
SOLDER_DEFINE_2(operator<=, less_equal)
SOLDER_DEFINE_2(operator>,  greater)
SOLDER_DEFINE_2(operator>=, greater_equal)
SOLDER_DEFINE_2(operator&&, logical_and)
SOLDER_DEFINE_2(operator||, logical_or)
SOLDER_DEFINE_2(operator&,  bitwise_and)
SOLDER_DEFINE_2(operator|,  bitwise_or)
SOLDER_DEFINE_2(operator^,  bitwise_xor)
SOLDER_DEFINE_2(operator<<, bitwise_left_shift)
SOLDER_DEFINE_2(operator>>, bitwise_right_shift)
// clang-format on

} // namespace solder
