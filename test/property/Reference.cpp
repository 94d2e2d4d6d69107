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
        {"bitcast", &Step::reinterpret},
        {"random_bits", &Step::draw},
        {"sliding_window", &Step::slidingWindow},
        {"full", &Step::full},
        {"arange", &Step::arange},
        {"reshape", &Step::reshape},
        {"permute_dims", &Step::permute},
        {"matrix_transpose", &Step::transpose},
        {"matmul", &Step::matrixProduct},
        {"vecdot", &Step::vectorProduct},
        {"tensordot", &Step::tensorProduct},
        {"broadcast_to", &Step::broadcastTo},
        {"flip", &Step::flip},
        {"roll", &Step::roll},
        {"materialize", &Step::same},
        {"relabel", &Step::relabel},
        {"slice", &Step::slice},
        {"pad", &Step::pad},
        {"concat", &Step::concat},
        {"tile", &Step::tile},
        {"slice_update", &Step::sliceUpdate},
        {"take", &Step::take},
        {"take_at", &Step::take},
        {"take_along_axis", &Step::takeAlongAxis},
        {"scan_argument", &Step::scanArgument},
        {"associative_scan", &Step::userScan},
        {"scatter_at", &Step::scatterAt},
        {"scatter_along_axis", &Step::scatterAlongAxis},
        {"bincount", &Step::bincount},
        {"sort", &Step::sort},
        {"argsort", &Step::sort},
        {"top_k", &Step::topK},
        {"searchsorted", &Step::searchSorted}};
    if (const std::string prefix = "cumulative_"; name.starts_with(prefix))
      return cumulate(name.substr(prefix.size()), x(), axis(), op.value("include_initial", false),
                      op.value("reverse", false));
    if (const auto other = kOthers.find(name); other != kOthers.end())
      return (this->*other->second)();
    const std::string reduction = name != "var_mean"       ? name
                                  : op["out"][0].is_null() ? "mean"
                                                           : "var";
    return reduce(reduction, x(), axes(), op.value("keepdims", false), op.value("correction", 0.0));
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
  Array reinterpret() const { return bitcast(x(), dtype()); }
  Array draw() const { return randomBits(op, operands, shape(), dtype()); }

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

  Array transpose() const {
    if (x().rank() < 2)
      throw Refused("not a matrix");
    const auto swapped = [](Index index) {
      std::swap(index.end()[-2], index.back());
      return index;
    };
    return Array::build(x().dtype, swapped(x().shape),
                        [&](const Index &index) { return x().at(swapped(index)); });
  }

  Array matrixProduct() const { return matmul(x(), *operands[1]); }
  Array vectorProduct() const { return vecdot(x(), *operands[1], op["axis"]); }
  Array tensorProduct() const { return tensordot(x(), *operands[1], op["axes"]); }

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

  Array same() const { return x(); }

  Array relabel() const {
    Array result = x();
    result.dtype = dtype();
    return result;
  }

  Array roll() const {
    const int64_t shift = op["shifts"][0];
    const auto back = [&](int64_t at, int64_t length) {
      return ((at - shift) % length + length) % length;
    };
    if (!op.contains("axes")) {
      int64_t next = 0;
      return Array::build(x().dtype, x().shape, [&](const Index &) {
        return x().cells[back(next++, std::ssize(x().cells))];
      });
    }
    return Array::build(x().dtype, x().shape, [&, rolled = axes()](Index index) {
      for (const int along : rolled)
        index[along] = back(index[along], x().shape[along]);
      return x().at(index);
    });
  }

  Array slice() const {
    const int64_t whole = x().shape[axis()], step = op.value("step", 1);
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
    const std::string mode = op.value("mode", "constant");
    if (mode != "constant" && whole == 0)
      throw Refused("there is nothing to repeat");
    return alongAxis(x().dtype, before + whole + after, [&](Index &index, int64_t &at) {
      at -= before;
      while (mode != "constant" && (at < 0 || at >= whole)) {
        const int64_t end = at < 0 ? 0 : whole - 1, inward = at < 0 ? 1 : -1;
        at = mode == "edge" || whole == 1 ? end
             : mode == "wrap"             ? at + inward * whole
                                          : 2 * end - at - (mode == "symmetric" ? inward : 0);
      }
      return at < 0 || at >= whole ? filler : x().at(index);
    });
  }

  Array slidingWindow() const {
    const int along = axis();
    const int64_t length = op["size"], step = op["step"], dilation = op["dilation"];
    Index sizes = x().shape;
    const int64_t room = sizes[along] - 1 - (length - 1) * dilation;
    if (room < 0)
      throw Refused("the window doesn't fit");
    sizes[along] = room / step + 1;
    sizes.push_back(length);
    return Array::build(x().dtype, sizes, [&](Index index) {
      index[along] = index[along] * step + index.back() * dilation;
      index.pop_back();
      return x().at(index);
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

  Array tile() const {
    Index counts = op["repetitions"], own = x().shape;
    counts.insert(counts.begin(), own.size() - std::min(own.size(), counts.size()), 1);
    own.insert(own.begin(), counts.size() - own.size(), 1);
    std::ranges::transform(counts, own, counts.begin(), std::multiplies());
    return Array::build(x().dtype, counts, [&](Index index) {
      std::ranges::transform(index, own, index.begin(), std::modulus());
      return x().at(index);
    });
  }

  Array sliceUpdate() const {
    const Array &part = *operands[1];
    const DType common = promote(operands);
    const int64_t whole = x().shape[axis()], count = part.shape[axis()], step = op.value("step", 1);
    const int64_t given = op["start"], start = given < 0 ? given + whole : given;
    if (start < 0 || start + std::max<int64_t>((count - 1) * step + 1, 0) > whole)
      throw Refused("the part doesn't fit");
    return alongAxis(common, whole, [&](Index &index, int64_t &at) {
      if (at < start || (at - start) % step != 0 || (at - start) / step >= count)
        return converted(x().at(index), common);
      at = (at - start) / step;
      return converted(part.at(index), common);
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
    const Operands lists(operands.begin() + 1, operands.end());
    Index common, sizes = x().shape;
    for (const Array *positions : lists)
      common = broadcast(common, positions->shape);
    sizes.insert(sizes.erase(sizes.begin() + along, sizes.begin() + along + std::ssize(lists)),
                 common.begin(), common.end());
    return Array::build(x().dtype, sizes, [&](Index index) {
      const auto first = index.begin() + along, last = first + std::ssize(common);
      const Index point(first, last);
      index.insert(index.erase(first, last), lists.size(), 0);
      Cell element;
      for (int i = 0; i < std::ssize(lists); ++i) {
        if (!lists[i]->at(point).isKnown())
          return kUnknown;
        element = gather(index, along + i, lists[i]->at(point));
      }
      return element;
    });
  }

  Array takeAlongAxis() const {
    const int along = axis();
    const Array &positions = *operands[1];
    return alongAxis(x().dtype, positions.shape[along], [&](Index &index, int64_t &) {
      return gather(index, along, positions.at(index));
    });
  }

  Array scanArgument() const { return {dtype(), {}, {{}}}; }
  Array userScan() const { return scanWithCombiner(op, run, axis()); }

  int64_t positionOf(const Cell &cell, int along) const {
    return int64_t(cell.value) + (cell.value < 0 ? x().shape[along] : 0);
  }

  /// `target` makes an index into `x` of one into the updates, which have `sizes`.
  Array scatterWith(const Index &sizes, const std::function<void(Index &)> &target) const {
    std::vector<Update> updates;
    forEachIndex(sizes, [&](const Index &index) {
      target(updates.emplace_back(index, operands.back()->at(index)).first);
    });
    return scatter(op["combine"], x(), updates);
  }

  Array scatterAt() const {
    const std::vector<int> indexed = axes();
    Index common, sizes = x().shape;
    for (size_t i = indexed.size(); i-- > 0;) {
      common = broadcast(common, operands[i + 1]->shape);
      sizes.erase(sizes.begin() + indexed[i]);
    }
    sizes.insert(sizes.begin() + indexed[0], common.begin(), common.end());
    return scatterWith(sizes, [&](Index &index) {
      const auto first = index.begin() + indexed[0], last = first + std::ssize(common);
      const Index point(first, last);
      index.erase(first, last);
      for (size_t i = 0; i < indexed.size(); ++i)
        index.insert(index.begin() + indexed[i],
                     positionOf(operands[i + 1]->at(point), indexed[i]));
    });
  }

  Array scatterAlongAxis() const {
    const int along = axis();
    Index sizes = x().shape;
    sizes[along] = operands[1]->shape[along];
    return scatterWith(
        sizes, [&](Index &index) { index[along] = positionOf(operands[1]->at(index), along); });
  }

  Array bincount() const {
    const Array one{DType::i64, {}, {{1}}}, &weights = operands.size() > 1 ? *operands[1] : one;
    const DType type =
        isFloat(weights.dtype) || weights.dtype == DType::u64 ? weights.dtype : DType::i64;
    std::vector<Update> updates;
    forEachIndex(x().shape, [&](const Index &index) {
      updates.push_back({{int64_t(x().at(index).value)}, weights.at(index)});
    });
    return scatter("add",
                   Array::build(type, {size(op["length"])}, [](const Index &) { return Cell{}; }),
                   updates);
  }

  Array sort() const {
    return select(x(), axis(), x().shape[axis()], op["descending"], name == "argsort");
  }
  Array topK() const {
    return select(x(), axis(), op["k"], op["mode"] == "largest", op["out"][0].is_null());
  }
  Array searchSorted() const { return search(x(), *operands[1], op["side"] == "right"); }

  const Json &op;
  const Evaluation &run;
  std::string name;
  std::deque<Array> constants;
  Operands operands;
};

} // namespace

Array Evaluation::evaluate(const Json &op) const { return Step(op, *this).evaluate(); }

} // namespace solder::reference
