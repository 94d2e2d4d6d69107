#pragma once

// Matrix products, which the dialects spell as a multiply and a sum.

#include "passes/analysis/FusionAnalysis.h"

#include <array>

namespace solder {

/// Below the first of these lengths of k, and often above the second, a plain reduction is as fast.
inline constexpr int64_t kShortProduct = 16, kLongProduct = 1 << 16;

/// The multiplication that gives `x`, if a sum may take it in as the terms of a product.
mlir::Operation *termsOf(mlir::Value x);

/// For each factor of a product on whole tensors, how many results use one of its elements. Nothing
/// unless `sum` adds up the products of two numbers, of which at least one is broadcast.
std::optional<std::array<Formula, 2>> reuseOf(expr::ReduceOp sum);

/// Some digits of a fusion's rows, fastest first, which count through one axis of a product.
struct ProductAxis {
  llvm::SmallVector<Digit> digits;

  Formula extent() const;
};

/// A fusion that does nothing along its rows but sum products of two factors. Its columns are the
/// products' k.
struct Products {
  /// The factors of one side, and the axis along which only they vary. It may have no digits.
  struct Side {
    ProductAxis axis;
    /// One for each fold. Folds may share them.
    llvm::SmallVector<mlir::Value> factors;

    llvm::SmallVector<mlir::Value> distinctFactors() const;
    /// The place of a fold's factor among those.
    size_t placeOf(size_t fold) const;
    /// The ops that compute the factors, in order.
    llvm::SmallVector<mlir::Operation *> coneIn(const FusionAnalysis &analysis) const;
    /// The largest read among them that varies with the column.
    const Access *guideIn(const FusionAnalysis &analysis) const;
    /// Whether that read is contiguous neither along the columns nor along `digit`, and its
    /// elements serve too few of the `other` side's places to make up for gathering them.
    bool isCostlyToGather(const FusionAnalysis &analysis, const Digit &digit, const Formula &other,
                          Sizes &sizes) const;
  };

  /// The fusion has one fold, an `exp_dot`, and the first side's factor is its score. That comes
  /// from a dot product of a query, which is the same for all columns, and a key, which is the same
  /// along both sides' axes.
  struct Scores {
    mlir::Operation *dot = nullptr, *step = nullptr;
    mlir::Value query, key;
  };

  static std::optional<Products> find(const FusionAnalysis &analysis);

  std::array<Side, 2> sides;
  /// Along it both sides vary.
  ProductAxis batch;
  std::optional<Scores> scores;
};

} // namespace solder
