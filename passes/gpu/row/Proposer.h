#pragma once

#include "passes/gpu/row/Schedule.h"

namespace solder::gpu {

using Keep = RowSchedule::Keep;
using Lanes = RowSchedule::Lanes;

/// The bytes that one thread should have in flight in a reduction.
inline constexpr int kBytesInFlight = 64;
/// The largest cluster that every GPU with clusters can run.
inline constexpr int kPortableCluster = 8;

/// The heuristics for rows. Their aim throughout is enough 16-byte loads in flight on every
/// multiprocessor, with each byte read once.
class RowProposer : Problem {
public:
  explicit RowProposer(const Problem &problem) : Problem(problem) {}
  RowSchedule propose();

private:
  std::optional<RowSchedule> proposeReuse();
  RowSchedule proposeSharedOperand();
  RowSchedule proposePairs(int width, int layers);
  RowSchedule proposeAlongRow();
  RowSchedule proposeAcrossRows();
  RowSchedule proposeInterleaved(int rows);
  RowSchedule proposeCrosswise(const Access &alongRow, const Access &acrossRows);
  void placeRow(RowSchedule &schedule, int64_t chunks);
  void spreadRow(RowSchedule &schedule, int64_t chunks);
  void pairRows(RowSchedule &schedule);
  bool keepInShared(RowSchedule &schedule, int64_t chunks, int mostParts);
  void split(RowSchedule &schedule, int64_t chunks, int64_t tiles,
             int residentThreads = kResidentThreads);
  void splitIfIdle(RowSchedule &schedule, int64_t chunks, int64_t width);
};

} // namespace solder::gpu
