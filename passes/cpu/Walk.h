#pragma once

#include "passes/analysis/FusionAnalysis.h"
#include "passes/cpu/Vectors.h"
#include "passes/emit/KernelBuilder.h"

namespace solder::cpu {

using Values = llvm::SmallVector<mlir::Value>;

/// Neighbouring places on a line, which are worked on together.
struct Lanes {
  int count = 1;
  /// A variable of the `FormulaEmitter`, whose value is the first lane's place.
  Formula place;
  Mask mask;
  bool isAligned = false; ///< `count` divides the first place.

  /// The variable's number, or -1 if nothing differs between lanes.
  int variable() const { return count > 1 ? place.asAtom()->id : -1; }
};

/// The same stretch of several lines.
struct Tile {
  Formula firstLine, lines, start, length;
};

/// An order in which to visit a fusion's rows, or its columns. The first digit runs along a line,
/// and the others, fastest first, number the lines.
struct Walk {
  llvm::SmallVector<Digit> digits;
  int lanes = 1;
  Formula tileLength = 1, tileLines = 1; ///< A line is cut only at multiples of `lanes`.
  /// No tile holds lines that differ in more than the second digit.
  bool staysInPlane = false;

  const Formula &extent() const { return digits.front().extent; }
  Formula lines() const;
  Formula tiles() const;
  /// Whether it is a single vector, so that visiting it needs no loop.
  bool isOneVector() const;

  Tile tile(FormulaEmitter &index, const Formula &number) const;
  /// The row or column at place 0 of a line.
  Formula originOf(FormulaEmitter &index, const Formula &line) const;

  using Visitor = llvm::function_ref<Values(const Lanes &, mlir::ValueRange)>;
  /// Visits one line of `tile`, in rising order, carrying `initial` along.
  Values forEachVector(KernelBuilder &kernel, const Tile &tile, mlir::ValueRange initial,
                       Visitor visit) const;
  /// The same in any order, with the whole vectors starting `head` places in. `head` is below
  /// `lanes`.
  void forEachVectorAfter(KernelBuilder &kernel, const Tile &tile, const Formula &head,
                          Visitor visit) const;
};

Mask firstLanes(KernelBuilder &kernel, const Formula &count, int lanes);
/// `formula` as a variable in [0, extent), which hides how it is computed from later formulas.
Formula named(FormulaEmitter &index, const Formula &formula, const Formula &extent);
/// The same, as a variable that no other use of the value shares, so it can stand for many lanes.
Formula laneVariable(KernelBuilder &kernel, const Formula &formula, const Formula &extent);
/// How far `formula` moves when `variable` grows by 1, if that is the same everywhere.
std::optional<Formula> slopeOf(const Formula &formula, int variable);

/// A formula that moves by a fixed step except where one of its quotients changes, as in a roll.
struct Run {
  int64_t step = 0;
  /// The quotients, and how far apart the changes of any one are at least.
  expr::Formulas seams;
  int64_t length = INT64_MAX;

  /// Whether a vector is at most two contiguous runs.
  bool breaksOnce(int lanes) const {
    return step == 1 && seams.size() == 1 && length >= lanes && seams[0].asAtom()->rhs.isConstant();
  }
  /// Whether it is that, or most vectors are contiguous.
  bool isWorthATest(int lanes) const {
    return breaksOnce(lanes) || (std::abs(step) == 1 && length >= 2 * int64_t(lanes));
  }
};
std::optional<Run> runOf(const Formula &formula, int variable);

} // namespace solder::cpu
