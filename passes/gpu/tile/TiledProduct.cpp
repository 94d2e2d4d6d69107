#include "passes/gpu/tile/TiledProduct.h"

#include "dialects/kernel/TileOps.h"
#include "passes/analysis/Combiner.h"
#include "passes/gpu/product/Halves.h"

#include <llvm/ADT/SetVector.h>

using namespace mlir;
using namespace solder::expr;

namespace solder::gpu {
namespace {

/// Above the fusion's own variables, and with room for a bit each in `Formula::variables`.
constexpr int kFirstDigit = 32;
constexpr size_t kMostDigits = 16, kMostOuterAxes = 3, kMostProducts = 4;
/// The longest dot product of a chain, and its widest values.
constexpr int64_t kLargestHead = 256;

/// The fusion's row, with a variable for each of its digits.
Formula rowOf(ArrayRef<Digit> digits) {
  Formula row;
  for (auto [number, digit] : llvm::enumerate(digits))
    row = row + Formula::variable(kFirstDigit + int(number), digit.extent) * digit.weight;
  return row;
}

int variableOf(const Digit &digit, ArrayRef<Digit> digits) {
  auto isSame = [&](const Digit &other) { return other.weight == digit.weight; };
  return kFirstDigit + int(llvm::find_if(digits, isSame) - digits.begin());
}

/// An address in which each digit, the column and the step have a stride.
class Strides {
public:
  static std::optional<Strides> of(ReadOp read, ArrayRef<Digit> digits) {
    auto isStep = [](Value x) { return bool(x.getDefiningOp<StepOp>()); };
    if (!read || !read.getGuards().empty() || read.getPositions().size() > 1 ||
        !llvm::all_of(read.getPositions(), isStep))
      return std::nullopt;
    Strides strides;
    strides.digits = digits;
    const Formula address = substitute(read.getAddress(), rowOf(digits));
    strides.offset = address.constantTerm();
    for (const Formula::Term &term : address.terms()) {
      Formula rest = term.coefficient;
      std::optional<int> variable;
      for (const AtomRef &atom : term.factors) {
        if (atom->variables == 0)
          rest = rest * Formula(atom);
        else if (atom->kind != Atom::Kind::variable || std::exchange(variable, atom->id))
          return std::nullopt;
      }
      Formula &sum = variable ? strides.byVariable[*variable] : strides.offset;
      sum = sum + rest;
    }
    return strides;
  }

  Formula along(const Digit &digit) const { return byVariable.lookup(variableOf(digit, digits)); }
  bool continues(const Digit &inner, const Digit &outer) const {
    return along(outer) == along(inner) * inner.extent;
  }
  std::optional<Formula> along(const TileAxis &axis) const {
    if (axis.variable != FusionOp::kRow)
      return byVariable.lookup(axis.variable);
    for (auto [inner, outer] : llvm::zip(axis.digits, llvm::drop_begin(axis.digits)))
      if (!continues(inner, outer))
        return std::nullopt;
    return along(axis.digits.front());
  }

  Formula offset;

private:
  ArrayRef<Digit> digits;
  DenseMap<int, Formula> byVariable;
};

class Finder {
public:
  Finder(const FusionAnalysis &analysis, const Sizes &sizes)
      : analysis(analysis), sizes(sizes), fusion(analysis.fusion),
        digits(analysis.digitsOf(FusionOp::kRow)),
        column{{{{1, fusion.getColumns()}}}, FusionOp::kColumn} {}

  std::optional<TiledProduct> find() {
    if (analysis.folds.empty() || fusion.getInstances() ||
        !(analysis.dot ? findAroundDot() : findPlain()))
      return std::nullopt;
    auto locate = [&](Factor &factor) { factor.array = arrayOf(factor); };
    llvm::for_each(product.lefts, locate);
    llvm::for_each(product.rights, locate);
    if (product.kind == TiledProduct::Kind::chain)
      locate(product.values);
    return product;
  }

private:
  bool mayHaveByteFloats() const {
    return hasEngine(targetOf(fusion->getParentOfType<ModuleOp>()));
  }

