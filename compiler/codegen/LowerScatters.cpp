// Chooses how a scatter's updates meet. Unless its user allows otherwise, each way gives the same
// bits on every run.

#include "compiler/codegen/Lowerings.h"
#include "compiler/codegen/ScalarBody.h"
#include "compiler/codegen/Sorter.h"
#include "passes/analysis/Upstream.h"
#include "passes/emit/Tuples.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/Matchers.h>

using namespace mlir;
using namespace solder::expr;

namespace solder::codegen {
namespace {

/// False only if a tensor is known to be a broadcast along an axis. It looks at `budget` ops.
bool variesAlong(Value tensor, int axis, int &budget) {
  Operation *op = tensor.getDefiningOp();
  if (shapeOf(tensor)[axis] == 1 || --budget < 0)
    return budget < 0;
  if (auto load = dyn_cast<LoadOp>(op))
    return load.getStrides()[axis] != 0;
  if (auto map = dyn_cast<MapOp>(op))
    return llvm::any_of(map.getOps<EvalOp>(),
                        [&](EvalOp x) { return x.getFormula().uses(axis); }) ||
           llvm::any_of(map.getInputs(), [&](Value x) { return variesAlong(x, axis, budget); });
  auto view = dyn_cast<ViewOp>(op);
  return !view || view.getPositions() ||
         llvm::any_of(llvm::enumerate(view.getIndex()), [&](auto each) {
           return each.value().uses(axis) &&
                  variesAlong(view.getSource(), int(each.index()), budget);
         });
}

/// True only if no reduction or the like computes a tensor.
bool isElementwise(Value tensor) {
  constexpr size_t kTooManyOps = 64;
  const SmallVector<Operation *> cone = coneThroughMaps(tensor, kTooManyOps);
  return cone.size() < kTooManyOps && llvm::all_of(cone, llvm::IsaPred<LoadOp, MapOp, ViewOp>);
}

/// Whether integers are known to have at most 16 bits.
bool areSmall(Value tensor) {
  while (auto view = tensor.getDefiningOp<ViewOp>())
    tensor = view.getSource();
  auto map = tensor.getDefiningOp<MapOp>();
  if (APInt constant; map && matchPattern(map.getYielded(), m_ConstantInt(&constant)))
    return constant.isSignedIntN(16);
  Operation *last = map ? map.getYielded().getDefiningOp() : nullptr;
  return isa_and_nonnull<arith::ExtSIOp, arith::ExtUIOp>(last) &&
         last->getOperand(0).getType().getIntOrFloatBitWidth() <= 16;
}

Combine combineOf(const trace::Node &node) {
  const bool isBool = node.dtype == DType::boolean,
             isUnsigned = isUnsignedInteger(node.dtype) || isBool;
  switch (node.combine) {
  case trace::Combine::set:
    return Combine::set;
  case trace::Combine::add:
    return isBool ? Combine::unsigned_max : Combine::add;
  case trace::Combine::multiply:
    return Combine::multiply;
  case trace::Combine::min:
    return isUnsigned ? Combine::unsigned_min : Combine::min;
  default:
    return isUnsigned ? Combine::unsigned_max : Combine::max;
  }
}

class Scatterer {
public:
  Scatterer(TensorBuilder &tensors, const trace::Node &node)
      : tensors(tensors), b(tensors.b), node(node), combine(combineOf(node)),
        sizes(tensors.module()), sorter(tensors) {}

