#include "test/property/Case.h"

#include <algorithm>

namespace solder::reference {
namespace {

/// An axis's length in each of the two runs. It is symbolic if they differ.
using Size = std::array<int64_t, 2>;
using Shape = std::vector<Size>;
using Name = std::string;

constexpr Size kOne = {1, 1};
constexpr int64_t kMostElements = 40'000;

bool isFixed(const Size &size) { return size[0] == size[1]; }

int64_t mostElements(const Shape &shape) {
  Size counts = kOne;
  for (const Size &size : shape)
    counts = {counts[0] * std::max<int64_t>(size[0], 1), counts[1] * std::max<int64_t>(size[1], 1)};
  return std::max(counts[0], counts[1]);
}

void require(bool condition) {
  if (!condition)
    throw Refused("this draw doesn't fit");
}

/// Grows a program step by step. A step that the reference refuses is dropped.
class Generator {
public:
  explicit Generator(uint64_t seed) : random(seed) { result.runs.resize(2); }

  Case generate() {
    usesSymbols = random.chance(0.4);
    live = {input(randomDType(), firstShape())};
    for (int64_t left = random.between(2, 12); left > 0;) {
      try {
        const Name next = step(random.chance(0.75) ? live.back() : random.pick(live));
        require(mostElements(shapeOf(next)) <= 2 * kMostElements);
        require(result.runs[0].values.at(next).tellingShare() > 0.7 || random.chance(0.1));
        live.push_back(next);
        --left;
      } catch (const Refused &) { // NOLINT(bugprone-empty-catch): draw again.
      }
    }
    std::vector<Name> outputs = {live.back()};
    for (size_t index = 0; index + 1 < live.size(); ++index)
      if (random.chance(index == 0 ? 0.02 : 0.2))
        outputs.push_back(live[index]);
    return result.narrowedTo(outputs);
  }

private:
  Name step(const Name &x) {
    using Step = Name (Generator::*)(const Name &);
    static constexpr std::pair<Step, int> kWeights[] = {
        {&Generator::unary, 16},      {&Generator::binary, 10},      {&Generator::arithmetic, 12},
        {&Generator::ternary, 6},     {&Generator::astype, 6},       {&Generator::reduction, 14},
        {&Generator::chained, 10},    {&Generator::softmax, 3},      {&Generator::whiten, 3},
        {&Generator::reshape, 5},     {&Generator::permute, 5},      {&Generator::expand, 2},
        {&Generator::flip, 2},        {&Generator::slice, 4},        {&Generator::pad, 2},
        {&Generator::concatenate, 3}, {&Generator::gather, 3},       {&Generator::tile, 2},
        {&Generator::sliceUpdate, 3}, {&Generator::gatherPoints, 2}, {&Generator::roll, 3},
        {&Generator::materialize, 2}, {&Generator::stencil, 4},      {&Generator::solver, 2},
        {&Generator::scan, 12},       {&Generator::scatter, 10},     {&Generator::bincount, 1},
        {&Generator::sort, 7},        {&Generator::topK, 5},         {&Generator::search, 2},
        {&Generator::recurrence, 6},  {&Generator::window, 6},       {&Generator::bitcast, 3},
        {&Generator::draw, 3},        {&Generator::many, 4},         {&Generator::matmul, 10},
        {&Generator::vecdot, 3},      {&Generator::tensordot, 4}};
    int total = 0;
    for (const auto &[each, weight] : kWeights)
      total += weight;
    int64_t draw = random.between(0, total - 1);
    const auto *chosen = kWeights;
    while ((draw -= chosen->second) >= 0)
      ++chosen;
    return (this->*chosen->first)(x);
  }

  DType dtypeOf(const Name &x) const { return result.runs[0].values.at(x).dtype; }

  Shape shapeOf(const Name &x) const {
    Shape shape;
    std::ranges::transform(result.runs[0].values.at(x).shape, result.runs[1].values.at(x).shape,
                           std::back_inserter(shape),
                           [](int64_t a, int64_t b) { return Size{a, b}; });
    return shape;
  }

