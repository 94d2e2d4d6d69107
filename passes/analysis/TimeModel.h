#pragma once

#include "passes/analysis/FusionAnalysis.h"

namespace solder {

/// Roughly how many seconds a device takes for things. A CPU counts as one core, so that no
/// decision depends on the number of threads.
class TimeModel {
public:
  explicit TimeModel(const runtime::Target &target);

  /// To move `bytes` of a tensor that has `footprint` bytes. A small one stays in the cache.
  double ofBytes(double bytes, double footprint) const;
  /// For this many simple instructions, each on one element.
  double ofInstructions(double count) const { return count / instructionsPerSecond; }
  /// What a read takes beyond its own bytes, if the next point's lies anywhere within `footprint`
  /// bytes; and if that lies far off but in a pattern, as in a transpose.
  double ofScatteredRead(double footprint) const;
  double ofTransposedRead() const { return ofInstructions(transposedInstructions); }
  /// The same if it lies near, but at no fixed distance.
  double ofUnevenRead() const { return ofInstructions(unevenInstructions); }
  /// What such a read takes on top, if it has a guard, which a CPU then tests lane by lane.
  double ofLaneGuard() const { return lanes > 1 ? ofUnevenRead() / 2 : 0; }
  /// The time for instructions that passes unnoticed while memory takes `memorySeconds`.
  double hiddenBehind(double memorySeconds) const { return overlap * memorySeconds; }
  /// One kernel at the present sizes, its launch included.
  double ofFusion(const FusionAnalysis &analysis, const Sizes &sizes) const;
  /// The same, where its kernel is known to take so many instructions.
  double ofFusion(const FusionAnalysis &analysis, const Sizes &sizes, double instructions) const;

  double launch;
  /// In contiguous rows up to this long, a later pass finds what an earlier one has computed.
  double keptColumns;
  /// The neighbours in memory that one instruction serves. Fewer take as long.
  int64_t lanes = 1;
  /// How many of a product's results share the work of computing one element of a factor.
  double productReuse;
  /// It does so only for 16-bit factors, whose products then take next to no time.
  bool hasTensorCores = false;
  /// A kernel with folds can read along its rows and across them alike.
  bool foldsCrosswise = true;

private:
  double bytesPerSecond, instructionsPerSecond, overlap, transposedInstructions, unevenInstructions;
  double cacheBytes, cacheSpeedup;
};

/// The instructions that a read takes, with its address and its share of a vector.
inline constexpr int kReadInstructions = 2;

/// On one of several kernels that a fusion became, the shares of its reads and of its writes.
inline constexpr llvm::StringLiteral kTrafficShareAttr = "solder.traffic_share";

/// The distinct bytes that a fusion reads, and those that it writes, at the present sizes. With
/// `counts`, only those of the buffers that it accepts.
std::array<int64_t, 2> trafficOf(const FusionAnalysis &analysis, const Sizes &sizes,
                                 llvm::function_ref<bool(expr::BufferOp)> counts = nullptr);

} // namespace solder
