#pragma once

#include "passes/fusion/Agenda.h"
#include "passes/fusion/Sites.h"

namespace solder::fusion {

/// One value that a kernel would need if nothing more were stored.
struct Need {
  mlir::Value value;
  /// How often it would be computed or read at each site, and at all of them.
  llvm::SmallMapVector<Site, double, 2> sites;
  double evaluations = 0;
  /// A bit for each pass over the row that needs it, the last pass lowest.
  uint32_t passes = 0;

  /// The window goes on to its operands. Otherwise it has to come from memory.
  bool isExpanded = false;
  /// It lies behind a piece of a concat.
  bool isGuarded = false;
  /// It is what a root stores.
  bool isRequired = false;
  /// A root outside the window will compute or read it anyway.
  bool isNeededElsewhere = false;
  /// It is a fold of this very kernel.
  bool isAtHand = false;
  /// It lies in the half of the window that is nearer to the roots.
  bool isNear = false;

  /// What computing it at all its sites takes, in time and in code.
  double seconds = 0;
  int instructions = 0;
  /// The needs and sites that it is the first to ask for, and for each of those needs the seconds
  /// beyond their bytes' that reading it there would take.
  llvm::SmallVector<std::pair<int, Site>, 2> firstAsked;
  llvm::SmallMapVector<int, double, 2> surcharges;
  /// For a view, the same in a kernel of its own.
  double ownSurcharge = 0;
  /// The needs for its operands, which all come later in the window.
  llvm::SmallMapVector<mlir::OpOperand *, int, 2> operands;
};

/// The next root of an agenda, the roots that could share its kernel, and what they need, as far
/// back as one kernel could reach.
struct Window {
  /// Each with the needs for its tensors.
  llvm::SmallVector<std::pair<Root, llvm::SmallVector<int, 2>>> roots;
  /// A user comes before its operands.
  std::vector<Need> needs;
  /// Some computed value lies beyond its reach.
  bool isFull = false;
};

/// Counts elements for the cost model.
class Counter {
public:
  /// With `isBlind`, all tensors count as equally large.
  Counter(mlir::ModuleOp module, bool isBlind) : sizes(module), isBlind(isBlind) {}
  double operator()(const Formula &count) const;
  double operator()(mlir::Value tensor) const;

  Sizes sizes;
  const bool isBlind;
};

Window openWindow(const Agenda &agenda, const Counter &count, const TimeModel &time);

} // namespace solder::fusion
