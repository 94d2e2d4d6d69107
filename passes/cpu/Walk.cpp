#include "passes/cpu/Walk.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

using namespace mlir;

namespace solder::cpu {
namespace {

/// An axis cut into pieces of `size`, the last of which may be shorter.
struct Cut {
  Formula total, size;

  Formula pieces() const { return size == total ? Formula(1) : Formula::ceilDiv(total, size); }
  Formula lengthFrom(FormulaEmitter &index, const Formula &start) const {
    if (pieces() == 1)
      return total;
    if (size.isConstant() && total.knownDivisor() % size.constantTerm() == 0)
      return size;
    return named(index, Formula::min(size, total - start), size + 1);
  }
};

Formula planeOf(const Walk &walk) {
  return walk.staysInPlane ? walk.digits[1].extent : walk.lines();
}

Formula planesOf(const Walk &walk) {
  Formula planes = 1;
  if (walk.staysInPlane)
    for (const Digit &digit : llvm::drop_begin(walk.digits, 2))
      planes = planes * digit.extent;
  return planes;
}

/// Takes the lowest digit, of base `extent`, off `number`.
Formula takeDigit(FormulaEmitter &index, Formula &number, const Formula &extent) {
  if (extent == 1)
    return 0;
  const Formula digit = named(index, number % extent, extent);
  number = number / extent;
  return digit;
}

} // namespace

Mask firstLanes(KernelBuilder &kernel, const Formula &count, int lanes) {
  Emitter &b = kernel.b;
  const Scalar limit = spread(b, kernel.index.emit(count).to(b.getI32Type()), lanes);
  return {laneNumbers(b, b.getI32Type(), lanes) < limit, int(count.asConstant().value_or(0))};
}

Formula named(FormulaEmitter &index, const Formula &formula, const Formula &extent) {
  return formula.variables() == 0 ? formula : index.bind(index.emit(formula), extent);
}

Formula laneVariable(KernelBuilder &kernel, const Formula &formula, const Formula &extent) {
  // The emitter has one variable for each SSA value.
  Value value = kernel.index.emit(formula), zero = kernel.index.emit(0);
  return kernel.index.bind(arith::AddIOp::create(kernel.b, value, zero), extent);
}

std::optional<Formula> slopeOf(const Formula &formula, int variable) {
  Formula slope;
  for (Formula::Term term : formula.terms()) {
    const auto uses = [&](const AtomRef &factor) { return Formula(factor).uses(variable); };
    const auto found = llvm::find_if(term.factors, uses);
    if (found == term.factors.end())
      continue;
    if ((*found)->kind != Atom::Kind::variable || llvm::count_if(term.factors, uses) > 1)
      return std::nullopt;
    term.factors.erase(found);
    slope = slope + Formula::fromTerms({term}, 0);
  }
  return slope;
}

std::optional<Run> runOf(const Formula &formula, int variable) {
  constexpr int64_t kTypicalSize = 1024;
  Run run;
  for (const Formula::Term &term : formula.terms()) {
    const auto varies = [&](const AtomRef &factor) { return Formula(factor).uses(variable); };
    for (const AtomRef &factor : llvm::make_filter_range(term.factors, varies)) {
      if (factor->kind == Atom::Kind::variable && term.factors.size() == 1) {
        run.step += term.coefficient;
        continue;
      }
      const std::optional<Run> inner =
          factor->kind == Atom::Kind::quotient ? runOf(factor->lhs, variable) : std::nullopt;
      if (!inner)
        return std::nullopt;
      llvm::append_range(run.seams, inner->seams);
      run.seams.emplace_back(factor);
      run.length = std::min(run.length, inner->length);
      if (inner->step != 0)
        run.length = std::min(run.length, factor->rhs.asConstant().value_or(kTypicalSize) /
                                              std::abs(inner->step));
    }
  }
  return run;
}

Formula Walk::lines() const {
  Formula count = 1;
  for (const Digit &digit : llvm::drop_begin(digits))
    count = count * digit.extent;
  return count;
}

Formula Walk::tiles() const {
  return Cut{extent(), tileLength}.pieces() * Cut{planeOf(*this), tileLines}.pieces() *
         planesOf(*this);
}

bool Walk::isOneVector() const {
  return lines() == 1 && extent().isConstant() && extent() != 0 && extent().constantTerm() <= lanes;
}

Tile Walk::tile(FormulaEmitter &index, const Formula &number) const {
  const Cut along{extent(), tileLength}, across{planeOf(*this), tileLines};
  Formula rest = number;
  const Formula start = takeDigit(index, rest, along.pieces()) * tileLength;
  const Formula line = takeDigit(index, rest, across.pieces()) * tileLines;
  const Formula plane = staysInPlane ? rest : 0;
  return {named(index, plane * across.total + line, lines()), across.lengthFrom(index, line), start,
          along.lengthFrom(index, start)};
}

Formula Walk::originOf(FormulaEmitter &index, const Formula &line) const {
  Formula origin, rest = line;
  for (const Digit &digit : llvm::drop_begin(digits)) {
    const bool isLast = &digit == &digits.back();
    origin = origin + digit.weight * (isLast ? named(index, rest, digit.extent)
                                             : takeDigit(index, rest, digit.extent));
  }
  return origin;
}

Values Walk::forEachVector(KernelBuilder &kernel, const Tile &tile, ValueRange initial,
                           Visitor visit) const {
  FormulaEmitter &index = kernel.index;
  const auto visitAt = [&](const Formula &place, const Mask &mask, ValueRange carried) {
    if (lanes == 1)
      return visit({1, named(index, place, extent()), mask}, carried);
    return visit({lanes, laneVariable(kernel, place, extent()), mask, /*isAligned=*/true}, carried);
  };

  Values carried(initial);
  const Formula whole = tile.length / lanes;
  if (whole != 0)
    carried = index.loop(whole, carried, [&](const Formula &trip, ValueRange soFar) {
      return visitAt(tile.start + trip * lanes, {}, soFar);
    });

  const Formula left = extent() % lanes;
  if (left == 0)
    return carried;
  // Only the last tile of a line has a tail.
  return index.loop(Formula::min(tile.length % lanes, 1), carried,
                    [&](const Formula &, ValueRange soFar) {
                      return visitAt(extent() - left, firstLanes(kernel, left, lanes), soFar);
                    });
}

void Walk::forEachVectorAfter(KernelBuilder &kernel, const Tile &tile, const Formula &head,
                              Visitor visit) const {
  FormulaEmitter &index = kernel.index;
  const Formula before = named(index, Formula::min(head, tile.length), lanes);
  const Formula rest = named(index, tile.length - before, tile.length.upperBound() + 1);
  index.loop(rest / lanes, {}, [&](const Formula &trip, ValueRange) {
    return visit({lanes, laneVariable(kernel, tile.start + before + trip * lanes, extent())}, {});
  });
  // The head and the tail share one copy of the masked code.
  index.loop(2, {}, [&](const Formula &isTail, ValueRange) {
    const Formula count = named(index, before + isTail * (rest % lanes - before), lanes);
    index.when(index.less(0, count), [&] {
      const Formula place = tile.start + isTail * (tile.length - count);
      visit({lanes, laneVariable(kernel, place, extent()), firstLanes(kernel, count, lanes)}, {});
    });
    return Values();
  });
}

} // namespace solder::cpu
