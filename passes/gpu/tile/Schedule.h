#pragma once

// Kernels for large products. A block's producer loads tiles into a ring of stages in shared
// memory, and its groups of four warps multiply them. Blocks stay, and take one tile after another.

#include "dialects/kernel/TileOps.h"
#include "passes/gpu/Words.h"
#include "passes/gpu/product/Schedule.h"
#include "passes/gpu/tile/TiledProduct.h"

namespace solder::gpu {

using kernel::kGroupRows;
using kernel::kGroupThreads;
using kernel::kLineBytes;

inline constexpr int kGroupWarps = kGroupThreads / kWarpSize, kWarpRows = kGroupRows / kGroupWarps;

struct TileSchedule {
  /// With `engine`, sm_90's copy engine loads, and `wgmma` multiplies the formats that it has. With
  /// `lanes`, the kernel has only instructions of sm_80.
  enum class Feed : uint8_t { engine, lanes };

  ProductSchedule::Cores cores = ProductSchedule::Cores::tiles;
  Feed feed = Feed::engine;
  /// Of a tile of the first product.
  int rows = 128, columns = 128;
  int stages = 4;
  /// The groups form teams, which take turns at the tensor cores. In a plain product each team has
  /// tiles of its own.
  int groups = 2, teams = 1;
  /// The blocks that share the depth of a plain product, or else the columns.
  int parts = 1;
  int resident = 1;

  /// The one that needs the least shared memory.
  static TileSchedule smallestFor(const TiledProduct &product);

  int threads() const { return (groups + 1) * kGroupThreads; }
  /// How many of the producer's threads load. Each arrives once at a stage's barrier.
  int loaders() const { return feed == Feed::engine ? 1 : kGroupThreads; }
  /// How many lanes of a warp arrive to release a stage. One would do after the warp's barrier, but
  /// then compute-sanitizer takes the others' reads to race with the next `cp.async`.
  int releasers() const { return feed == Feed::engine ? 1 : kWarpSize; }
  /// The registers of a thread that loads, and of one that multiplies.
  std::pair<int, int> registers() const;
  int groupsOfTile(const TiledProduct &product) const {
    return product.kind == TiledProduct::Kind::plain ? groups / teams : groups;
  }
  /// How many times 64 rows a group has.
  int layersOf(const TiledProduct &product) const {
    return rows / kGroupRows / groupsOfTile(product);
  }

  void forEachWord(auto visit) {
    visit("cores", cores);
    visit("feed", feed);
    visit("rows", rows);
    visit("columns", columns);
    visit("depth", stages);
    visit("groups", groups);
    visit("teams", teams);
    visit("parts", parts);
    visit("resident", resident);
  }
};

/// Nothing unless the product is large and its factors can be loaded.
std::optional<TileSchedule> proposeTiles(const Problem &problem, const Words &forced);
TileSchedule legalize(const Problem &problem, const TileSchedule &wanted);
llvm::SmallVector<TileSchedule> variationsOf(const TileSchedule &chosen);
/// How many plain instructions would take as long as the kernel's arithmetic, with no tile skipped.
double workOf(const TileSchedule &schedule, const Traits &traits, const Sizes &sizes);
void emit(KernelBuilder &kernel, const Traits &traits, const TileSchedule &schedule, Sizes &sizes);

} // namespace solder::gpu