  /// The updates, with the indices' own axes flattened into one.
  Updates describe(ArrayRef<Indices> indices, Value values) {
    const int axis = node.axes.front();
    Formulas extents, others;
    for (auto [each, size] : llvm::enumerate(node.shape))
      (llvm::is_contained(node.axes, int(each)) ? extents : others).push_back(size);
    SmallVector<Indices> given(indices);
    Formulas indexShape;
    if (node.op == trace::Op::scatter_along_axis)
      given[0].tensor = withoutRepeats(given[0].tensor, axis);
    for (const Indices &each : given) {
      const Formulas own = shapeOf(each.tensor);
      if (own.size() > indexShape.size())
        indexShape.insert(indexShape.begin(), own.size() - indexShape.size(), 1);
      for (auto [size, common] : llvm::zip(llvm::reverse(own), llvm::reverse(indexShape)))
        common = common == 1 ? size : common;
    }
    Value positions = locate(tensors, indexShape, given, extents, /*outside=*/-1);

    const Formulas own =
        node.op == trace::Op::scatter_along_axis ? Formulas{indexShape[axis]} : indexShape;
    Formulas shape = others, flat = others, line(others.size() + 1, 1);
    shape.insert(shape.begin() + axis, own.begin(), own.end());
    flat.insert(flat.begin() + axis, line[axis] = Formula::product(own));
    Updates updates{tensors.reshape(tensors.broadcast(values, shape), flat),
                    node.op == trace::Op::scatter_along_axis ? positions
                                                             : tensors.reshape(positions, line),
                    axis, Formula::product(extents), indexOf(flat)};
    updates.index.erase(updates.index.begin() + axis);
    for (auto [place, coordinate] : llvm::zip(node.axes, delinearize(updates.position(), extents)))
      updates.index.insert(updates.index.begin() + place, coordinate);
    return updates;
  }

  Value apply(Value x, const Updates &updates) {
    const Formula count = shapeOf(updates.values)[updates.axis];
    // Each step would round a 16-bit sum or product.
    const bool mayAccumulate =
        !isNarrowFloat(node.dtype) || (combine != Combine::add && combine != Combine::multiply);
    if (bytesOf(node.dtype) >= 4 && (isCpu() || hasAtomics()) && fitsBins(updates))
      return addInBins(x, updates);
    Scattered target(tensors, node.shape, storedType(b, node.dtype));
    target.start(x);
    if (count == 1)
      target.scatter(updates, combine, Collisions::never);
    else if (count != 0 && isCpu() && mayAccumulate)
      target.scatter(updates, combine, Collisions::in_order);
    else if (count != 0 && !isCpu() && hasAtomics())
      target.scatter(isWorthGrouping(updates) ? groupedInTiles(updates) : updates, combine,
                     Collisions::atomic);
    else if (count != 0)
      target.scatter(totalsByPosition(updates, target), combine, Collisions::never);
    return target.finish(elementOf(x));
  }

private:
  bool isCpu() const { return targetOf(tensors.module()).kind == runtime::Target::Kind::cpu; }

  Value withoutRepeats(Value indices, int axis) {
    for (int other = 0; other < std::ssize(node.shape); ++other) {
      int budget = 32;
      // An axis that may be empty has no first element to stand for the others.
      if (other != axis &&
          (node.shape[other].isConstant() || !sizes.atMost(node.shape[other], 0)) &&
          shapeOf(indices)[other] != 1 && !variesAlong(indices, other, budget))
        indices = tensors.slice(indices, other, 0, 1);
    }
    return indices;
  }

  /// Whether a GPU has the instruction, and the order of the updates doesn't matter.
  bool hasAtomics() const {
    if (combine == Combine::set)
      return node.inAnyOrder;
    if (bytesOf(node.dtype) < 4 || combine == Combine::multiply)
      return false;
    return isInteger(node.dtype) || (combine == Combine::add && node.inAnyOrder);
  }

  /// Many updates of few elements would wait for each other.
  bool fitsBins(const Updates &updates) const {
    constexpr int64_t kMostBins = 4096, kMostCpuBins = 1 << 15, kManyUpdates = 1 << 16;
    const Formulas shape = shapeOf(updates.values);
    const int64_t bins = updates.extent.asConstant().value_or(INT_MAX),
                  count = sizes.hint(shape.back());
    // On a CPU, bins are the only way for threads to share a row.
    const bool fits = bins <= kMostBins || (isCpu() && bins <= kMostCpuBins && count >= 32 * bins);
    return combine == Combine::add && updates.axis + 1 == std::ssize(shape) && fits &&
           count >= kManyUpdates;
  }

