#pragma once

// Kernels for a fusion without folds.

#include "passes/emit/KernelBuilder.h"
#include "passes/gpu/Problem.h"

#include <variant>

namespace solder::gpu {

/// Each thread computes `unroll` chunks of `width` x `layers` points.
struct MapSchedule {
  /// Neighbouring points, whose accesses merge into vectors.
  int width = 1;
  /// How far a chunk reaches along an outer axis, along which a tensor is contiguous or a stencil
  /// has neighbours.
  int layers = 1;
  int blockThreads = 256;
  int unroll = 1;

  void forEachWord(auto visit) {
    visit("rows", width);
    visit("depth", layers);
    visit("groups", blockThreads);
    visit("unroll", unroll);
    visit("stage", 0);
  }
};

/// Each block moves a tile through shared memory, for tensors that are contiguous along an outer
/// axis.
struct TransposeSchedule {
  static constexpr int kBlockThreads = 256;
  /// A thread computes `unroll` runs of `width` neighbouring points.
  int width = 1, unroll = 1;
  /// The tile's length along the outer axis, in lines of 128 bytes.
  int lines = 1;

  void forEachWord(auto visit) {
    visit("rows", width);
    visit("depth", lines);
    visit("unroll", unroll);
    visit("stage", 1);
  }
};

std::variant<MapSchedule, TransposeSchedule> proposeMap(const Problem &problem);

MapSchedule legalize(const Problem &problem, const MapSchedule &wanted);
llvm::SmallVector<MapSchedule> variationsOf(const MapSchedule &chosen);
void emit(KernelBuilder &kernel, const Traits &traits, const MapSchedule &schedule, Sizes &sizes);

TransposeSchedule legalize(const Problem &problem, const TransposeSchedule &wanted);
llvm::SmallVector<TransposeSchedule> variationsOf(const TransposeSchedule &chosen);
/// Each is a block, and a walker for `expr.accumulate`.
Formula tilesOf(const Traits &traits, const TransposeSchedule &schedule);
void emit(KernelBuilder &kernel, const Traits &traits, const TransposeSchedule &schedule,
          Sizes &sizes);

} // namespace solder::gpu
