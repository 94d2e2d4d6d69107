#pragma once

#include "passes/analysis/Products.h"
#include "passes/cpu/Isa.h"

namespace solder::cpu {

/// How a fusion's products are cut into tasks, and those into tiles whose sums stay in registers.
struct ProductTiles {
  struct Side {
    Products::Side product;
    /// The digit of the rows that tiles lie along.
    Digit axis;
    /// Its places in a tile of registers, and at most in a task.
    int tile = 1;
    int64_t task = 1;
    /// Its factors are contiguous along the columns, or at least not along the axis.
    bool liesAlongColumns = true;

    Formula tasks() const { return Formula::ceilDiv(axis.extent, task); }
  };

  /// Nothing unless the fusion is products in which each factor is used often.
  static std::optional<ProductTiles> choose(const FusionAnalysis &analysis, Sizes &sizes,
                                            const Isa &isa);

  /// A tile has a vector of the first side against single elements of the second.
  Side vectors, scalars;
  /// The rows' other digits.
  ProductAxis outer;
  mlir::Type element;
  /// Two registers' worth.
  int lanes = 1;
  /// The columns that are packed at a time.
  int64_t depth = 256;
  /// The scalars are so few that packing the other side would take longer than multiplying it. So a
  /// tile is dot products instead, whose lanes run along the columns.
  bool takesDots = false;
};

} // namespace solder::cpu
