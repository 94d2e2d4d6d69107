#pragma once

#include "passes/analysis/Products.h"

namespace solder::gpu {

/// Products whose factors all fit one 16-bit float.
struct HalfProducts {
  static std::optional<HalfProducts> find(const FusionAnalysis &analysis);
  /// For a fusion that is known to be such.
  static HalfProducts of(const FusionAnalysis &analysis) {
    return find(analysis).value_or(HalfProducts());
  }

  /// The tall side is the one with more rows, such as a layer's weights.
  Products::Side tall, flat;
  ProductAxis batch;
  mlir::Type format;
  /// With this, the flat side's factor is a score, and its softmax weighs the tall side.
  std::optional<Products::Scores> scores;
};

} // namespace solder::gpu