  /// A GPU's shared memory adds only 32-bit integers at once. For anything else, lanes with the
  /// same bin retry one after another, so they are dealt out among copies of the bins.
  int64_t copiesOfBins(int64_t count, DType dtype) const {
    constexpr int64_t kMostCopies = 64, kMostInAll = 2048;
    if (isCpu() || (isInteger(dtype) && bytesOf(dtype) == 4))
      return 1;
    const auto fitting = uint64_t(kMostInAll / std::max<int64_t>(count, 1));
    return std::clamp(int64_t(std::bit_floor(fitting)), int64_t(1), kMostCopies);
  }

  /// Each tile of updates is added up in bins of its own, and then the tiles are.
  Value addInBins(Value x, const Updates &updates) {
    constexpr int64_t kTiles = 512, kShortestTile = 4096, kLongestTile = 1 << 15;
    const Formulas given = shapeOf(updates.values);
    const int64_t fewest = (isCpu() ? 16 : 4) * updates.extent.constantTerm();
    const int64_t tile = int64_t(llvm::PowerOf2Ceil(std::max(
        std::clamp(sizes.hint(given.back()) / kTiles, kShortestTile, kLongestTile), fewest)));
    // No longer tile than that can overflow a narrow sum.
    const DType narrow = isInteger(node.dtype) && areSmall(updates.values) && tile <= kLongestTile
                             ? DType::i32
                             : node.dtype;
    // What pads the values is never added, so its bits don't matter.
    Value words = tensors.map(given, tensors.convert(updates.values, node.dtype, narrow),
                              [&](Args v) { return v[0].bitcast(b.getIntegerType(v[0].width())); });
    words = tensors.tiles(words, tile, 0);
    const Type type = computedType(b, narrow);
    const Formulas tiledShape = shapeOf(words), own = indexOf(tiledShape);
    const int64_t copies = copiesOfBins(updates.extent.constantTerm(), narrow);
    Value positions =
        tensors.map(tiledShape, tensors.tiles(updates.positions, tile, -1), [&](Args p) {
          // A thread has at least two neighbouring columns. What is negative stays so.
          const Scalar first = p[0] * p[0].like(double(copies));
          return first + tensors.evaluate(own.back() / 2 % copies);
        });
    Updates tiled{tensors.map(tiledShape, words, [&](Args v) { return v[0].bitcast(type); }),
                  positions, updates.axis + 1, updates.extent * copies, own};
    tiled.index.back() = tiled.position();
    Formulas shape = tiledShape;
    shape.back() = tiled.extent;
    Scattered bins(tensors, shape, type);
    bins.scatter(tiled, Combine::add, Collisions::binned);
    shape.back() = updates.extent;
    shape.push_back(copies);
    Value partials = tensors.reshape(tensors.convert(bins.finish(type), narrow, node.dtype), shape);
    shape.pop_back();
    shape.erase(shape.begin() + updates.axis);
    Value totals = ReduceOp::create(b, b.getType<expr::TensorType>(shape, elementOf(x)),
                                    Reduction::sum, partials, {updates.axis, updates.axis + 2}, 0);
    // An empty bin's 0 would take the sign off a -0.
    return tensors.map(node.shape, {x, tensors.reshape(totals, node.shape)}, [](Args v) {
      const Scalar sum = v[0] + v[1];
      return sum.isFloat() ? select(v[1] == v[1].like(0), v[0], sum) : sum;
    });
  }

  /// The positions along the last axis, with `extent` for those that name nothing.
  Words keysOf(const Updates &updates) {
    const int bits = sorter.bitsFor(updates.extent);
    const auto last = int(shapeOf(updates.positions).size()) - 1;
    Value rows = sorter.moveAxis(updates.positions, updates.axis, last);
    Value keys = tensors.map(shapeOf(rows), rows, [&](Args p) {
      const Scalar end = tensors.evaluate(updates.extent);
      return minimum(p[0].asUnsigned(), end).to(sorter.wordOf(bits));
    });
    return {keys, bits};
  }

  /// The sorted keys, and where each was, with the rows along `axis`.
  SmallVector<Value> sortWithPlaces(Words keys, const Formula &count, int axis) {
    const Words tags = sorter.positionsIn(shapeOf(keys.tensor));
    return sorter.sort(
        keys, tags, count, axis,
        {{[](const Scalar &key, const Scalar &) { return key; }, sorter.wordOf(keys.bits)},
         {[](const Scalar &, const Scalar &tag) { return tag; }, sorter.wordOf(tags.bits)}});
  }