  bool findPlain() {
    std::optional<Products> found = Products::find(analysis);
    if (!found || analysis.folds.size() > kMostProducts)
      return false;
    auto &[left, right] = found->sides;
    auto typeOf = [](FoldOp fold) { return fold.getValue().getType(); };
    if (left.axis.digits.empty() || right.axis.digits.empty() ||
        !llvm::all_equal(llvm::map_range(analysis.folds, typeOf)))
      return false;
    // Lanes write along the columns.
    if (writeStrideOf(left.axis) < writeStrideOf(right.axis))
      std::swap(left, right);
    const bool isTf32 =
        llvm::all_of(analysis.folds, [](FoldOp x) { return isApproximate(termsOf(x.getValue())); });
    product.format = Format::of(left.factors, right.factors, mayHaveByteFloats(), isTf32);
    // But a tile may have fewer columns than rows, and without tensor cores padding costs time.
    if (!product.format.suitsGroups() && sizes.hint(left.axis.extent()) <= kernel::kGroupRows / 2 &&
        sizes.hint(left.axis.extent()) < sizes.hint(right.axis.extent()))
      std::swap(left, right);
    product.outer = found->batch;
    for (auto [side, factors] :
         {std::pair(&left, &product.lefts), std::pair(&right, &product.rights)}) {
      const TileAxis places = chooseAxis(side->axis.digits, side->distinctFactors());
      for (Value factor : side->distinctFactors())
        factors->push_back({factor, places, column});
    }
    for (size_t fold = 0; fold < analysis.folds.size(); ++fold)
      product.pairs.emplace_back(left.placeOf(fold), right.placeOf(fold));
    return true;
  }

  int64_t writeStrideOf(const ProductAxis &axis) const {
    const Access &largest = *std::ranges::max_element(
        analysis.accesses, {}, [](const Access &x) { return std::pair(x.isWrite, x.traffic); });
    return std::ranges::min(llvm::map_to_vector(axis.digits, [&](const Digit &digit) {
      return std::abs(analysis.strideOf(largest, FusionOp::kRow, digit.weight));
    }));
  }

  bool findAroundDot() {
    DotOp dot = analysis.dot;
    auto isOrdered = [](UpdateOp update) { return needsOwnRows(update.getCollisions()); };
    auto variesAlongRow = [&](Operation *op) { return analysis.of(op).column; };
    if (!llvm::hasSingleElement(fusion.getOps<DotOp>()) || fusion.getWalkers() ||
        !analysis.prefixes.empty() || !analysis.arrangements.empty() ||
        llvm::any_of(analysis.updates, isOrdered) || llvm::any_of(analysis.sinks, variesAlongRow) ||
        llvm::any_of(analysis.folds, [&](FoldOp x) { return analysis.of(&*x).phase > 0; }) ||
        digits.size() > kMostDigits || ProductAxis{digits}.extent() != fusion.getRows())
      return false;
    // Reads are made before the tensor cores have finished.
    for (ReadOp read : fusion.getOps<ReadOp>())
      if (llvm::is_contained(analysis.coneOf(read.getOperation()), dot))
        return false;
    Value left = dot.getLhs(), right = dot.getRhs();
    if (variesAlong(left, column, analysis))
      std::swap(left, right);
    if (variesAlong(left, column, analysis))
      return false;

    const Value values = findSecondProduct();
    SmallVector<Digit> rows, width;
    for (const Digit &digit : digits) {
      auto varies = [&](Value x) { return x && variesAlong(x, {{{digit}}}, analysis); };
      if (varies(values) && !varies(product.weight))
        width.push_back(digit);
      else
        (varies(right) || varies(values) ? product.outer.digits : rows).push_back(digit);
    }
    product.format = values ? Format::of(left, {right, values}, false, false)
                            : Format::of(left, right, mayHaveByteFloats(), dot.getTf32());
    if (rows.empty() || (values && !product.format.isHalf()))
      return false;
    const TileAxis step{{{{1, int64_t(dot.getStep().getDefiningOp<StepOp>().getExtent())}}},
                        TileAxis::kStep};
    product.lefts.push_back({left, chooseAxis(rows, left), step});
    product.rights.push_back({right, column, step});
    product.pairs.emplace_back(0, 0);
    if (!values) {
      product.kind = TiledProduct::Kind::folded;
      // The last tile is padded.
      return llvm::all_of(analysis.folds, [](FoldOp fold) {
        return Combiner::of(fold.getKind()).hasNeutralElement();
      });
    }
    product.kind = TiledProduct::Kind::chain;
    product.values = {values, {{width}}, column};
    return !width.empty() &&
           ProductAxis{width}.extent().asConstant().value_or(INT_MAX) <= kLargestHead &&
           step.extent().constantTerm() <= kLargestHead &&
           (product.hasSoftmax || Halves(product.format.element).fits(product.weight));
  }

