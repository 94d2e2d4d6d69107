// Sources, views and gathers, and the way to the other ops.

#include "test/property/Reference.h"

#include <algorithm>
#include <deque>
#include <numeric>

namespace solder::reference {
namespace {

Array scalarOf(const Json &value) {
  const auto weak = [](DType dtype, Number number) { return Array{dtype, {}, {{number}}, true}; };
  if (value.is_boolean())
    return weak(DType::boolean, value.get<bool>());
  if (value.is_number_integer())
    return weak(DType::i64, value.get<int64_t>());
  return weak(DType::f64,
              value.is_string() ? std::stod(value.get<std::string>()) : value.get<double>());
}

class Step {
public:
  Step(const Json &op, const Evaluation &run) : op(op), run(run), name(op["op"]) {
    for (const Json &arg : op["args"]) {
      const auto named = arg.is_string() ? run.values.find(arg) : run.values.end();
      operands.push_back(named != run.values.end() ? &named->second
                                                   : &constants.emplace_back(scalarOf(arg)));
    }
  }

  Array evaluate() const {
    if (std::optional<Array> result = applyElementwise(name, operands))
      return std::move(*result);
    static const std::map<std::string, Array (Step::*)() const> kOthers = {
        {"astype", &Step::astype},
        {"full", &Step::full},
        {"arange", &Step::arange},
        {"reshape", &Step::reshape},
        {"permute_dims", &Step::permute},
        {"broadcast_to", &Step::broadcastTo},
        {"flip", &Step::flip},
        {"slice", &Step::slice},
        {"pad", &Step::pad},
        {"concat", &Step::concat},
        {"take", &Step::take},
        {"take_along_axis", &Step::takeAlongAxis}};
    if (const auto other = kOthers.find(name); other != kOthers.end())
      return (this->*other->second)();
    return reduce(name, x(), axes(), op.value("keepdims", false), op.value("correction", 0.0));
  }

private:
  const Array &x() const { return *operands.at(0); }
  DType dtype() const { return dtypeCalled(op["dtype"].get<std::string>()); }
  Cell value(DType type) const { return converted(scalarOf(op["value"]).cells[0], type); }
  int64_t size(const Json &size) const {
    return size.is_string() ? run.sizes.at(size) : size.get<int64_t>();
  }
  Index shape() const {
    Index sizes;
    for (const Json &entry : op["shape"])
      sizes.push_back(size(entry));
    return sizes;
  }
  int axis() const { return axes().at(0); }
  std::vector<int> axes() const {
    std::vector<int> list(x().rank());
    std::iota(list.begin(), list.end(), 0);
    list = op.contains("axis") ? std::vector{op["axis"].get<int>()} : op.value("axes", list);
    for (int &entry : list)
      entry += entry < 0 ? x().rank() : 0;
    return list;
  }

  /// An array like `x` with `length` along the axis, from each index and its part on that axis.
  Array alongAxis(DType type, int64_t length,
                  const std::function<Cell(Index &, int64_t &)> &at) const {
    const int along = axis();
    Index sizes = x().shape;
    sizes[along] = length;
    return Array::build(type, sizes, [&](Index index) { return at(index, index[along]); });
  }

  Array astype() const { return cast(x(), dtype()); }

  Array full() const {
    const Cell cell = value(dtype());
    return Array::build(dtype(), shape(), [&](const Index &) { return cell; });
  }

  Array arange() const {
    const DType type = dtype();
    return Array::build(type, {size(op["stop"])},
                        [&](const Index &index) { return converted({Number(index[0])}, type); });
  }

  Array reshape() const {
    Array result{x().dtype, shape(), x().cells};
    if (const auto open = std::ranges::find(result.shape, -1); open != result.shape.end()) {
      if (elementsOf(result.shape) == 0)
        throw Refused("the open size is ambiguous");
      *open = std::ssize(result.cells) / -elementsOf(result.shape);
    }
    if (elementsOf(result.shape) != std::ssize(result.cells))
      throw Refused("the element count changes");
    return result;
  }

  Array permute() const {
    const std::vector<int> order = axes();
    Index sizes, source(order.size());
    for (const int from : order)
      sizes.push_back(x().shape[from]);
    return Array::build(x().dtype, sizes, [&](const Index &index) {
      for (size_t to = 0; to < order.size(); ++to)
        source[order[to]] = index[to];
      return x().at(source);
    });
  }

  Array broadcastTo() const {
    return Array::build(x().dtype, shape(), [&](const Index &index) { return x().at(index); });
  }

  Array flip() const {
    return Array::build(x().dtype, x().shape, [&, flipped = axes()](Index index) {
      for (const int along : flipped)
        index[along] = x().shape[along] - 1 - index[along];
      return x().at(index);
    });
  }

  Array slice() const {
    const int64_t whole = x().shape[axis()], step = op["step"];
    const auto bound = [&](const Json &given, int64_t absent) {
      const int64_t position = given.is_null() ? absent : given.get<int64_t>();
      return std::clamp<int64_t>(position < 0 ? position + whole : position, 0, whole);
    };
    const int64_t start = bound(op["start"], 0), stop = std::max(start, bound(op["stop"], whole));
    return alongAxis(x().dtype, (stop - start + step - 1) / step, [&](Index &index, int64_t &at) {
      at = start + at * step;
      return x().at(index);
    });
  }

  Array pad() const {
    const int64_t whole = x().shape[axis()], before = op["before"], after = op["after"];
    const Cell filler = value(x().dtype);
    return alongAxis(x().dtype, before + whole + after, [&](Index &index, int64_t &at) {
      at -= before;
      return at < 0 || at >= whole ? filler : x().at(index);
    });
  }

  Array concat() const {
    const int along = axis();
    const DType common = promote(operands);
    int64_t length = 0;
    for (const Array *part : operands)
      length += part->shape[along];
    return alongAxis(common, length, [&](Index &index, int64_t &at) {
      auto part = operands.begin();
      for (; at >= (*part)->shape[along]; ++part)
        at -= (*part)->shape[along];
      return converted((*part)->at(index), common);
    });
  }

  Cell gather(Index &index, int along, const Cell &position) const {
    if (!position.isKnown())
      return kUnknown;
    index[along] = int64_t(position.value) + (position.value < 0 ? x().shape[along] : 0);
    return x().at(index);
  }

  Array take() const {
    const int along = axis();
    const Array &positions = *operands[1];
    Index sizes = x().shape;
    sizes.insert(sizes.erase(sizes.begin() + along), positions.shape.begin(),
                 positions.shape.end());
    return Array::build(x().dtype, sizes, [&](Index index) {
      const auto first = index.begin() + along, last = first + positions.rank();
      const Cell position = positions.at(Index(first, last));
      index.insert(index.erase(first, last), 0);
      return gather(index, along, position);
    });
  }

  Array takeAlongAxis() const {
    const int along = axis();
    const Array &positions = *operands[1];
    return alongAxis(x().dtype, positions.shape[along], [&](Index &index, int64_t &) {
      return gather(index, along, positions.at(index));
    });
  }

  const Json &op;
  const Evaluation &run;
  std::string name;
  std::deque<Array> constants;
  Operands operands;
};

} // namespace

Array Evaluation::evaluate(const Json &op) const { return Step(op, *this).evaluate(); }

} // namespace solder::reference
