#include "compiler/codegen/Sorter.h"

#include "compiler/trace/Limits.h"
#include "passes/emit/Tuples.h"
#include "passes/fusion/Endings.h"
#include "passes/fusion/Storage.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

using namespace mlir;
using namespace solder::expr;

namespace solder::codegen {
namespace {

constexpr int kDigitBits = 8;

/// Where a packed word's key starts. Whole halves come apart for free.
int keyShiftOf(Words keys, Words tags) {
  return keys.bits + tags.bits > 32 && keys.bits <= 32 && tags.bits <= 32 ? 32 : tags.bits;
}

Scalar lowBits(const Scalar &x, int bits) {
  return x &
         Scalar::integer(x.builder(), x.type(), int64_t(llvm::maskTrailingOnes<uint64_t>(bits)));
}

} // namespace

int Sorter::bitsFor(const Formula &largest) {
  if (largest.isConstant())
    return std::max<int>(std::bit_width(uint64_t(largest.constantTerm())), 1);
  for (int bits : {12, 16, 24, 31})
    if (sizes.atMost(largest, (int64_t(1) << bits) - 1))
      return bits;
  return std::bit_width(uint64_t(trace::kMaxElements));
}

Words Sorter::positionsIn(const Formulas &shape) {
  const Formula last = shape.back() - 1;
  // Telling long rows apart would only cost plans.
  const bool isLong = !last.isConstant() && !sizes.atMost(last, SortOp::kLongest - 1);
  const int bits = isLong && sizes.atMost(last, INT32_MAX) ? 31 : bitsFor(last);
  return {tensors.iota(shape, int(shape.size()) - 1, wordOf(bits)), bits};
}

Value Sorter::moveAxis(Value x, int from, int to) {
  if (from == to)
    return x;
  auto move = [](Formulas list, int source, int target) {
    Formula moved = list[source];
    list.erase(list.begin() + source);
    list.insert(list.begin() + target, moved);
    return list;
  };
  const Formulas shape = move(shapeOf(x), from, to);
  return tensors.view(x, shape, move(indexOf(shape), to, from));
}

std::optional<Words> Sorter::pack(Words keys, Words tags, int shift) {
  const int bits = keys.bits + shift;
  if (bits > 64)
    return std::nullopt;
  Value packed = tensors.map(shapeOf(keys.tensor), {keys.tensor, tags.tensor}, [&](Args x) {
    Scalar key = x[0].asUnsigned().to(wordOf(bits));
    Scalar high = apply<arith::ShLIOp>(key, key.like(shift));
    return high | x[1].asUnsigned().to(wordOf(bits));
  });
  return Words{packed, bits};
}

std::array<Value, 2> Sorter::sortShort(Words keys, Words tags) {
  const Formulas shape = shapeOf(keys.tensor);
  if (shape.back() == 1)
    return {keys.tensor, tags.tensor};
  // The fewer bits a word has, the cheaper a network may compare it.
  const int shift = tags.bits;
  const std::optional<Words> packed = pack(keys, tags, shift);
  SmallVector<Value> members = {keys.tensor, tags.tensor};
  if (packed)
    members = {packed->tensor};
  ValueRange sorted =
      SortOp::create(b, ValueRange(members).getTypes(), members, shape.size() - 1, nullptr)
          .getResults();
  if (!packed)
    return {sorted[0], sorted[1]};
  Value key = tensors.map(shape, sorted, [&](Args x) {
    return apply<arith::ShRUIOp>(x[0], x[0].like(shift)).to(wordOf(keys.bits));
  });
  return {key, tensors.map(shape, sorted,
                           [&](Args x) { return lowBits(x[0], shift).to(wordOf(tags.bits)); })};
}

/// In a longer tile each digit has a longer run, and fewer sectors are written in part.
int64_t Sorter::tileFor(Words keys, Words tags) {
  // Up to this many elements in all, smaller tiles keep more of a GPU busy.
  constexpr int64_t kFewElements = 1 << 19, kSmallTile = 1024;
  constexpr int64_t kManyElements = 1 << 21, kLargeTile = 2 * SortOp::kLongest;
  const Formulas shape = shapeOf(keys.tensor);
  const int64_t elements = sizes.hint(Formula::product(shape));
  if (elements <= kFewElements)
    return kSmallTile;
  const auto fills = [&](int64_t tile) { return sizes.hint(shape.back()) >= 4 * tile; };
  // A CPU's tile waits in the second cache, and a longer one makes the table of counts smaller.
  if (isCpu())
    return fills(2 * kLargeTile) ? 2 * kLargeTile : SortOp::kLongest;
  const int64_t bytes =
      kLargeTile * (expr::bytesOf(wordOf(keys.bits)) + expr::bytesOf(wordOf(tags.bits)));
  const bool fitsThrice = 3 * bytes <= targetOf(tensors.module()).sharedBytesPerMultiprocessor;
  return fitsThrice && elements > kManyElements && fills(kLargeTile) ? kLargeTile
                                                                     : SortOp::kLongest;
}

std::array<Value, 3> Sorter::sortTiles(Value keys, Value tags, std::array<int, 2> digit) {
  const Formulas shape = shapeOf(keys), own = indexOf(shape);
  const auto rank = int(shape.size());
  const Formula &tiles = shape[rank - 2];
  auto digitsOf = [&](Value words) {
    return tensors.map(shape, words,
                       [&](Args x) { return digitOf(x[0], digit).to(b.getI64Type()); });
  };

  // Ordered by digit and then by tile, the counts add up to where each tile's run of a digit
  // starts.
  Formulas table(shape.begin(), shape.end() - 1);
  table.back() = tiles * (1 << digit[1]);
  Updates ones{tensors.fill(shape, int64_t(1), DType::i32), digitsOf(keys), rank - 1,
               1 << digit[1]};
  ones.index.assign(own.begin(), own.end() - 1);
  ones.index.back() = ones.position() * tiles + own[rank - 2];
  Scattered bins(tensors, table, b.getI32Type());
  bins.scatter(ones, Combine::add, Collisions::binned);
  Value counts =
      tensors.convert(bins.finish(b.getI32Type()), DType::i32,
                      sizes.atMost(tiles * shape.back(), INT32_MAX) ? DType::i32 : DType::i64);
  Value ends = tensors.scan(counts, rank - 2,
                            [](Args x, Args y) -> SmallVector<Value> { return {x[0] + y[0]}; })[0];
  Formulas byDigit = table;
  byDigit.back() = 1 << digit[1];
  byDigit.push_back(tiles);
  // A CPU's first cache would hold few of a tile's starts if they lay a power of two apart.
  Formulas strides = denseStrides(byDigit);
  if (isCpu())
    std::tie(strides[rank - 2], strides[rank - 1]) = std::pair(1, 1 << digit[1]);
  StoreOp starts = fusion::storeForLater(
      tensors.reshape(tensors.map(table, {ends, counts}, [](Args x) { return x[0] - x[1]; }),
                      byDigit),
      fusion::kScattered, strides);
  Formulas startIndex(own.begin(), own.end() - 2);
  startIndex.insert(startIndex.end(), {ones.position(), own[rank - 2]});

  // It waits for those, so that its kernel can go on to write the elements.
  auto sort = SortOp::create(
      b,
      TypeRange{keys.getType(), tags.getType(), b.getType<expr::TensorType>(shape, b.getI32Type())},
      ValueRange{keys, tags, starts.getBuffer()}, rank - 1, b.getDenseI32ArrayAttr(digit));
  Value start =
      tensors.view(fusion::loadBack(starts), shape, startIndex, digitsOf(sort.getResult(0)));
  Value places = tensors.map(shape, {start, sort.getResult(2)}, [&](Args x) {
    return (x[0] + x[1].to(x[0].type())).asUnsigned().to(b.getI64Type());
  });
  return {sort.getResult(0), sort.getResult(1), places};
}

Value Sorter::place(Value values, Value places, Formulas others, const Formula &length, int axis,
                    Type stored) {
  const Formulas shape = shapeOf(values);
  Updates updates{values, places, int(shape.size()) - 1, length, indexOf(shape)};
  updates.index.resize(others.size());
  updates.index.insert(updates.index.begin() + axis, updates.position());
  others.insert(others.begin() + axis, length);
  Scattered target(tensors, others, stored);
  target.scatter(updates, Combine::set, Collisions::never);
  return target.finish(elementOf(values));
}

SmallVector<Value> Sorter::sort(Words keys, Words tags, const Formula &count, int axis,
                                ArrayRef<Decoder> decoders) {
  Formulas others = shapeOf(keys.tensor);
  const Formula length = others.back();
  others.pop_back();
  const auto last = int(others.size());
  Value key = keys.tensor, tag = tags.tensor, places;
  Formula placed = length;
  if (sizes.atMost(length, SortOp::kLongest)) {
    std::tie(key, tag) = std::tuple_cat(sortShort(keys, tags));
    places = count == length ? Value() : tensors.iota(shapeOf(key), last, b.getI64Type());
  } else {
    const int64_t tile = tileFor(keys, tags);
    const int width =
        llvm::divideCeilSigned(keys.bits, llvm::divideCeilSigned(keys.bits, kDigitBits));
    placed = Formula::ceilDiv(length, tile) * tile;
    for (int bit = 0; bit < keys.bits; bit += width) {
      if (places) {
        key = place(key, places, others, placed, last, elementOf(key));
        tag = place(tag, places, others, placed, last, elementOf(tag));
      }
      // The padding has the highest key, so it stays at the end.
      key = tensors.tiles(key, tile, -1);
      tag = tensors.tiles(tag, tile, -1);
      std::tie(key, tag, places) =
          std::tuple_cat(sortTiles(key, tag, {bit, std::min(width, keys.bits - bit)}));
    }
  }
  if (count != placed)
    places = tensors.map(shapeOf(places), places, [&](Args x) {
      const Scalar isKept = x[0] < tensors.evaluate(count);
      return select(isKept, x[0], x[0].like(-1));
    });
  return llvm::map_to_vector(decoders, [&](const Decoder &decoder) {
    Value result = tensors.map(shapeOf(key), {key, tag}, [&](Args x) {
      return decoder.decode(x[0].asUnsigned(), x[1].asUnsigned());
    });
    return places ? place(result, places, others, count, axis, decoder.stored)
                  : moveAxis(result, last, axis);
  });
}

Value Sorter::leastOf(Value words) {
  // A reduction compares signed integers.
  auto flipped = [&](Value tensor) {
    return tensors.map(shapeOf(tensor), tensor, [&](Args x) {
      return x[0] ^ Scalar::integer(b, x[0].type(), llvm::minIntN(x[0].width()));
    });
  };
  Formulas rows = shapeOf(words);
  rows.pop_back();
  return flipped(ReduceOp::create(b, b.getType<expr::TensorType>(rows, elementOf(words)),
                                  Reduction::min, flipped(words), {int(rows.size())}, 0));
}

/// Each round finds the next word. Subtracting one past the last wraps the earlier ones to the top.
Value Sorter::lowestInRounds(Words packed, int64_t count) {
  const Formulas shape = shapeOf(packed.tensor);
  Formulas one = shape;
  one.back() = 1;
  SmallVector<Value> found = {tensors.reshape(leastOf(packed.tensor), one)};
  while (std::ssize(found) < count) {
    Value floor = tensors.map(one, found.back(), [](Args x) { return x[0] + x[0].like(1); });
    Value above = tensors.map(shape, {packed.tensor, floor}, [](Args x) { return x[0] - x[1]; });
    found.push_back(tensors.map(one, {tensors.reshape(leastOf(above), one), floor},
                                [](Args x) { return x[0] + x[1]; }));
  }
  return tensors.concat(found, int(shape.size()) - 1);
}

Value Sorter::lowestOfFew(Words keys, Words tags, const Formula &count) {
  constexpr int64_t kMostRounds = 8;
  const Type type = wordOf(tags.bits);
  const int shift = keyShiftOf(keys, tags);
  const std::optional<Words> packed = pack(keys, tags, shift);
  if (!packed || count.asConstant().value_or(INT_MAX) > kMostRounds) {
    const Decoder tagAlone{[](const Scalar &, const Scalar &tag) { return tag; }, type};
    return sort(keys, tags, count, int(shapeOf(keys.tensor).size()) - 1, tagAlone)[0];
  }
  Value words = lowestInRounds(*packed, count.constantTerm());
  return tensors.map(shapeOf(words), words, [&](Args x) { return lowBits(x[0], shift).to(type); });
}

/// The lowest k keys all lie in the k chunks whose own lowest keys come first. So a long row is
/// read once, for a row of those that is several times shorter, and then only k of its chunks
/// again.
Value Sorter::lowest(Words keys, const Formula &count) {
  constexpr int64_t kCandidates = 1024, kShortestChunk = SortOp::kLongest / kCandidates,
                    kLongestChunk = 64, kChunkOfMany = 16;
  const Formulas shape = shapeOf(keys.tensor);
  const auto axis = int(shape.size()) - 1;
  const int64_t k = count.asConstant().value_or(INT_MAX);
  // Candidates too many for a network take several passes, so then there had better be few levels.
  const int64_t chunk = k > kCandidates
                            ? kChunkOfMany
                            : std::clamp(int64_t(std::bit_floor(uint64_t(kCandidates / k))),
                                         kShortestChunk, kLongestChunk);
  if (k == 1 || !count.isConstant() ||
      sizes.atMost(shape[axis], std::max(kCandidates, 2 * k * chunk)))
    return lowestOfFew(keys, positionsIn(shape), count);

  const int64_t highest = int64_t(llvm::maskTrailingOnes<uint64_t>(keys.bits));
  Value chunks = lowest({leastOf(tensors.tiles(keys.tensor, chunk, highest)), keys.bits}, count);
  if (k > kCandidates) { // Their tags must then rise.
    const Words numbers{chunks, bitsFor(Formula::ceilDiv(shape[axis], chunk))};
    const Decoder keyAlone{[](const Scalar &key, const Scalar &) { return key; },
                           elementOf(chunks)};
    chunks = sort(numbers, positionsIn(shapeOf(chunks)), count, axis, keyAlone)[0];
  }
  Formulas few = shape;
  few[axis] = k * chunk;
  Formulas index = indexOf(few);
  const Formula within = index[axis] % chunk;
  index[axis] = index[axis] / chunk;
  const int bits = bitsFor(shape[axis] + chunk);
  Value tags = tensors.map(few, tensors.view(chunks, few, index), [&](Args x) {
    const Scalar first = x[0].asUnsigned().to(wordOf(bits));
    const Scalar start = first * first.like(double(chunk));
    return start + tensors.evaluate(within).to(wordOf(bits));
  });
  auto lastTag = [&] {
    return tensors.evaluate(shape[axis] - 1).to(wordOf(bits), /*toUnsigned=*/true);
  };
  Value inRange = tensors.map(few, tags, [&](Args x) { return minimum(lastTag(), x[0]); });
  Value candidates =
      tensors.map(few, {tensors.take(keys.tensor, axis, inRange), tags}, [&](Args x) {
        const Scalar isPadding = lastTag() < x[1];
        return select(isPadding, Scalar::integer(b, x[0].type(), highest), x[0]);
      });
  return lowestOfFew({candidates, keys.bits}, {tags, bits}, count);
}

} // namespace solder::codegen
