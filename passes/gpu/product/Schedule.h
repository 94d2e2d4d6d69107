#pragma once

// Kernels that give a fusion's products to the tensor cores.

#include "passes/analysis/Products.h"
#include "passes/gpu/row/Schedule.h"

namespace solder::gpu {

/// The eight groups of four lanes in a warp each take some rows of both sides.
inline constexpr int kQuads = 8, kQuadLanes = 4;

/// Products whose factors all fit one 16-bit float.
struct HalfProducts {
  static std::optional<HalfProducts> find(const Traits &traits);

  /// The tall side is the one with more rows, such as a layer's weights.
  Products::Side tall, flat;
  ProductAxis batch;
  mlir::Type format;
};

/// A warp works on `8 * rows` rows of the tall side against `8 * layers` of the flat one.
struct ProductSchedule {
  /// With `plain` the fusion takes a `RowSchedule` instead.
  enum class Cores : uint8_t { plain, tensor };

  Cores cores = Cores::tensor;
  int rows = 2, layers = 1;
  /// The neighbouring columns that a lane takes from each row, and how many such chunks it loads
  /// together.
  int columns = 8, unroll = 1;
  /// The threads that share a warp's sums, each warp with some of the columns; how many such groups
  /// a block has; and the blocks of a cluster that share the sums too.
  int threads = kWarpSize, groups = 4, parts = 1;

  int warps() const { return threads / kWarpSize; }
  /// Of each fold, in one lane.
  int sums() const { return rows * 2 * layers; }
  /// The warps' sums meet as those of so many rows would.
  RowSchedule meeting() const {
    return {.lanes = RowSchedule::Lanes::rows,
            .rows = sums(),
            .threads = warps(),
            .groups = groups * kWarpSize,
            .parts = parts};
  }

  void forEachWord(auto visit) {
    visit("cores", cores);
    visit("rows", rows);
    visit("depth", layers);
    visit("columns", columns);
    visit("unroll", unroll);
    visit("threads", threads);
    visit("groups", groups);
    visit("parts", parts);
  }
};

/// Nothing if the fusion doesn't suit the tensor cores, or, unless `isForced`, gains nothing there.
std::optional<ProductSchedule> proposeProduct(const Problem &problem, bool isForced = false);
ProductSchedule legalize(const Problem &problem, const ProductSchedule &wanted);
llvm::SmallVector<ProductSchedule> variationsOf(const ProductSchedule &chosen);
void emit(KernelBuilder &kernel, const Traits &traits, const ProductSchedule &schedule,
          Sizes &sizes);

} // namespace solder::gpu
