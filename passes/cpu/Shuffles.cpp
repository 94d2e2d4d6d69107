#include "passes/cpu/Shuffles.h"

#include "passes/host/HostCode.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

#include <map>

using namespace mlir;

namespace solder::cpu {
namespace {

Value zeroOf(Emitter &b, Type type) { return arith::ConstantOp::create(b, b.getZeroAttr(type)); }

Value pointerAt(Emitter &b, const Span &span, int64_t offset) {
  return host::advance(b, span.pointer, span.element, Scalar::integer(b, b.getI64Type(), offset));
}

/// Lane `i` of result `k` is element `pick(k, i)` of all the vectors in a row.
SmallVector<Value> rearrange(Emitter &b, SmallVector<Value> vectors,
                             function_ref<int(int, int)> pick) {
  const int count = int(vectors.size()), lanes = lanesOf(vectors.front());
  vectors.resize(llvm::PowerOf2Ceil(count), vectors.back());
  Value all = concatenate(b, vectors);
  return llvm::map_to_vector(llvm::seq(count), [&](int k) {
    return shuffle(b, all, all, lanes, [&](int lane) { return pick(k, lane); });
  });
}

} // namespace

std::optional<LaneValues> laneValuesOf(const Formula &formula, int variable, int lanes) {
  const auto inLane = [&](int lane) {
    return formula.substitute([&](const Atom &atom) -> std::optional<Formula> {
      if (atom.kind != Atom::Kind::variable || atom.id != variable)
        return std::nullopt;
      const Formula vectors = Formula::max(Formula::ceilDiv(atom.lhs, lanes), 2);
      return Formula::variable(variable, vectors) * lanes + lane;
    });
  };
  LaneValues values{inLane(0), Pattern(lanes, 0)};
  for (int lane = lanes - 1; lane > 0; --lane)
    if (values.offsets[lane] = (inLane(lane) - values.first).asConstant(); !values.offsets[lane])
      return std::nullopt;
  return values;
}

std::optional<Cover> Cover::of(const Pattern &pattern, const Isa &isa, int elementBytes,
                               bool isWrite, bool isMasked) {
  // Without AVX-512, a masked store is slow on some processors.
  if (!isa.masks(elementBytes) || (isWrite && !isa.hasAvx512))
    return std::nullopt;
  SmallVector<int64_t> offsets;
  for (const std::optional<int64_t> &offset : pattern)
    if (offset)
      offsets.push_back(*offset);
  llvm::sort(offsets);
  // A place has one bit of the mask, and one value.
  if ((isWrite || isMasked) && llvm::adjacent_find(offsets) != offsets.end())
    return std::nullopt;
  Cover cover;
  cover.pattern = pattern;
  for (const int64_t offset : offsets)
    if (cover.starts.empty() || offset >= cover.starts.back() + std::ssize(pattern))
      cover.starts.push_back(offset);
  const size_t most = std::min<size_t>(kMaxShuffledStride, pattern.size() / 2);
  return cover.size() <= most ? std::optional(cover) : std::nullopt;
}

SmallVector<int> Cover::lanesFrom(int64_t start) const {
  const int lanes = int(pattern.size());
  SmallVector<int> found(lanes, lanes);
  for (auto [lane, offset] : llvm::enumerate(pattern))
    if (offset && *offset >= start && *offset < start + lanes)
      found[*offset - start] = int(lane);
  return found;
}

Value Cover::maskFrom(Emitter &b, int64_t start, Value mask) const {
  const SmallVector<int> lanes = lanesFrom(start);
  Type flags = typeOf(b.getI1Type(), int(lanes.size()));
  return shuffle(b, mask ? mask : Scalar::integer(b, flags, 1), zeroOf(b, flags), int(lanes.size()),
                 [&](int place) { return lanes[place]; });
}

Value Cover::load(Emitter &b, const Span &span, Value mask) const {
  Type type = typeOf(span.element, span.lanes);
  Value result = zeroOf(b, type);
  for (const int64_t start : starts) {
    Value loaded =
        LLVM::MaskedLoadOp::create(b, type, pointerAt(b, span, start), maskFrom(b, start, mask),
                                   zeroOf(b, type), expr::bytesOf(span.element));
    result = shuffle(b, result, loaded, span.lanes, [&](int lane) {
      const int64_t place = pattern[lane].value_or(start - 1) - start;
      return place >= 0 && place < span.lanes ? span.lanes + int(place) : lane;
    });
  }
  return result;
}

void Cover::store(Emitter &b, Value value, const Span &span, Value mask) const {
  for (const int64_t start : starts) {
    const SmallVector<int> lanes = lanesFrom(start);
    Value spread = shuffle(b, value, LLVM::PoisonOp::create(b, value.getType()), span.lanes,
                           [&](int place) { return lanes[place]; });
    LLVM::MaskedStoreOp::create(b, spread, pointerAt(b, span, start), maskFrom(b, start, mask),
                                expr::bytesOf(span.element));
  }
}

SmallVector<const Access *> turnsOf(const FusionAnalysis &analysis, Operation *access,
                                    int64_t stride) {
  constexpr int64_t kMostTurns = 32;
  const bool isWrite = isa<expr::WriteOp>(access);
  // Reads with a short stride are as fast alone.
  if (stride <= (isWrite ? 1 : kMaxShuffledStride) || stride > kMostTurns)
    return {};
  const auto isPlain = [](Operation *op) {
    auto read = dyn_cast<expr::ReadOp>(op);
    return !read || (read.getGuards().empty() && read.getPositions().empty());
  };
  const Access &own = *std::ranges::find(analysis.accesses, access, &Access::op);
  std::map<int64_t, const Access *> near;
  for (const Access &other : analysis.accesses)
    if (other.buffer == own.buffer && other.isWrite == isWrite && isPlain(other.op))
      if (const auto gap = (other.address - own.address).asConstant(); gap && *gap > -stride)
        near.emplace(*gap, &other);
  if (!isPlain(access))
    return {};
  SmallVector<const Access *> turns(stride);
  for (auto [gap, other] : near)
    if (const int64_t place = gap - near.begin()->first; place < stride)
      turns[place] = other;
  const int64_t gaps = llvm::count(turns, nullptr);
  if (gaps > (isWrite ? 0 : stride * 3 / 4) || !llvm::is_contained(turns, &own))
    return {};
  return turns;
}

SmallVector<Value> interleave(Emitter &b, SmallVector<Value> turns) {
  const int count = int(turns.size()), lanes = lanesOf(turns.front());
  if (!llvm::isPowerOf2_32(count))
    return rearrange(b, turns, [&](int k, int lane) {
      return (k * lanes + lane) % count * lanes + (k * lanes + lane) / count;
    });
  // Each round zips the first half of all the elements with the second.
  for (int round = 1; round < count; round *= 2)
    turns = llvm::map_to_vector(llvm::seq(count), [&](int k) {
      return shuffle(b, turns[k / 2], turns[(k + count) / 2], lanes,
                     [&](int lane) { return lane % 2 * lanes + (k % 2 * lanes + lane) / 2; });
    });
  return turns;
}

SmallVector<Value> deinterleave(Emitter &b, SmallVector<Value> vectors) {
  const int count = int(vectors.size()), lanes = lanesOf(vectors.front());
  if (!llvm::isPowerOf2_32(count))
    return rearrange(b, vectors, [&](int k, int lane) { return lane * count + k; });
  for (int round = 1; round < count; round *= 2)
    vectors = llvm::map_to_vector(llvm::seq(count), [&](int k) {
      const int even = 2 * k % count;
      return shuffle(b, vectors[even], vectors[even + 1], lanes,
                     [&](int lane) { return 2 * lane + 2 * k / count; });
    });
  return vectors;
}

} // namespace solder::cpu
