// A task computes its factors once for a stretch of the columns, packed in scratch memory, and then
// multiplies them tile by tile in registers. What follows the folds runs on its finished sums.

#include "passes/cpu/Kernels.h"
#include "passes/cpu/Transposes.h"

using namespace mlir;
using solder::expr::FusionOp;

namespace solder::cpu {
namespace {

using Side = ProductTiles::Side;

/// Part of an axis.
struct Stretch {
  Formula start, length;
};

/// Scratch memory for each of a side's factors, and how far apart its rows and its columns lie.
struct Packed {
  Values memory;
  int64_t rowStep = 1, columnStep = 1;
};

/// Where a tile lies among a task's sums.
struct Corner {
  size_t fold;
  Formula row, place;
};

class ProductEmitter {
public:
  ProductEmitter(Context &context, const Kernels &kernels, const ProductTiles &tiles)
      : context(context), b(context.b), index(context.index), kernels(kernels), tiles(tiles),
        vectors(tiles.vectors), scalars(tiles.scalars), lanes(tiles.lanes),
        columns(FusionOp(kernels.fusion).getColumns()) {}

  void emit() {
    locateTask();
    const Packed strips = scalars.liesAlongColumns
                              ? allocateRows(scalars, scalars.task)
                              : allocate(scalars, 1, scalars.task + lanes, scalars.task + lanes);
    for (size_t fold = 0; fold < context.analysis.folds.size(); ++fold)
      sums.push_back(context.scratch(tiles.element, scalars.task * vectors.task));

    clearSums();
    forEachStretch({0, columns}, tiles.depth, columns, [&](const Stretch &depth) {
      pack(scalars, down, depth, strips);
      if (tiles.takesDots)
        multiplyByDots(strips, depth);
      else
        multiplyByPanels(strips, depth);
    });
    finish();
  }

private:
  void multiplyByPanels(const Packed &strips, const Stretch &depth) {
    const Packed panel = allocate(vectors, 1, lanes, lanes);
    const Packed unturned = vectors.liesAlongColumns ? allocateRows(vectors, lanes) : panel;
    forEachStretch(across, lanes, vectors.axis.extent, [&](const Stretch &own) {
      pack(vectors, own, depth, unturned);
      if (vectors.liesAlongColumns)
        turn(unturned, panel, depth);
      forEachCorner(own.start - across.start,
                    [&](const Corner &corner) { addTile(corner, strips, panel, depth.length); });
    });
  }

  /// A tile's rows lie far apart, so that each goes on in the next tile as one stream of memory.
  void multiplyByDots(const Packed &strips, const Stretch &depth) {
    const Formula apart = Formula::ceilDiv(across.length, vectors.tile);
    repeat(apart, [&](const Formula &place) {
      forEachCorner(place, [&](const Corner &corner) { addDots(corner, apart, strips, depth); });
    });
  }

  void forEachCorner(const Formula &place, function_ref<void(const Corner &)> visit) {
    repeat(Formula::ceilDiv(down.length, scalars.tile), [&](const Formula &strip) {
      for (size_t fold = 0; fold < sums.size(); ++fold)
        visit({fold, strip * scalars.tile, place});
    });
  }

  void repeat(const Formula &trips, function_ref<void(const Formula &)> body) {
    index.loop(trips, {}, [&](const Formula &trip, ValueRange) { return body(trip), Values(); });
  }

  /// The stretch of at most `size` places from `start` on, in an axis of `extent` places.
  Stretch stretchAt(const Formula &start, int64_t size, const Formula &extent) {
    if (extent.knownDivisor() % size == 0)
      return {start, size};
    return {start, named(index, Formula::min(size, extent - start), size + 1)};
  }