  DType randomDType() {
    using enum DType;
    if (random.chance(0.08))
      return random.pick({f8e4m3, f8e5m2});
    return random.chance(0.7) ? random.pick({f32, f32, f32, bf16, bf16, f16, f64})
                              : static_cast<DType>(random.between(0, int(u64)));
  }

  int64_t randomLength() {
    if (random.chance(0.01))
      return 0;
    if (random.chance(0.5))
      return random.between(1, 9);
    return (int64_t{8} << random.between(0, 11)) * random.pick({2, 2, 3}) / 2 +
           random.pick({0, 0, 0, 0, -1, 1, 4});
  }

  Size randomSize() {
    const int64_t length = randomLength();
    if (!usesSymbols || random.chance(0.5))
      return {length, length};
    // A near neighbour is likely to reuse the plan, which puts its guards to the test.
    return {length, random.chance(0.5) ? length + random.pick({1, 8, 16}) : randomLength()};
  }

  Shape firstShape() {
    Shape shape(random.pick({0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4}));
    do
      std::ranges::generate(shape, [&] { return randomSize(); });
    while (mostElements(shape) > kMostElements);
    return shape;
  }

  int randomAxis(const Name &x) {
    require(!shapeOf(x).empty());
    return int(random.between(0, std::ssize(shapeOf(x)) - 1));
  }

  /// The same axis, sometimes counted from the end.
  int spellAxis(int axis, const Name &x) {
    return random.chance(0.3) ? axis - int(shapeOf(x).size()) : axis;
  }

  std::vector<int> randomAxes(const Name &x) {
    std::vector<int> axes = {randomAxis(x)};
    for (int axis = 0; axis < std::ssize(shapeOf(x)); ++axis)
      if (axis != axes[0] && random.chance(0.25))
        axes.push_back(spellAxis(axis, x));
    return axes;
  }

  /// Only an input may bring in a new symbol.
  Json spell(const Size &size, bool mayDeclare = false) {
    if (isFixed(size))
      return size[0];
    for (const auto &[symbol, length] : result.runs[0].sizes)
      if (Size{length, result.runs[1].sizes[symbol]} == size)
        return symbol;
    require(mayDeclare);
    Name symbol = "n" + std::to_string(result.runs[0].sizes.size());
    for (size_t run = 0; run < size.size(); ++run)
      result.runs[run].sizes[symbol] = size[run];
    return symbol;
  }

  Json spell(const Shape &shape, bool mayDeclare = false) {
    Json sizes = Json::array();
    for (const Size &size : shape)
      sizes.push_back(spell(size, mayDeclare));
    return sizes;
  }

  Name input(DType dtype, const Shape &shape) {
    return result.input(dtype, spell(shape, true),
                        [&](const Index &sizes) { return randomArray(dtype, sizes, random); });
  }

  /// An input of whole numbers between `low` and `high`.
  Name input(DType dtype, const Shape &shape, int64_t low, int64_t high, bool isScalar = false) {
    require(mostElements(shape) <= kMostElements);
    const auto draw = [&](const Index &) { return Cell{Number(random.between(low, high))}; };
    return result.input(
        dtype, spell(shape, true),
        [&](const Index &sizes) { return Array::build(dtype, sizes, draw); }, isScalar);
  }

  /// One that `dtype` holds exactly.
  Json constant(DType dtype) {
    if (dtype == DType::boolean)
      return random.chance(0.5);
    if (!isFloat(dtype))
      return random.between(isSignedInteger(dtype) ? -3 : 0, 7);
    return random.pick(std::vector<Json>{0, 1, 2, -1, 0.5, -0.25, 1.5, 3.0, 0.0, 2.0, "-inf"});
  }

  bool canBroadcast(const Name &x, const Name &y) const {
    const Shape a = shapeOf(x), b = shapeOf(y);
    const auto fit = [](const Size &m, const Size &n) { return m == n || m == kOne || n == kOne; };
    const auto [endOfA, endOfB] = std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend(), fit);
    return endOfA == a.rend() || endOfB == b.rend();
  }