  /// Its right factor, or null if the folds are not one product with what comes of the dot product.
  Value findSecondProduct() {
    FoldOp fold = analysis.folds.front();
    Operation *terms = contractibleProduct(fold.getValue());
    product.hasSoftmax = fold.getKind() == Reduction::exp_dot;
    if (analysis.folds.size() != 1 ||
        !(product.hasSoftmax || (terms && fold.getKind() == Reduction::sum)))
      return {};
    const OperandRange factors = (product.hasSoftmax ? fold : terms)->getOperands();
    auto needsDot = [&](Value x) {
      return llvm::is_contained(Products::Side{.factors = {x}}.coneIn(analysis), analysis.dot);
    };
    const int weight = !product.hasSoftmax && needsDot(factors[1]) ? 1 : 0;
    auto isOnlyTheirs = [&](const Digit &digit) {
      return !variesAlong(factors[weight], {{{digit}}}, analysis);
    };
    if (!needsDot(factors[weight]) || needsDot(factors[1 - weight]) ||
        llvm::none_of(digits, isOnlyTheirs))
      return {};
    product.weight = factors[weight];
    return factors[1 - weight];
  }

  std::optional<Strides> stridesOf(Value factor) const {
    return Strides::of(product.format.readBehind(factor), digits);
  }

  /// Takes the longest run of a side's digits that all its factors step through evenly. The others
  /// become outer digits, unless that would leave tiles mostly empty.
  TileAxis chooseAxis(SmallVector<Digit> side, ArrayRef<Value> factors) {
    SmallVector<Strides> known;
    for (Value factor : factors)
      if (const std::optional<Strides> strides = stridesOf(factor))
        known.push_back(*strides);
    if (!known.empty())
      std::ranges::sort(side, {}, [&](const Digit &x) {
        return std::pair(sizes.hint(known[0].along(x), 2), sizes.hint(x.weight, 2));
      });
    SmallVector<ProductAxis> runs;
    for (auto [number, digit] : llvm::enumerate(side)) {
      auto continues = [&](const Strides &x) { return x.continues(side[number - 1], digit); };
      if (number == 0 || !llvm::all_of(known, continues))
        runs.emplace_back();
      runs.back().digits.push_back(digit);
    }
    auto lengthOf = [&](const ProductAxis &run) { return sizes.hint(run.extent()); };
    const ProductAxis &longest = *std::ranges::max_element(runs, {}, lengthOf);
    if (lengthOf(longest) <= kernel::kGroupRows / 2)
      return {{side}};
    for (const ProductAxis &run : runs)
      if (&run != &longest)
        product.outer.digits.append(run.digits);
    return {longest};
  }

