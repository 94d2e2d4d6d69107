#pragma once

// Kernels that give a fusion's products to the tensor cores.

#include "passes/gpu/product/HalfProducts.h"
#include "passes/gpu/row/Schedule.h"

namespace solder::gpu {

/// The eight groups of four lanes in a warp each take some rows of both sides.
inline constexpr int kQuads = 8, kQuadLanes = 4;

/// A warp works on `8 * rows` rows of the tall side against `8 * layers` of the flat one.
struct ProductSchedule {
  /// With `plain` the fusion takes a `RowSchedule` instead, and with `tiles` a `TileSchedule`.
  enum class Cores : uint8_t { plain, tensor, tiles };

  Cores cores = Cores::tensor;
  int rows = 2, layers = 1;
  /// The neighbouring columns that a lane takes from each row, and how many such chunks it loads
  /// together.
  int columns = 8, unroll = 1;
  /// The threads that share a warp's sums, each warp with some of the columns; how many such groups
  /// a block has; and the blocks that share the sums too.
  int threads = kWarpSize, groups = 4, parts = 1;
  RowSchedule::Join join = RowSchedule::Join::cluster;
  /// The blocks that must fit one multiprocessor together.
  int resident = 1;

  int warps() const { return threads / kWarpSize; }
  /// Of each fold, in one lane.
  int sums() const { return rows * 2 * layers; }
  /// How many tiles there are along the batch, the tall side and the flat one.
  expr::Formulas tilesOf(const HalfProducts &products) const;
  /// At most what a block takes to add up its warps' sums, and its cluster's.
  int64_t sharedBytesOf(const HalfProducts &products) const;

  void forEachWord(auto visit) {
    visit("cores", cores);
    visit("rows", rows);
    visit("depth", layers);
    visit("columns", columns);
    visit("unroll", unroll);
    visit("threads", threads);
    visit("groups", groups);
    visit("parts", parts);
    visit("join", join);
    visit("resident", resident);
  }
};

/// Whether a kernel can take this fusion with a dot product, with weights of this format.
bool canChain(expr::FusionOp fusion, mlir::Type format, const Sizes &sizes);
/// Nothing if the fusion doesn't suit the tensor cores, or, unless `isForced`, gains nothing there.
std::optional<ProductSchedule> proposeProduct(const Problem &problem, bool isForced = false);
ProductSchedule legalize(const Problem &problem, const ProductSchedule &wanted);
llvm::SmallVector<ProductSchedule> variationsOf(const ProductSchedule &chosen);
void emit(KernelBuilder &kernel, const Traits &traits, const ProductSchedule &schedule,
          Sizes &sizes);

} // namespace solder::gpu
