#pragma once

// The ops, named as in the Python array API standard. Each checks its shapes and dtypes at once and
// gives a pending tensor, whose value never changes with later writes to its operands.
//
// They are declared from two tables: elementwise.def and ops.def, whose rows say what each does.

#include <solder/each.h>
#include <solder/tensor.h>

#include <array>
#include <functional>

namespace solder {
namespace detail {

template <int Count>
using Results = std::conditional_t<Count == 1, Tensor, std::array<Tensor, Count>>;

struct Parameters {
#define SOLDER_PARAMETER(kind, type, ...) using kind = type;
#include <solder/parameters.def>
};

} // namespace detail

#define SOLDER_OPERANDS_1 Tensor x
#define SOLDER_OPERANDS_2 Tensor x, Tensor y
#define SOLDER_OPERANDS_3 Tensor x, Tensor y, Tensor z
#define SOLDER_ELEMENTWISE(name, summary, arity, ...)                                              \
  SOLDER_API Tensor name(SOLDER_OPERANDS_##arity);
#include <solder/elementwise.def>

#define SOLDER_DECLARE(kind, preset) detail::Parameters::kind kind preset
#define SOLDER_OP(name, summary, family, rule, role, reach, results, ...)                          \
  SOLDER_API detail::Results<results> name(SOLDER_EACH(SOLDER_DECLARE, __VA_ARGS__));
#define SOLDER_TRACE_OP(...)
#include <solder/ops.def>
#undef SOLDER_DECLARE

/// From `start` up to `stop`, as Python's `range`.
SOLDER_API Tensor arange(const Size &start, const Size &stop, std::int64_t step = 1,
                         std::optional<DType> dtype = DType::i64,
                         std::optional<Device> device = std::nullopt);

/// A sum of products in NumPy's notation, such as "bij,bjk->bik". It is a plain function of the
/// ops.
SOLDER_API Tensor einsum(const std::string &subscripts, std::vector<Tensor> operands);
template <typename... Operands,
          std::enable_if_t<(std::is_convertible_v<Operands, Tensor> && ...), int> = 0>
Tensor einsum(const std::string &subscripts, Operands... operands) {
  return einsum(subscripts, std::vector<Tensor>{Tensor(std::move(operands))...});
}

/// Makes one tuple of an earlier and a later one, by elementwise ops. It must be associative, and
/// needn't commute.
using ScanCombiner =
    std::function<std::vector<Tensor>(const std::vector<Tensor> &, const std::vector<Tensor> &)>;
/// The running combination of `tensors` along an axis. `combine` is called once, with stand-ins of
/// rank 0.
SOLDER_API std::vector<Tensor> associative_scan(const ScanCombiner &combine,
                                                std::vector<Tensor> tensors, std::int64_t axis = 0,
                                                bool reverse = false);

} // namespace solder