  /// An operand that broadcasts with `x`.
  Json partner(const Name &x) {
    const DType dtype = random.chance(0.75) ? dtypeOf(x) : randomDType();
    Shape shape = shapeOf(x);
    shape.erase(shape.begin(), shape.begin() + random.between(0, std::ssize(shape)) / 2);
    for (Size &size : shape)
      size = random.chance(0.25) ? kOne : size;

    const int64_t draw = random.between(0, 19);
    if (draw < 4)
      return random.chance(0.2) ? Json(0.1) : constant(dtypeOf(x));
    if (draw < 5)
      return input(random.pick({DType::f32, DType::f64, DType::i32}), {}, 0, 5, true);
    if (draw < 6)
      return result.add(
          "full", {},
          {{"shape", spell(shape)}, {"value", constant(dtype)}, {"dtype", nameOf(dtype)}});
    if (draw < 8 && !shape.empty())
      return result.add(
          "arange", {},
          {{"stop", spell(shape.back())}, {"dtype", random.pick({"i32", "i64", "f32"})}});
    if (Name other = random.pick(live); draw < 15 && canBroadcast(x, other))
      return other;
    return input(dtype, shape);
  }

  Name combine(const Name &op, const Name &x, const Json &y) {
    return random.chance(0.7) ? result.add(op, {x, y}) : result.add(op, {y, x});
  }

  const char *arithmeticOp() {
    return random.pick({"add", "add", "subtract", "multiply", "multiply", "divide", "maximum"});
  }

  Name unary(const Name &x) { return result.add(random.pick(elementwiseOps(1)), {x}); }

  Name binary(const Name &x) {
    const Json y = partner(x);
    return combine(random.pick(elementwiseOps(2)), x, y);
  }

  Name arithmetic(const Name &x) {
    const Json y = partner(x);
    if (!isFloat(dtypeOf(x)) && random.chance(0.4))
      return combine(
          Name("bitwise_") + random.pick({"and", "or", "xor", "left_shift", "right_shift"}), x, y);
    return combine(arithmeticOp(), x, y);
  }

  Name ternary(const Name &x) {
    if (random.chance(0.25))
      return result.add("clip", {x, constant(dtypeOf(x)), partner(x)});
    if (random.chance(0.25))
      return result.add("fma", {x, partner(x), partner(x)});
    const Name condition = dtypeOf(x) == DType::boolean ? x : combine("less", x, partner(x));
    const Json other = partner(condition);
    return random.chance(0.5) ? result.add("where", {condition, x, other})
                              : result.add("where", {condition, other, x});
  }

  Name astype(const Name &x) {
    if (dtypeOf(x) == DType::f32 && random.chance(0.2))
      return result.add("relabel", {x}, {{"dtype", random.pick({"f16", "bf16"})}});
    return result.add("astype", {x}, {{"dtype", nameOf(randomDType())}});
  }

  Name reduceRandomly(const Name &x, bool keepdims) {
    const Name op = random.pick({"sum", "sum", "sum", "mean", "prod", "max", "min", "max_abs",
                                 "any", "all", "var", "var_mean", "logsumexp", "argmax", "argmin"});
    Json attributes = {{"keepdims", keepdims}};
    const bool namesAxes = random.chance(0.92);
    if (namesAxes && op.starts_with("arg"))
      attributes["axis"] = spellAxis(randomAxis(x), x);
    else if (namesAxes)
      attributes["axes"] = randomAxes(x);
    if (op.starts_with("var"))
      attributes["correction"] = random.between(0, 1);
    if (op == "var_mean")
      attributes["result"] = random.between(0, 1);
    return result.add(op, {x}, attributes);
  }

  Name reduction(const Name &x) { return reduceRandomly(x, random.chance(0.4)); }

  Name chained(const Name &x) {
    const Name reduced = reduceRandomly(x, true);
    return combine(arithmeticOp(), x, reduced);
  }

  // The next two are what the one-pass rewrites look for.
  Name softmax(const Name &x) {
    const Json over = {{"axes", randomAxes(x)}, {"keepdims", true}};
    const Name e = result.add("exp", {result.add("subtract", {x, result.add("max", {x}, over)})});
    return result.add("divide", {e, result.add("sum", {e}, over)});
  }

