#pragma once

// Fusions whose products are large enough to go through shared memory in tiles.

#include "passes/analysis/Products.h"
#include "passes/gpu/tile/Format.h"

namespace solder::gpu {

/// Some digits of one of a fusion's variables: the row, the column, or a dot product's step.
struct TileAxis : ProductAxis {
  static constexpr int kStep = expr::FusionOp::kFirstPosition;

  int variable = expr::FusionOp::kRow;
};

/// One factor of a product. Its `places` end up in the result, and its `depth` is summed.
struct Factor {
  /// An array that a tile map can describe. All numbers count elements.
  struct Array {
    /// Some of the product's outer digits, which together step through memory evenly.
    struct Outer {
      llvm::SmallVector<size_t, 2> digits;
      Formula extent, stride;
    };

    mlir::Value buffer;
    Formula offset;
    /// Whether it is dense along its places, and not along its depth; and the other one's stride.
    bool isTransposed = false;
    Formula pitch;
    llvm::SmallVector<Outer, 3> outer;
  };

  mlir::Value value;
  TileAxis places, depth;
  /// Where it lies, if it can be loaded as it is. `--store-factors` sees to that.
  std::optional<Array> array;
};

struct TiledProduct {
  enum class Kind : uint8_t {
    /// Each fold is a product, and the fusion's columns are its depth.
    plain,
    /// Folds reduce along the rows of a dot product.
    folded,
    /// What becomes of a dot product is the left factor of a second product.
    chain
  };

  /// Nothing if the kernels of this folder can't take the fusion, even with its factors stored.
  static std::optional<TiledProduct> find(const FusionAnalysis &analysis, const Sizes &sizes);
  /// The same, but only if they should. `orBrief` admits one that fills tiles but has few terms.
  static std::optional<TiledProduct> findLarge(const FusionAnalysis &analysis, Sizes &sizes,
                                               bool orBrief = false);
  /// Also a dot product that no other kernel can take. It was large when it was fused, but storing
  /// a factor may have merged its axes since.
  static std::optional<TiledProduct> findAssigned(const FusionAnalysis &analysis, Sizes &sizes,
                                                  bool orBrief = false);

  const TileAxis &rows() const { return lefts.front().places; }
  const TileAxis &columns() const { return rights.front().places; }
  Formula depth() const { return lefts.front().depth.extent(); }
  llvm::SmallVector<const Factor *> factors() const;
  bool isLoadable() const;

  Kind kind = Kind::plain;
  Format format;
  llvm::SmallVector<Factor, 1> lefts, rights;
  /// For each product, the places of its factors in those two.
  llvm::SmallVector<std::pair<size_t, size_t>> pairs;
  /// The digits of the fusion's rows that are the same all over a tile.
  ProductAxis outer;

  /// In a chain, the right factor of the second product, and what weighs it. With `hasSoftmax`
  /// that is a score.
  Factor values;
  mlir::Value weight;
  bool hasSoftmax = false;
};

/// Whether the GPU has the copy engine and `wgmma`, which later ones lack.
inline bool hasEngine(const runtime::Target &target) { return target.computeCapability == 90; }
/// The ops that compute `values`, in order, short of any fold or dot product.
llvm::SmallVector<mlir::Operation *> opsAfterProducts(llvm::ArrayRef<mlir::Value> values);
/// Whether `x` may vary along this axis, whose digits must be among the fusion's.
bool variesAlong(mlir::Value x, const TileAxis &axis, const FusionAnalysis &analysis);

} // namespace solder::gpu
