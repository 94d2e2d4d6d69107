#pragma once

#include "passes/gpu/tile/Layout.h"

namespace solder::gpu {

using Values = llvm::SmallVector<mlir::Value>;

/// The instructions that bring tiles into shared memory and multiply them there.
class Feed {
public:
  /// A tile in shared memory, or some of its places.
  struct Tile {
    const TileShape *shape = nullptr;
    /// An i32.
    Scalar byte;
  };
  /// A part of a factor: its first place, where its depth starts, and its array's outer
  /// coordinates.
  struct Corner {
    Formula place, depth;
    expr::Formulas outer;
  };
  struct Context {
    KernelBuilder &kernel;
    mlir::Type format;
    mlir::Value tiles, barriers;
    /// The thread's number within its group.
    Formula thread;
  };

  static std::unique_ptr<Feed> ofEngine(const Context &context, const TileLayout &layout);
  static std::unique_ptr<Feed> ofLanes(const Context &context);
  Feed(const Feed &) = delete;
  Feed &operator=(const Feed &) = delete;
  virtual ~Feed() = default;

  /// Starts the loads of a stage, whose barrier's phase ends when they have landed.
  virtual void load(llvm::ArrayRef<Tile> tiles, llvm::ArrayRef<Corner> corners,
                    mlir::Value barrier) = 0;

  /// Starts a product as `kernel.group_mma` describes it. The left factor is `words` if there are
  /// any.
  virtual Values multiply(const Tile &left, mlir::ValueRange words, const Tile &right, int columns,
                          int depth, mlir::ValueRange sums) = 0;
  /// Waits for all but the last `pending` products. `sums` are results of those.
  virtual Values await(int pending, mlir::ValueRange sums) = 0;

protected:
  explicit Feed(const Context &context)
      : context(context), b(context.kernel.b), index(context.kernel.index) {}

  Scalar word(const Formula &x) { return index.emit(x).to(b.getI32Type()); }

  const Context context;
  Emitter &b;
  FormulaEmitter &index;
};

} // namespace solder::gpu
