// Scans, scatters and selection.

#include "test/property/Reference.h"

#include <algorithm>
#include <numeric>

namespace solder::reference {
namespace {

using Cells = std::vector<Cell>;

/// An array like `x` whose lines along `axis` are what `change` makes of its own.
Array byLines(const Array &x, int axis, DType dtype, int64_t length,
              const std::function<Cells(Cells)> &change) {
  Index shape = x.shape;
  shape[axis] = length;
  std::map<Index, Cells> lines;
  return Array::build(dtype, shape, [&](Index index) {
    const int64_t place = std::exchange(index[axis], 0);
    auto [entry, isNew] = lines.try_emplace(index);
    if (isNew) {
      for (; index[axis] < x.shape[axis]; ++index[axis])
        entry->second.push_back(x.at(index));
      entry->second = change(entry->second);
    }
    return entry->second[place];
  });
}

Cell reduced(const std::string &op, DType dtype, Cells cells) {
  const Array all{dtype, {std::ssize(cells)}, std::move(cells)};
  const Array total = reduce(op, all, {0}, false, 0);
  return isFloat(dtype) ? total.cells[0] : cast(total, dtype).cells[0];
}

Cells running(const std::string &op, DType dtype, Cells line) {
  const bool isExact = !isFloat(dtype) || op == "max" || op == "min";
  constexpr size_t kLongestQuadratic = 300;
  if (!isExact && op != "sum" && line.size() > kLongestQuadratic)
    throw Refused("too slow for the reference");
  Cells results;
  Cell sum;
  for (const Cell &cell : line) {
    if (isExact) {
      results.push_back(results.empty() ? cell : reduced(op, dtype, {results.back(), cell}));
    } else if (op == "sum") {
      sum.value += cell.value;
      sum.error += cell.error + double(toleranceOf(dtype) * std::abs(cell.value));
      const bool isKnown = cell.isKnown() && (results.empty() || results.back().isKnown());
      results.push_back(isKnown ? inexact(sum.value, sum.error, 0, dtype) : kUnknown);
    } else {
      results.push_back(reduced(op, dtype, {line.begin(), line.begin() + std::ssize(results) + 1}));
    }
  }
  return results;
}

/// NaN is the largest.
bool isBelow(Number x, Number y) { return !std::isnan(x) && (std::isnan(y) || x < y); }

bool areExact(const Cells &cells) {
  return std::ranges::all_of(cells, [](const Cell &cell) { return cell.error == 0; });
}

/// The value `name` of a combiner, for these arguments.
Array combined(const std::string &name, const Evaluation &run,
               const std::vector<Array> &arguments) {
  const Json &op = run.ops.at(name);
  if (op["op"] == "scan_argument")
    return arguments[op["value"].get<size_t>()];
  const Array left = combined(op["args"][0], run, arguments);
  const Array right = combined(op["args"][1], run, arguments);
  return applyElementwise(op["op"], {&left, &right}).value_or(Array{});
}

} // namespace

Array scanWithCombiner(const Json &op, const Evaluation &run, int axis) {
  const Json &args = op["args"];
  const Array &first = run.values.at(args[0]), &second = run.values.at(args[1]);
  const int64_t length = first.shape[axis];
  const auto slab = [&](const Array &x, int64_t step) {
    Index shape = x.shape;
    shape[axis] = 1;
    return Array::build(x.dtype, shape, [&](Index index) {
      index[axis] = op["reverse"] ? length - 1 - step : step;
      return x.at(index);
    });
  };
  std::vector<std::array<Array, 2>> totals;
  for (int64_t step = 0; step < length; ++step) {
    std::array own = {slab(first, step), slab(second, step)};
    if (step > 0) {
      const std::vector arguments = {totals.back()[0], totals.back()[1], own[0], own[1]};
      own = {combined(args[2], run, arguments), combined(args[3], run, arguments)};
    }
    totals.push_back(own);
  }
  return Array::build(first.dtype, first.shape, [&](const Index &index) {
    const int64_t step = op["reverse"] ? length - 1 - index[axis] : index[axis];
    return totals[step][size_t(op["out"][0].is_null())].at(index);
  });
}

Array cumulate(const std::string &op, const Array &x, int axis, bool includesInitial,
               bool isReversed) {
  const bool isUnsigned = x.dtype == DType::u8 || x.dtype == DType::u16 || x.dtype == DType::u32;
  const DType dtype = isUnsigned && (op == "sum" || op == "prod")
                          ? DType::u64
                          : reduce(op, Array{x.dtype, {1}, {{}}}, {0}, false, 0).dtype;
  return byLines(x, axis, dtype, x.shape[axis] + int(includesInitial), [&](Cells line) {
    for (Cell &cell : line)
      cell = converted(cell, dtype);
    if (isReversed)
      std::ranges::reverse(line);
    line = running(op, dtype, line);
    if (includesInitial)
      line.insert(line.begin(), {Number(op == "prod")});
    if (isReversed)
      std::ranges::reverse(line);
    return line;
  });
}

Array scatter(const std::string &combine, const Array &x, const std::vector<Update> &updates) {
  static const std::map<std::string, std::string> kReductions = {
      {"add", "sum"}, {"multiply", "prod"}, {"min", "min"}, {"max", "max"}};
  std::map<Index, Cells> arrivals;
  for (const auto &[index, cell] : updates)
    arrivals[index].push_back(converted(cell, x.dtype));
  return Array::build(x.dtype, x.shape, [&](const Index &index) {
    Cells cells = {stored(x.at(index), x.dtype)};
    if (const auto found = arrivals.find(index); found != arrivals.end())
      cells.insert(cells.end(), found->second.begin(), found->second.end());
    const bool isLast = combine == "set" || cells.size() == 1;
    return stored(isLast ? cells.back() : reduced(kReductions.at(combine), x.dtype, cells),
                  x.dtype);
  });
}

Array select(const Array &x, int axis, int64_t count, bool isDescending, bool givesIndices) {
  if (count > x.shape[axis])
    throw Refused("the axis is too short");
  return byLines(x, axis, givesIndices ? DType::i64 : x.dtype, count, [&](Cells line) {
    for (Cell &cell : line)
      cell = decidedOn(cell, x.dtype, x.dtype);
    if (!areExact(line))
      return Cells(line.size(), kUnknown);
    Index order(line.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, [&](int64_t a, int64_t b) {
      const Number low = line[isDescending ? b : a].value, high = line[isDescending ? a : b].value;
      return isBelow(low, high) || (!isBelow(high, low) && a < b);
    });
    Cells results;
    for (const int64_t position : order)
      results.push_back(givesIndices ? Cell{Number(position)} : line[position]);
    return results;
  });
}

Array search(const Array &sorted, const Array &sought, bool isRight) {
  const bool isKnown = areExact(sorted.cells);
  const int64_t length = sorted.shape.back();
  int64_t next = 0;
  return Array::build(DType::i64, sought.shape, [&](const Index &index) {
    const Cell value = decidedOn(sought.at(index), sought.dtype, sorted.dtype);
    const int64_t line = sorted.rank() == 1 ? 0 : next++ / sought.shape.back();
    const auto first = sorted.cells.begin() + line * length;
    const auto end = std::partition_point(first, first + length, [&](const Cell &cell) {
      return isRight ? !isBelow(value.value, cell.value) : isBelow(cell.value, value.value);
    });
    return isKnown && value.error == 0 ? Cell{Number(end - first)} : kUnknown;
  });
}

} // namespace solder::reference
