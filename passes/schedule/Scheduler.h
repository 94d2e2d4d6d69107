#pragma once

#include "passes/schedule/Schedule.h"
#include "passes/schedule/Traits.h"

namespace solder::schedule {

/// Proposes a schedule for one fusion, and makes any schedule fit it.
class Scheduler {
public:
  struct Settings {
    bool crossBlock = true, batchInvariant = false;
  };
  /// Rewrites the fusion's symbolic sizes to show the alignment that they have now.
  Scheduler(expr::FusionOp fusion, Sizes &sizes, Settings settings);

  Schedule propose();
  Schedule legalize(Schedule schedule);
  std::string tuningKey() const;
  /// Variations on `chosen` that are worth timing.
  llvm::SmallVector<std::string> candidates(const Schedule &chosen) const;

private:
  void exposeAlignment(expr::FusionOp fusion);
  bool isContiguousAlongRow() const;
  /// The bucket of the row length, and a coarser one of a count of rows or tiles.
  int64_t length();
  int64_t roughly(const Formula &count, int64_t ceiling);

  Schedule proposeElementwise();
  Schedule proposeTranspose(Schedule schedule, const Digit &axis) const;
  Schedule proposeAlongRow();
  Schedule proposeAcrossRows();
  Schedule proposeInterleaved(int rows);
  Schedule proposeCrosswise(const Access &alongRow, const Access &acrossRows);
  void placeRow(Schedule &schedule, int64_t chunks);
  void spreadRow(Schedule &schedule, int64_t chunks);
  void pairRows(Schedule &schedule);
  bool keepInShared(Schedule &schedule, int64_t chunks, int mostParts);
  void split(Schedule &schedule, int64_t chunks, int64_t tiles);
  void splitIfIdle(Schedule &schedule, int64_t chunks, int64_t width);

  void legalizeElementwise(Schedule &schedule);
  void legalizeThreads(Schedule &schedule) const;
  void legalizeParts(Schedule &schedule);
  void legalizeKeep(Schedule &schedule);
  /// The shared memory of a block: for combining partials, and in all.
  int64_t scratchBytes(const Schedule &schedule) const;
  int64_t sharedBytes(const Schedule &schedule);
  Formula tilesOf(const Schedule &schedule) const;

  Sizes &sizes;
  Settings settings;
  runtime::Target target;
  std::unique_ptr<const Traits> traits;
};

} // namespace solder::schedule
