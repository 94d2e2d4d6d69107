#pragma once

#include "compiler/codegen/Scattered.h"
#include "passes/analysis/Sizes.h"

namespace solder::codegen {

/// A tensor of unsigned integers, of i32 unless it needs more bits than that has.
struct Words {
  mlir::Value tensor;
  int bits;
};

/// Sorts rows of any length, which lie along the last axis. A short row is one `expr.sort`. A long
/// one takes a pass for each digit of its keys, from the lowest.
class Sorter {
public:
  /// Makes one result of a sorted key and its tag. Memory would hold that as `stored`.
  struct Decoder {
    std::function<Scalar(const Scalar &key, const Scalar &tag)> decode;
    mlir::Type stored;
  };

  explicit Sorter(TensorBuilder &tensors)
      : tensors(tensors), b(tensors.b), sizes(tensors.module()) {}

  /// Gives the first `count` of each decoder's results, with the rows along `axis`. Equal keys are
  /// ordered by their tags, which must differ, and in a long row must rise along it.
  llvm::SmallVector<mlir::Value> sort(Words keys, Words tags, const Formula &count, int axis,
                                      llvm::ArrayRef<Decoder> decoders);
  /// The positions along the last axis of the `count` lowest keys, from the lowest on.
  mlir::Value lowest(Words keys, const Formula &count);

  /// Enough for every number up to `largest`.
  int bitsFor(const Formula &largest);
  mlir::Type wordOf(int bits) const { return b.getIntegerType(bits > 32 ? 64 : 32); }
  /// Tags that are the positions along the last axis.
  Words positionsIn(const expr::Formulas &shape);
  mlir::Value moveAxis(mlir::Value x, int from, int to);

private:
  /// The keys start at bit `shift`. Empty if the two don't fit one word.
  std::optional<Words> pack(Words keys, Words tags, int shift);
  std::array<mlir::Value, 2> sortShort(Words keys, Words tags);
  bool isCpu() const { return targetOf(tensors.module()).kind == runtime::Target::Kind::cpu; }
  int64_t tileFor(Words keys, Words tags);
  /// Sorts each tile by a digit. Gives the keys, the tags, and their places in the whole row.
  std::array<mlir::Value, 3> sortTiles(mlir::Value keys, mlir::Value tags,
                                       std::array<int, 2> digit);
  /// A tensor of the rows' other sizes and `length`, with `values` at their places along `axis`.
  mlir::Value place(mlir::Value values, mlir::Value places, expr::Formulas others,
                    const Formula &length, int axis, mlir::Type stored);
  mlir::Value lowestOfFew(Words keys, Words tags, const Formula &count);
  mlir::Value lowestInRounds(Words packed, int64_t count);
  /// Along the last axis, which it drops.
  mlir::Value leastOf(mlir::Value words);

  TensorBuilder &tensors;
  Emitter &b;
  Sizes sizes;
};

} // namespace solder::codegen
