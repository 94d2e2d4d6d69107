// A task computes its factors once for a stretch of the columns, packed in scratch memory, and then
// multiplies them tile by tile in registers. What follows the folds runs on its finished sums.

#include "passes/cpu/Kernels.h"
#include "passes/cpu/Transposes.h"

using namespace mlir;
using solder::expr::FusionOp;

namespace solder::cpu {
namespace {

using Side = ProductTiles::Side;
constexpr int64_t kDepth = ProductTiles::kDepth;

/// Part of an axis.
struct Stretch {
  Formula start, length;
};

/// Scratch memory for each of a side's factors, and how far apart its rows and its columns lie.
struct Packed {
  Values memory;
  int64_t rowStep = 1, columnStep = 1;
};

class ProductEmitter {
public:
  ProductEmitter(Context &context, const Kernels &kernels, const ProductTiles &tiles)
      : context(context), b(context.b), index(context.index), kernels(kernels), tiles(tiles),
        vectors(tiles.vectors), scalars(tiles.scalars), lanes(vectors.tile),
        columns(FusionOp(kernels.fusion).getColumns()) {}

  void emit() {
    locateTask();
    // A cache line more keeps the rows from meeting in one set of the cache.
    const int64_t padding = kCacheLineBytes / expr::bytesOf(tiles.element);
    const Packed strips = scalars.liesAlongColumns
                              ? allocate(scalars, kDepth + padding, 1, scalars.task)
                              : allocate(scalars, 1, scalars.task + lanes, scalars.task + lanes);
    const Packed panel = allocate(vectors, 1, lanes, lanes);
    const Packed unturned =
        vectors.liesAlongColumns ? allocate(vectors, kDepth + padding, 1, lanes) : panel;
    for (size_t fold = 0; fold < context.analysis.folds.size(); ++fold)
      sums.push_back(context.scratch(tiles.element, scalars.task * vectors.task));

    clearSums();
    forEachStretch({0, columns}, kDepth, columns, [&](const Stretch &depth, const Formula &) {
      pack(scalars, down, depth, strips);
      forEachStretch(
          across, lanes, vectors.axis.extent, [&](const Stretch &own, const Formula &at) {
            pack(vectors, own, depth, unturned);
            if (vectors.liesAlongColumns)
              turn(unturned, panel, depth);
            repeat(Formula::ceilDiv(down.length, scalars.tile), [&](const Formula &strip) {
              for (size_t fold = 0; fold < sums.size(); ++fold)
                addTile(fold, strips, panel, strip * scalars.tile, at, depth.length);
            });
          });
    });
    finish();
  }

private:
  void repeat(const Formula &trips, function_ref<void(const Formula &)> body) {
    index.loop(trips, {}, [&](const Formula &trip, ValueRange) { return body(trip), Values(); });
  }

  /// The stretch of at most `size` places from `start` on, in an axis of `extent` places.
  Stretch stretchAt(const Formula &start, int64_t size, const Formula &extent) {
    if (extent.knownDivisor() % size == 0)
      return {start, size};
    return {start, named(index, Formula::min(size, extent - start), size + 1)};
  }

  /// `visit` also gets how far into `whole` the stretch starts.
  void forEachStretch(const Stretch &whole, int64_t size, const Formula &extent,
                      function_ref<void(const Stretch &, const Formula &)> visit) {
    repeat(Formula::ceilDiv(whole.length, size), [&](const Formula &number) {
      visit(stretchAt(whole.start + number * size, size, extent), number * size);
    });
  }

  void locateTask() {
    Formula rest = context.task;
    auto take = [&](const Formula &extent) {
      return named(index, std::exchange(rest, rest / extent) % extent, extent);
    };
    down = stretchAt(take(scalars.tasks()) * scalars.task, scalars.task, scalars.axis.extent);
    across = stretchAt(take(vectors.tasks()) * vectors.task, vectors.task, vectors.axis.extent);
    for (const Digit &digit : tiles.outer.digits)
      origin = origin + take(digit.extent) * digit.weight;
  }

  Packed allocate(const Side &side, int64_t rowStep, int64_t columnStep, int64_t rows) {
    Packed packed{{}, rowStep, columnStep};
    for (size_t i = 0; i < side.product.distinctFactors().size(); ++i)
      packed.memory.push_back(
          context.scratch(tiles.element, std::max(rows * rowStep, kDepth * columnStep)));
    return packed;
  }

  Span spanIn(const Packed &packed, size_t factor, const Formula &row, const Formula &column,
              int count) const {
    return context.spanAt(packed.memory[factor], tiles.element,
                          row * packed.rowStep + column * packed.columnStep, count);
  }
  Span sumsAt(size_t fold, const Formula &row, const Formula &place) const {
    return context.spanAt(sums[fold], tiles.element, row * vectors.task + place, lanes);
  }

  Value zeros() { return spread(b, Scalar::real(b, tiles.element, 0), lanes); }

  void clearSums() {
    repeat(scalars.task * vectors.task / lanes, [&](const Formula &number) {
      for (size_t fold = 0; fold < sums.size(); ++fold)
        context.memory.store(zeros(), sumsAt(fold, 0, number * lanes));
    });
  }

  void forEachVector(const Formula &extent, const Stretch &stretch,
                     function_ref<void(const Lanes &)> visit) {
    Walk{{{1, extent}}, lanes}.forEachVector(
        context.kernel, {0, 1, stretch.start, stretch.length}, {},
        [&](const Lanes &vector, ValueRange) { return visit(vector), Values(); });
  }

