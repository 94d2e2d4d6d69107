#pragma once

#include "passes/analysis/TimeModel.h"
#include "passes/fusion/Sites.h"

namespace solder::fusion {

/// What a read costs beyond its bytes, where neighbouring points don't find neighbouring elements.
/// A view in front of a computed value hands its pattern on to every tensor that the value needs.
/// Tensors count as dense.
class Patterns {
public:
  /// For a kernel over `shape`, whose variables are those of the sites.
  Patterns(const Sites &sites, const expr::Formulas &shape, const Sizes &sizes,
           const TimeModel &time);

  /// What else a kernel does, that makes a strided read cheaper.
  struct Help {
    /// It could transpose the tensor through a tile.
    bool mayTile = true;
    /// It reads the tensor at this many sites, which may fill the gaps.
    int sites = 1;
  };
  /// The seconds for one read of a tensor at a site.
  double surchargeAt(Site site, mlir::Value tensor, Help help);
  /// The same for a view's source, in a kernel over the view itself.
  double surchargeOf(expr::ViewOp view) const;

private:
  /// The indices of some neighbouring points.
  using Probes = llvm::SmallVector<expr::Formulas>;

  /// How a read moves from each point to the next.
  struct Steps {
    int64_t longest = 0;
    bool isEven = true;
    /// How many vectors hold what one vector of points needs.
    int vectors = 0;
  };

  Probes probesOf(const expr::Formulas &shape) const;
  bool isScattered(Site site) const;
  Steps stepsOf(const expr::Formulas &index, mlir::Value tensor, const Probes &at) const;
  double ofSteps(Steps steps, mlir::Value tensor, Help help) const;
  double ofGather(const expr::Formulas &index, mlir::Value tensor, int firstPosition) const;
  double ofScatteredIn(std::span<const Formula> axes, mlir::Value tensor) const;

  const Sites &sites;
  const Sizes &sizes;
  const TimeModel &time;
  Probes probes;
  int64_t points;
  /// Nothing for a site that is scattered.
  llvm::DenseMap<std::pair<Site, mlir::Type>, std::optional<Steps>> known;
};

} // namespace solder::fusion