  Name whiten(const Name &x) {
    const Json over = {{"axes", randomAxes(x)}, {"keepdims", true}};
    const Name d = result.add("subtract", {x, result.add("mean", {x}, over)});
    const Name variance = result.add("mean", {result.add("multiply", {d, d})}, over);
    return result.add("multiply", {d, result.add("rsqrt", {result.add("add", {variance, 0.5})})});
  }

  /// The other operand of a product with `x`.
  Name factor(const Name &x, const Shape &shape) {
    require(mostElements(shape) <= kMostElements);
    const Name other = random.pick(live);
    return shapeOf(other) == shape ? other
                                   : input(random.chance(0.8) ? dtypeOf(x) : randomDType(), shape);
  }

  /// Axes that broadcast with these.
  Shape batchFor(Shape batch) {
    batch.erase(batch.begin(), batch.begin() + random.between(0, std::ssize(batch)));
    for (Size &size : batch)
      size = random.chance(0.25) ? kOne : size == kOne ? randomSize() : size;
    return batch;
  }

  Name matmul(const Name &x) {
    const Shape own = shapeOf(x);
    require(!own.empty());
    const bool isFirst = random.chance(0.7), isVector = random.chance(0.15);
    const Size inner = isFirst || own.size() == 1 ? own.back() : own.end()[-2];
    if (isVector)
      return isFirst ? result.add("matmul", {x, factor(x, {inner})})
                     : result.add("matmul", {factor(x, {inner}), x});
    Shape shape = own.size() > 2 ? batchFor({own.begin(), own.end() - 2})
                                 : Shape(random.chance(0.2) ? 1 : 0, randomSize());
    // The other operand is stored either way round.
    const bool isTransposed = random.chance(0.5);
    shape.push_back(inner);
    shape.insert(shape.end() - (isFirst == isTransposed ? 1 : 0), randomSize());
    const Name stored = factor(x, shape);
    const Name other = isTransposed ? result.add("matrix_transpose", {stored}) : stored;
    return isFirst ? result.add("matmul", {x, other}) : result.add("matmul", {other, x});
  }

  Name vecdot(const Name &x) {
    const int axis = randomAxis(x);
    const Shape own = shapeOf(x);
    Shape shape = batchFor({own.begin(), own.begin() + axis});
    shape.insert(shape.end(), own.begin() + axis, own.end());
    return result.add("vecdot", {x, factor(x, shape)}, {{"axis", axis - int(own.size())}});
  }

  Name tensordot(const Name &x) {
    const Shape own = shapeOf(x);
    const auto count = int(random.between(0, std::min<int64_t>(std::ssize(own), 3)));
    Shape shape(count + random.between(0, 2));
    std::ranges::generate(shape, [&] { return randomSize(); });
    if (random.chance(0.4)) {
      std::copy(own.end() - count, own.end(), shape.begin());
      return result.add("tensordot", {x, factor(x, shape)}, {{"axes", count}});
    }
    std::vector first = random.permutation(int(own.size()));
    std::vector second = random.permutation(int(shape.size()));
    first.resize(count);
    second.resize(count);
    for (int i = 0; i < count; ++i) {
      shape[second[i]] = own[first[i]];
      first[i] = spellAxis(first[i], x);
    }
    return result.add("tensordot", {x, factor(x, shape)}, {{"axes", std::vector{first, second}}});
  }

  /// A symbolic size doesn't broadcast, even where it happens to be 1 in both runs.
  Name withoutHiddenOne(const Name &view, int axis, bool isFromFixedSizes) const {
    require(isFromFixedSizes || shapeOf(view)[axis] != kOne);
    return view;
  }