  void forEachStretch(const Stretch &whole, int64_t size, const Formula &extent,
                      function_ref<void(const Stretch &)> visit) {
    repeat(Formula::ceilDiv(whole.length, size), [&](const Formula &number) {
      visit(stretchAt(whole.start + number * size, size, extent));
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
          context.scratch(tiles.element, std::max(rows * rowStep, tiles.depth * columnStep)));
    return packed;
  }

  /// A cache line more keeps the rows from meeting in one set of the cache.
  Packed allocateRows(const Side &side, int64_t rows) {
    return allocate(side, tiles.depth + kCacheLineBytes / expr::bytesOf(tiles.element), 1, rows);
  }

  Span spanIn(const Packed &packed, size_t factor, const Formula &row, const Formula &column,
              int count) const {
    return context.spanAt(packed.memory[factor], tiles.element,
                          row * packed.rowStep + column * packed.columnStep, count);
  }
  Span sumsAt(size_t fold, const Formula &row, const Formula &place) const {
    return context.spanAt(sums[fold], tiles.element, row * vectors.task + place, lanes);
  }

  Value zeros(int count) { return spread(b, Scalar::zero(b, tiles.element), count); }

  void clearSums() {
    repeat(scalars.task * vectors.task / lanes, [&](const Formula &number) {
      for (size_t fold = 0; fold < sums.size(); ++fold)
        context.memory.store(zeros(lanes), sumsAt(fold, 0, number * lanes));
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
      Evaluator row(context, rowAt(axis, rows.start + number), {});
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

  /// The row of the fusion at a place on one side's axis, or at the last place past its end.
  Formula rowAt(const Digit &axis, const Formula &place) {
    return origin + named(index, Formula::min(place, axis.extent - 1), axis.extent) * axis.weight;
  }

  void addToSums(const Scalar &sum, const Corner &corner, size_t row, const Formula &place) {
    Span span = sumsAt(corner.fold, corner.row + int64_t(row), corner.place + place);
    span.lanes = lanesOf(sum);
    context.memory.store(Scalar(b, context.memory.load(span)) + sum, span);
  }

  void addDots(const Corner &corner, const Formula &apart, const Packed &strips,
               const Stretch &depth) {
    const int width = lanes / 2;
    const Value factor = vectors.product.factors[corner.fold];
    std::vector<Evaluator> rows;
    for (int i = 0; i < vectors.tile; ++i) {
      Evaluator &row = rows.emplace_back(
          context, rowAt(vectors.axis, across.start + corner.place + apart * i), Lanes());
      row.computeForRow(factor);
      row.lookahead = kernels.lookahead(FusionOp::kRow, vectors.axis.weight);
    }
    auto addVector = [&](const Lanes &vector, ValueRange soFar) {
      Values dots(soFar);
      for (auto [place, row] : llvm::enumerate(rows)) {
        Evaluator point = row;
        point.lanes = vector;
        point.column = vector.place;
        point.compute(factor);
        for (int i = 0; i < scalars.tile; ++i) {
          const Span other = spanIn(strips, scalars.product.placeOf(corner.fold), corner.row + i,
                                    vector.place - depth.start, width);
          Value &dot = dots[place * scalars.tile + i];
          const Scalar next =
              quickMultiplyAdd(point.valueOf(factor), {b, context.memory.load(other)}, {b, dot});
          dot = vector.mask.bits ? select({b, vector.mask.bits}, next, {b, dot}) : next;
        }
      }
      return dots;
    };
    const Values dots = Walk{{{1, columns}}, width}.forEachVector(
        context.kernel, {0, 1, depth.start, depth.length},
        Values(size_t(vectors.tile) * scalars.tile, zeros(width)), addVector);
    for (auto [number, dot] : llvm::enumerate(dots))
      addToSums({b, sumOfLanes(b, dot)}, corner, number % scalars.tile,
                apart * int64_t(number / scalars.tile));
  }

  void addTile(const Corner &corner, const Packed &strips, const Packed &panel,
               const Formula &depth) {
    constexpr int kUnroll = 4;
    const size_t vector = vectors.product.placeOf(corner.fold),
                 scalar = scalars.product.placeOf(corner.fold);
    auto addColumns = [&](const Formula &first, int count, Values tile) {
      for (int column = 0; column < count; ++column) {
        const Scalar x(b, context.memory.load(spanIn(panel, vector, 0, first + column, lanes)));
        for (auto [row, sum] : llvm::enumerate(tile)) {
          const Span y = spanIn(strips, scalar, corner.row + int64_t(row), first + column, 1);
          sum = quickMultiplyAdd(x, spread(b, context.memory.load(y), lanes), {b, sum});
        }
      }
      return tile;
    };
    // Starting from zero in each stretch keeps a long sum accurate.
    Values tile = index.loop(depth / kUnroll, Values(scalars.tile, zeros(lanes)),
                             [&](const Formula &trip, ValueRange soFar) {
                               return addColumns(trip * kUnroll, kUnroll, soFar);
                             });
    if (columns.knownDivisor() % kUnroll != 0)
      tile = index.loop(depth % kUnroll, tile, [&](const Formula &trip, ValueRange soFar) {
        return addColumns(depth / kUnroll * kUnroll + trip, 1, soFar);
      });
    for (auto [row, sum] : llvm::enumerate(tile))
      addToSums({b, sum}, corner, row, 0);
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