  std::optional<Factor::Array> arrayOf(const Factor &factor) const {
    const std::optional<Strides> strides = stridesOf(factor.value);
    const std::optional<Formula> alongPlaces =
        strides ? strides->along(factor.places) : std::nullopt;
    const std::optional<Formula> alongDepth = strides ? strides->along(factor.depth) : std::nullopt;
    if (!strides || !alongPlaces || !alongDepth || (*alongPlaces != 1 && *alongDepth != 1))
      return std::nullopt;
    const bool isTransposed = *alongDepth != 1;
    Factor::Array array{product.format.readBehind(factor.value).getBuffer(), strides->offset,
                        isTransposed, isTransposed ? *alongDepth : *alongPlaces};
    for (auto [number, digit] : llvm::enumerate(product.outer.digits)) {
      const Formula stride = strides->along(digit);
      if (stride == 0)
        continue;
      auto *axis = llvm::find_if(array.outer, [&](const Factor::Array::Outer &inner) {
        return inner.stride * inner.extent == stride;
      });
      if (axis == array.outer.end())
        axis = &array.outer.emplace_back(Factor::Array::Outer{{}, 1, stride});
      axis->digits.push_back(number);
      axis->extent = axis->extent * digit.extent;
    }

    const int chunk = kernel::kMaxAccessBytes / product.format.bytes();
    auto isAligned = [&](const Formula &x) { return x.knownDivisor() % chunk == 0; };
    auto isStride = [&](const Formula &x) { return x != 0 && x.isNonNegative() && isAligned(x); };
    const bool suits =
        (!isTransposed || product.format.mayBeTransposed()) &&
        array.buffer.getDefiningOp<BufferOp>().getAlignment() >= kernel::kMaxAccessBytes &&
        isAligned(array.offset) && isStride(array.pitch) && array.outer.size() <= kMostOuterAxes &&
        llvm::all_of(array.outer, [&](const auto &axis) { return isStride(axis.stride); });
    return suits ? std::optional(array) : std::nullopt;
  }

  const FusionAnalysis &analysis;
  const Sizes &sizes;
  FusionOp fusion;
  const SmallVector<Digit> digits;
  const TileAxis column;
  TiledProduct product;
};

} // namespace

std::optional<TiledProduct> TiledProduct::find(const FusionAnalysis &analysis, const Sizes &sizes) {
  return Finder(analysis, sizes).find();
}

SmallVector<const Factor *> TiledProduct::factors() const {
  SmallVector<const Factor *> all;
  for (const Factor &factor : llvm::concat<const Factor>(lefts, rights))
    all.push_back(&factor);
  if (kind == Kind::chain)
    all.push_back(&values);
  return all;
}

bool TiledProduct::isLoadable() const {
  return llvm::all_of(factors(), [](const Factor *factor) { return factor->array.has_value(); });
}

SmallVector<Operation *> opsAfterProducts(ArrayRef<Value> values) {
  llvm::SetVector<Operation *> found;
  auto add = [&](Value x) {
    if (!isa<FoldOp, DotOp, BufferOp>(x.getDefiningOp()))
      found.insert(x.getDefiningOp());
  };
  llvm::for_each(values, add);
  for (size_t next = 0; next < found.size(); ++next)
    llvm::for_each(found[next]->getOperands(), add);
  auto ops = llvm::to_vector(found);
  llvm::sort(ops, [](Operation *x, Operation *y) { return x->isBeforeInBlock(y); });
  return ops;
}

bool variesAlong(Value x, const TileAxis &axis, const FusionAnalysis &analysis) {
  const SmallVector<Digit> digits = analysis.digitsOf(FusionOp::kRow);
  const Formula row = rowOf(digits);
  auto uses = [&](const Formula &formula) {
    if (axis.variable != FusionOp::kRow)
      return formula.uses(axis.variable);
    const Formula split = substitute(formula, row);
    return llvm::any_of(axis.digits,
                        [&](const Digit &digit) { return split.uses(variableOf(digit, digits)); });
  };
  return llvm::any_of(Products::Side{.factors = {x}}.coneIn(analysis),
                      [&](Operation *op) { return llvm::any_of(formulasOf(op), uses); });
}

} // namespace solder::gpu