  /// Splits an axis in two or merges it with the next, and leaves that part to be inferred.
  Name reshape(const Name &x) {
    const int axis = randomAxis(x);
    Shape shape = shapeOf(x);
    const bool isFromFixedSizes = std::ranges::all_of(shape, isFixed);
    require(shape.size() < 5);
    if (axis + 1 < std::ssize(shape) && random.chance(0.6))
      shape.erase(shape.begin() + axis + 1);
    if (const int64_t factor = random.pick({1, 2, 3, 4, 8, 32}); random.chance(0.6))
      shape.insert(shape.begin() + axis + 1, {factor, factor});
    shape[axis] = {-1, -1};
    return withoutHiddenOne(result.add("reshape", {x}, {{"shape", spell(shape)}}), axis,
                            isFromFixedSizes);
  }

  Name permute(const Name &x) {
    require(shapeOf(x).size() > 1);
    if (random.chance(0.2))
      return result.add("matrix_transpose", {x});
    return result.add("permute_dims", {x}, {{"axes", random.permutation(int(shapeOf(x).size()))}});
  }

  Name expand(const Name &x) {
    Shape shape = shapeOf(x);
    shape.insert(shape.begin(), shape.size() < 4 && random.chance(0.5) ? 1 : 0, kOne);
    for (Size &size : shape)
      size = size == kOne ? randomSize() : size;
    require(mostElements(shape) <= kMostElements);
    return result.add("broadcast_to", {x}, {{"shape", spell(shape)}});
  }

  Name flip(const Name &x) { return result.add("flip", {x}, {{"axes", randomAxes(x)}}); }

  Name roll(const Name &x) {
    Json attributes = {{"shifts", {random.pick({-9, -1, -1, 0, 1, 1, 4, 100})}}};
    if (random.chance(0.85))
      attributes["axes"] = randomAxes(x);
    return result.add("roll", {x}, attributes);
  }

  Name materialize(const Name &x) { return result.add("materialize", {x}); }

  Name cut(const Name &x, int axis, const Json &start, const Json &stop) {
    return result.add("slice", {x}, {{"axis", axis}, {"start", start}, {"stop", stop}});
  }

  /// A few steps, whose elements are reached by many paths under different guards.
  Name stencil(const Name &x) {
    Name state = x;
    for (int64_t left = random.between(1, 4); left > 0; --left) {
      const int axis = randomAxis(x);
      require(std::min(shapeOf(x)[axis][0], shapeOf(x)[axis][1]) > 1);
      const Name padded =
          random.chance(0.5)
              ? result.add("pad", {state},
                           {{"axis", axis}, {"before", 1}, {"after", 1}, {"value", 0}})
              : result.add("concat", {cut(state, axis, 0, 1), state, cut(state, axis, -1, nullptr)},
                           {{"axis", axis}});
      state = result.add(arithmeticOp(), {cut(padded, axis, 2, nullptr), cut(padded, axis, 0, -2)});
    }
    return state;
  }

  /// Updates the lines of a short axis one by one, each from the one before.
  Name solver(const Name &x) {
    const int axis = randomAxis(x);
    const Size length = shapeOf(x)[axis];
    require(isFixed(length) && length[0] <= 16);
    Name state = x;
    for (int line = 1; line < length[0]; line += random.pick({1, 1, 1, 2})) {
      const Name part = result.add(
          arithmeticOp(), {cut(state, axis, line, line + 1), cut(state, axis, line - 1, line)});
      state = result.add("slice_update", {state, part}, {{"axis", axis}, {"start", line}});
    }
    return state;
  }

  Name slice(const Name &x) {
    const int axis = randomAxis(x);
    const int64_t half = shapeOf(x)[axis][0] / 2;
    const Json attributes = {
        {"axis", spellAxis(axis, x)},
        {"start", random.pick(std::vector<Json>{nullptr, nullptr, 0, 1, 1, 8, half, -half})},
        {"stop", random.pick(std::vector<Json>{nullptr, nullptr, -1, -2, half + 1, 1 << 20})},
        {"step", random.pick({1, 1, 1, 2, 3})}};
    const Name part = result.add("slice", {x}, attributes);
    require(shapeOf(part)[axis][0] > 0 || random.chance(0.1));
    return withoutHiddenOne(part, axis, isFixed(shapeOf(x)[axis]));
  }