  /// Whether a sort of the positions is a few percent of the work, and the updates can be computed
  /// in its order at no cost.
  bool isWorthGrouping(const Updates &updates) const {
    constexpr int64_t kWideSlice = 512, kManyBytes = 64 << 20;
    const Formulas shape = shapeOf(updates.values);
    const auto bytesFrom = [&](int axis) {
      return sizes.hint(Formula::product(ArrayRef(shape).drop_front(axis))) * bytesOf(node.dtype);
    };
    return combine != Combine::set &&
           Formula::product(shapeOf(updates.positions)) == shape[updates.axis] &&
           bytesFrom(updates.axis + 1) >= kWideSlice && bytesFrom(0) >= kManyBytes &&
           isElementwise(updates.values);
  }

  /// Real indices are skewed, and the atomics of a common one wait for each other. Once they are
  /// neighbours, a thread merges them first. Sorting short tiles is enough for that.
  Updates groupedInTiles(Updates updates) {
    constexpr int64_t kTile = 1024;
    const Formulas shape = shapeOf(updates.positions);
    const Formula own = indexOf(shape)[updates.axis];
    Words keys = keysOf(updates);
    // The padding stays at the end.
    keys.tensor = tensors.tiles(tensors.reshape(keys.tensor, {shape[updates.axis]}), kTile,
                                int64_t(llvm::maxUIntN(keys.bits)));
    SmallVector<Value> sorted = sortWithPlaces(keys, kTile, 1);
    for (Value &tiles : sorted)
      tiles = tensors.view(tiles, shape, {own / kTile, own % kTile});
    Value order = tensors.map(shape, sorted[1], [&](Args place) {
      return place[0].to(b.getI64Type()) + tensors.evaluate(own / kTile * kTile);
    });
    updates.values = tensors.take(updates.values, updates.axis, order);
    updates.positions = tensors.map(shape, sorted[0], [&](Args key) {
      const Scalar position = key[0].asUnsigned().to(b.getI64Type());
      return select(position < tensors.evaluate(updates.extent), position, position.like(-1));
    });
    return updates;
  }

  /// Sorts the positions alone, and scans the updates in that order, starting anew at each
  /// position. The last of each run then holds its total, and only those are kept.
  Updates totalsByPosition(Updates updates, const Scattered &target) {
    const int axis = updates.axis;
    const Formulas shape = shapeOf(updates.positions), whole = shapeOf(updates.values);
    const auto sorted = sortWithPlaces(keysOf(updates), shape[axis], axis);

    updates.values = tensors.take(updates.values, axis, sorted[1]);
    if (combine != Combine::set)
      updates.values = tensors.scan(
          {tensors.broadcast(sorted[0], whole), updates.values, target.buffer->getResult(0)}, axis,
          [&](Args earlier, Args later) -> SmallVector<Value> {
            const Scalar total = updated(combine, earlier[1], later[1]);
            return {later[0], select(earlier[0] == later[0], total, later[1])};
          })[1];
    Formulas index = indexOf(shape);
    const Formula following = shape[axis] - 1 - index[axis];
    index[axis] = Formula::min(index[axis] + 1, shape[axis] - 1);
    updates.positions =
        tensors.map(shape, {sorted[0], tensors.view(sorted[0], shape, index)}, [&](Args key) {
          const Scalar position = key[0].asUnsigned().to(b.getI64Type()), none = position.like(-1);
          const Scalar differs = key[0] != key[1], rest = tensors.evaluate(following);
          const Scalar isLast = differs | (rest == rest.like(0));
          return select(isLast & (position < tensors.evaluate(updates.extent)), position, none);
        });
    return updates;
  }

  TensorBuilder &tensors;
  Emitter &b;
  const trace::Node &node;
  const Combine combine;
  Sizes sizes;
  Sorter sorter;
};

} // namespace

Value lowerScatter(TensorBuilder &tensors, const trace::Node &node, Value x,
                   ArrayRef<Indices> indices, Value updates) {
  Scatterer scatterer(tensors, node);
  return scatterer.apply(x, scatterer.describe(indices, updates));
}

} // namespace solder::codegen