  /// Computes a side's factors. The places that fill up the last tile get values that nothing uses.
  void pack(const Side &side, const Stretch &rows, const Stretch &depth, const Packed &packed) {
    const Values factors = side.product.distinctFactors();
    const Digit &axis = side.axis;
    auto store = [&](Evaluator &point, const Formula &row, const Formula &column) {
      point.compute(factors);
      for (auto [number, factor] : llvm::enumerate(factors))
        context.memory.store(point.valueOf(factor), spanIn(packed, number, row, column, lanes));
    };
    // The next panel is the same stretch of other rows, which no hardware prefetcher foresees.
    const auto lookahead =
        &side == &vectors ? kernels.lookahead(FusionOp::kRow, axis.weight * lanes) : std::nullopt;
    if (!side.liesAlongColumns)
      return repeat(depth.length, [&](const Formula &column) {
        forEachVector(axis.extent, rows, [&](const Lanes &vector) {
          Evaluator point(context, origin + vector.place * axis.weight, vector);
          point.column = named(index, depth.start + column, columns);
          point.lookahead = lookahead;
          store(point, vector.place - rows.start, column);
        });
      });
    repeat(Formula::ceilDiv(rows.length, side.tile) * side.tile, [&](const Formula &number) {
      const Formula place =
          named(index, Formula::min(rows.start + number, axis.extent - 1), axis.extent);
      Evaluator row(context, origin + place * axis.weight, {});
      row.computeForRow(factors);
      row.lookahead = lookahead;
      forEachVector(columns, depth, [&](const Lanes &vector) {
        Evaluator point = row;
        point.lanes = vector;
        point.column = vector.place;
        store(point, number, vector.place - depth.start);
      });
    });
  }

  /// Transposes squares whose sides are one register.
  void turn(const Packed &from, const Packed &to, const Stretch &depth) {
    const int side = lanes / 2;
    for (size_t factor = 0; factor < from.memory.size(); ++factor) {
      repeat(Formula::ceilDiv(depth.length, side), [&](const Formula &square) {
        repeat(2, [&](const Formula &half) {
          Values lines;
          for (int i = 0; i < side; ++i)
            lines.push_back(
                context.memory.load(spanIn(from, factor, half * side + i, square * side, side)));
          for (auto [i, line] : llvm::enumerate(transpose(b, lines)))
            context.memory.store(line,
                                 spanIn(to, factor, half * side, square * side + int64_t(i), side));
        });
      });
    }
  }

  void addTile(size_t fold, const Packed &strips, const Packed &panel, const Formula &firstRow,
               const Formula &place, const Formula &depth) {
    constexpr int kUnroll = 4;
    const size_t vector = vectors.product.placeOf(fold), scalar = scalars.product.placeOf(fold);
    auto addColumns = [&](const Formula &first, int count, Values tile) {
      for (int column = 0; column < count; ++column) {
        const Scalar x(b, context.memory.load(spanIn(panel, vector, 0, first + column, lanes)));
        for (auto [row, sum] : llvm::enumerate(tile)) {
          const Span y = spanIn(strips, scalar, firstRow + int64_t(row), first + column, 1);
          sum = quickMultiplyAdd(x, spread(b, context.memory.load(y), lanes), {b, sum});
        }
      }
      return tile;
    };
    // Starting from zero in each stretch keeps a long sum accurate.
    Values tile = index.loop(depth / kUnroll, Values(scalars.tile, zeros()),
                             [&](const Formula &trip, ValueRange soFar) {
                               return addColumns(trip * kUnroll, kUnroll, soFar);
                             });
    if (columns.knownDivisor() % kUnroll != 0)
      tile = index.loop(depth % kUnroll, tile, [&](const Formula &trip, ValueRange soFar) {
        return addColumns(depth / kUnroll * kUnroll + trip, 1, soFar);
      });
    for (auto [row, sum] : llvm::enumerate(tile)) {
      const Span span = sumsAt(fold, firstRow + int64_t(row), place);
      context.memory.store(Scalar(b, context.memory.load(span)) + Scalar(b, sum), span);
    }
  }

  void finish() {
    repeat(down.length, [&](const Formula &row) {
      const Formula line =
          origin + named(index, down.start + row, scalars.axis.extent) * scalars.axis.weight;
      forEachVector(vectors.axis.extent, across, [&](const Lanes &vector) {
        Evaluator point(context, line + vector.place * vectors.axis.weight, vector);
        for (auto [number, fold] : llvm::enumerate(context.analysis.folds))
          point.known[fold->getResult(0)] =
              context.memory.load(sumsAt(number, row, vector.place - across.start));
        point.run(context.analysis.sinks);
      });
    });
  }

  Context &context;
  Emitter &b;
  FormulaEmitter &index;
  const Kernels &kernels;
  const ProductTiles &tiles;
  const Side &vectors, &scalars;
  const int lanes;
  const Formula columns;

  /// The task's places along the scalars' axis and the vectors', and the row that those count from.
  Stretch down, across;
  Formula origin;
  /// For each fold, a row of `vectors.task` sums for each of the scalars' places.
  Values sums;
};

} // namespace

void emitProducts(Kernels &kernels, const ProductTiles &tiles) {
  kernels.emit(tiles.outer.extent() * tiles.vectors.tasks() * tiles.scalars.tasks(),
               [&](Context &context) { ProductEmitter(context, kernels, tiles).emit(); });
}

} // namespace solder::cpu