  Name pad(const Name &x) {
    return result.add("pad", {x},
                      {{"axis", spellAxis(randomAxis(x), x)},
                       {"before", random.pick({0, 1, 3, 8})},
                       {"after", random.pick({0, 1, 2, 8})},
                       {"mode", random.pick({"constant", "constant", "constant", "edge", "reflect",
                                             "symmetric", "wrap"})},
                       {"value", constant(dtypeOf(x))}});
  }

  /// Windows along an axis or two, and mostly a reduction of them.
  Name window(const Name &x) {
    Name windows = random.chance(0.5) ? pad(x) : x;
    std::vector<int> added;
    for (int64_t left = random.between(1, 2); left > 0; --left) {
      const int axis = randomAxis(x);
      const bool isFromFixedSize = isFixed(shapeOf(windows)[axis]);
      added.push_back(int(shapeOf(windows).size()));
      windows = result.add("sliding_window", {windows},
                           {{"axis", axis},
                            {"size", random.pick({1, 2, 3, 3, 4, 7, 20})},
                            {"step", random.pick({1, 1, 2, 3})},
                            {"dilation", random.pick({1, 1, 1, 2})}});
      withoutHiddenOne(windows, axis, isFromFixedSize);
    }
    return random.chance(0.2) ? windows
                              : result.add(random.pick({"sum", "max", "mean"}), {windows},
                                           {{"axes", added}, {"keepdims", false}});
  }

  Name bitcast(const Name &x) {
    DType dtype = randomDType();
    while (bytesOf(dtype) != bytesOf(dtypeOf(x)))
      dtype = randomDType();
    return result.add("bitcast", {x}, {{"dtype", nameOf(dtype)}});
  }

  Name draw(const Name &x) {
    const Name key = input(DType::i64, Shape(random.between(0, 1), kOne), -(1LL << 40), 1LL << 40);
    std::vector<Json> args = {key};
    if (random.chance(0.3))
      args.emplace_back(input(DType::i64, {}, (1LL << 32) - 9, 1LL << 32, random.chance(0.5)));
    const Name bits = result.add("random_bits", args,
                                 {{"shape", spell(shapeOf(x))},
                                  {"dtype", random.pick({"u32", "u32", "u64"})},
                                  {"streams", random.pick({1, 1, 3, 64})},
                                  {"run", random.pick({1, 4, 8, 5})},
                                  {"stream", random.pick<int64_t>({0, 1, 1LL << 35})}});
    return combine(arithmeticOp(), x, result.add("remainder", {bits, 7}));
  }

  /// The same work on several tensors, whose results are then joined.
  Name many(const Name &x) {
    const Name op = arithmeticOp(), fold = random.pick({"sum", "max", "mean", "argmax"});
    const bool isSpreadBack = random.chance(0.4), isWhole = random.chance(0.5);
    std::vector<Json> parts;
    for (int64_t left = random.between(4, 7); left > 0; --left) {
      const int64_t length = randomLength();
      const Name own = left == 1 ? result.add("reshape", {x}, {{"shape", {-1}}})
                                 : input(dtypeOf(x), {{length, length}});
      Name part = result.add(op, {own, constant(dtypeOf(x))});
      if (isSpreadBack || !isWhole)
        part =
            result.add(fold, {part},
                       {{fold == "argmax" ? "axis" : "axes", fold == "argmax" ? Json(0) : Json{0}},
                        {"keepdims", true}});
      parts.emplace_back(
          result.add("materialize", {isSpreadBack ? result.add("subtract", {own, part}) : part}));
    }
    return withoutHiddenOne(result.add("concat", parts, {{"axis", 0}}), 0, false);
  }

  Name concatenate(const Name &x) {
    const int axis = randomAxis(x);
    std::vector<Json> parts = {x};
    for (int64_t left = random.between(1, 3); left > 0; --left) {
      Shape shape = shapeOf(x);
      shape[axis] = random.chance(0.5) ? shape[axis] : randomSize();
      require(mostElements(shape) <= kMostElements);
      const Name other = random.pick(live);
      const Name part = shapeOf(other) == shape ? other : input(dtypeOf(x), shape);
      parts.insert(parts.begin() + random.between(0, std::ssize(parts)), part);
    }
    return withoutHiddenOne(result.add("concat", parts, {{"axis", spellAxis(axis, x)}}), axis,
                            false);
  }

  Name gather(const Name &x) {
    const int axis = randomAxis(x);
    Shape shape = shapeOf(x);
    const int64_t length = std::min(shape[axis][0], shape[axis][1]);
    require(length > 0);
    const bool isAlongAxis = random.chance(0.5);
    if (isAlongAxis)
      shape[axis] = random.chance(0.5) ? kOne : randomSize();
    else
      std::ranges::generate(shape = Shape(random.between(0, 2)), [&] { return randomSize(); });
    const Name positions =
        isAlongAxis && random.chance(0.3)
            ? result.add("argmax", {x}, {{"axis", axis}, {"keepdims", true}})
            : input(random.pick({DType::i64, DType::i32}), shape, -length, length - 1);
    return result.add(isAlongAxis ? "take_along_axis" : "take", {x, positions},
                      {{"axis", spellAxis(axis, x)}});
  }

  Name gatherPoints(const Name &x) {
    const int axis = randomAxis(x);
    const Shape shape = shapeOf(x), points = {randomSize(), randomSize()};
    std::vector<Json> args = {x};
    for (int64_t each = axis, last = random.between(axis, std::ssize(shape) - 1); each <= last;
         ++each) {
      const int64_t length = std::min(shape[each][0], shape[each][1]);
      require(length > 0);
      const Shape own = random.pick({points, Shape{points[0], kOne}, Shape{points[1]}});
      args.emplace_back(input(random.pick({DType::i64, DType::i32}), own, -length, length - 1));
    }
    return result.add("take_at", args, {{"axis", spellAxis(axis, x)}});
  }

  Name tile(const Name &x) {
    Index counts(random.between(0, std::min<int64_t>(std::ssize(shapeOf(x)) + 1, 4)));
    std::ranges::generate(counts, [&] { return random.pick({1, 1, 2, 3, 4}); });
    return result.add("tile", {x}, {{"repetitions", counts}});
  }

  Name sliceUpdate(const Name &x) {
    const int axis = randomAxis(x);
    Shape shape = shapeOf(x);
    const int64_t step = random.pick({1, 1, 2, 3}),
                  count = random.between(0, shape[axis][0] / step);
    const int64_t start = random.pick<int64_t>({0, 1, 4, -count * step});
    shape[axis] = {count, usesSymbols && random.chance(0.3) ? count / 2 : count};
    const Name part = input(random.chance(0.8) ? dtypeOf(x) : randomDType(), shape);
    return result.add("slice_update", {x, part},
                      {{"axis", spellAxis(axis, x)}, {"start", start}, {"step", step}});
  }

  Name scan(const Name &x) {
    const Name op = random.pick({"sum", "sum", "sum", "prod", "max", "min", "logsumexp"});
    const int axis = randomAxis(x);
    Json attributes = {{"axis", spellAxis(axis, x)}, {"reverse", random.chance(0.3)}};
    if (op == "sum" || op == "prod")
      attributes["include_initial"] = random.chance(0.2);
    return result.add("cumulative_" + op, {x}, attributes);
  }

  /// h = a h + x. Integers wrap, so that the combiner is exactly associative. It doesn't commute.
  Name recurrence(const Name &x) {
    const DType dtype = dtypeOf(x);
    require(!isFloat(dtype) && dtype != DType::boolean);
    const int axis = randomAxis(x);
    const auto argument = [&](int position) {
      return result.add("scan_argument", {}, {{"value", position}, {"dtype", nameOf(dtype)}});
    };
    const Name odd = result.add("bitwise_or", {input(dtype, shapeOf(x)), 1}), factor = argument(2);
    const Name scaled = result.add("multiply", {argument(1), factor});
    return result.add("associative_scan",
                      {odd, x, result.add("multiply", {argument(0), factor}),
                       result.add("add", {scaled, argument(3)})},
                      {{"axis", spellAxis(axis, x)},
                       {"reverse", random.chance(0.3)},
                       {"result", random.between(0, 1)}});
  }

  /// Positions along an axis of `x`, which often repeat.
  Name positionsFor(const Name &x, int axis, const Shape &shape) {
    const int64_t length = std::min(shapeOf(x)[axis][0], shapeOf(x)[axis][1]);
    require(length > 0);
    return input(random.pick({DType::i64, DType::i32}), shape,
                 random.chance(0.7) ? -length : length / 2, length - 1);
  }

  Name scatter(const Name &x) {
    const Name how = random.pick({"set", "set", "add", "add", "add", "multiply", "min", "max"});
    const int axis = randomAxis(x);
    Shape shape = shapeOf(x);
    std::vector<Json> args = {x};
    // In any order, other combinations would give other bits on each run.
    Json attributes = {{"combine", how},
                       {"any_order", how != "set" && !isFloat(dtypeOf(x)) && random.chance(0.5)}};
    const bool isAlongAxis = random.chance(0.4);
    if (isAlongAxis) {
      shape[axis] = random.chance(0.5) ? shape[axis] : randomSize();
      Shape own = shape;
      own[0] = axis != 0 && random.chance(0.3) ? kOne : own[0];
      args.emplace_back(positionsFor(x, axis, own));
      attributes["axis"] = spellAxis(axis, x);
    } else {
      std::vector<int> axes = {axis};
      if (const int other = randomAxis(x); other > axis)
        axes.push_back(other);
      Shape points(random.pick({0, 1, 1, 1, 2}));
      std::ranges::generate(points, [&] { return randomSize(); });
      points = points.size() == 1 && random.chance(0.4) ? Shape{shape[axis]} : points;
      for (auto each = axes.rbegin(); each != axes.rend(); ++each) {
        args.insert(args.begin() + 1, positionsFor(x, *each, points));
        shape.erase(shape.begin() + *each);
      }
      shape.insert(shape.begin() + axis, points.begin(), points.end());
      attributes["axes"] = axes;
    }
    require(mostElements(shape) <= kMostElements);
    const Name other = random.pick(live);
    const bool fits = shapeOf(other) == shape && dtypeOf(other) == dtypeOf(x);
    args.push_back(fits                 ? Json(other)
                   : random.chance(0.2) ? constant(dtypeOf(x))
                                        : Json(input(dtypeOf(x), shape)));
    return result.add(isAlongAxis ? "scatter_along_axis" : "scatter_at", args, attributes);
  }

  Name bincount(const Name &x) {
    const int64_t length = random.pick({1, 5, 300});
    std::vector<Json> args = {input(DType::i32, shapeOf(x), 0, length - 1)};
    if (random.chance(0.8))
      args.emplace_back(x);
    return result.add("bincount", args, {{"length", length}});
  }

  Name sort(const Name &x) {
    return result.add(random.pick({"sort", "argsort"}), {x},
                      {{"axis", spellAxis(randomAxis(x), x)}, {"descending", random.chance(0.5)}});
  }

  Name topK(const Name &x) {
    return result.add("top_k", {x},
                      {{"axis", spellAxis(randomAxis(x), x)},
                       {"k", random.pick({0, 1, 1, 2, 5, 8, 9, 50, 300})},
                       {"mode", random.pick({"largest", "smallest"})},
                       {"result", random.between(0, 1)}});
  }

  Name search(const Name &x) {
    Shape shape = random.chance(0.5) || shapeOf(x).empty() ? Shape(1) : shapeOf(x);
    shape.back() = randomSize();
    require(mostElements(shape) <= kMostElements);
    const Name table = shape == shapeOf(x) ? x : input(dtypeOf(x), shape);
    return result.add("searchsorted",
                      {result.add("sort", {table}, {{"axis", -1}, {"descending", false}}), x},
                      {{"side", random.pick({"left", "right"})}});
  }

  Random random;
  Case result;
  bool usesSymbols = false;
  /// The values that later steps may build on.
  std::vector<Name> live;
};

} // namespace

Case randomCase(uint64_t seed) { return Generator(seed).generate(); }

} // namespace solder::reference
