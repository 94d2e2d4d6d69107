#include "passes/cpu/Vectors.h"

#include "passes/cpu/Shuffles.h"
#include "passes/host/HostCode.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace solder::cpu {

Type typeOf(Type element, int lanes) {
  return lanes == 1 ? element : VectorType::get(lanes, element);
}

int lanesOf(Value value) {
  auto vector = dyn_cast<VectorType>(value.getType());
  return vector ? int(vector.getNumElements()) : 1;
}

namespace {

Value zeroOf(Emitter &b, Type type) { return arith::ConstantOp::create(b, b.getZeroAttr(type)); }
Scalar number(Emitter &b, int64_t value) { return Scalar::integer(b, b.getI64Type(), value); }

} // namespace

Scalar spread(Emitter &b, Value value, int lanes) {
  if (lanesOf(value) == lanes)
    return {b, value};
  auto type = VectorType::get(lanes, value.getType());
  if (auto constant = value.getDefiningOp<arith::ConstantOp>())
    return {b, arith::ConstantOp::create(b, DenseElementsAttr::get(type, constant.getValue()))};
  Value first =
      LLVM::InsertElementOp::create(b, LLVM::PoisonOp::create(b, type), value, Value(number(b, 0)));
  return {b, shuffle(b, first, first, lanes, [](int) { return 0; })};
}

Scalar laneNumbers(Emitter &b, Type element, int lanes) {
  const auto numbers = llvm::map_to_vector(
      llvm::seq(lanes), [&](int lane) -> Attribute { return b.getIntegerAttr(element, lane); });
  return {b, arith::ConstantOp::create(
                 b, DenseElementsAttr::get(VectorType::get(lanes, element), numbers))};
}

Value shuffle(Emitter &b, Value x, Value y, int lanes, function_ref<int(int)> pick) {
  return LLVM::ShuffleVectorOp::create(b, x, y, llvm::map_to_vector(llvm::seq(lanes), pick));
}

Value sliceOf(Emitter &b, Value value, int first, int lanes) {
  const int have = lanesOf(value);
  if (have == lanes && first == 0)
    return value;
  if (lanes == 1)
    return LLVM::ExtractElementOp::create(b, value, Value(number(b, first)));
  if (have == 1)
    return LLVM::InsertElementOp::create(b, zeroOf(b, typeOf(value.getType(), lanes)), value,
                                         Value(number(b, 0)));
  return shuffle(b, value, zeroOf(b, value.getType()), lanes,
                 [&](int lane) { return std::min(first + lane, have); });
}

Value concatenate(Emitter &b, ArrayRef<Value> pieces) {
  if (pieces.size() == 1)
    return pieces.front();
  Value low = concatenate(b, pieces.take_front(pieces.size() / 2));
  Value high = concatenate(b, pieces.drop_front(pieces.size() / 2));
  return shuffle(b, low, high, 2 * lanesOf(low), [](int lane) { return lane; });
}

namespace {

Scalar bitsOf(Emitter &b, Value condition) {
  return {b, LLVM::BitcastOp::create(b, b.getIntegerType(lanesOf(condition)), condition)};
}

/// LLVM splits many operations on vectors of 16-bit floats into scalars, so those move as integers.
Type carrierOf(Type element) {
  return expr::isNarrowFloat(element)
             ? IntegerType::get(element.getContext(), element.getIntOrFloatBitWidth())
             : element;
}

Value elementAt(Emitter &b, const Span &span, Value offset) {
  return host::advance(b, span.pointer, span.element, offset);
}

Value offsetsOf(Emitter &b, const Span &span) {
  if (span.offsets)
    return span.offsets;
  const bool isNear = llvm::isInt<24>(span.stride);
  const Scalar lanes = laneNumbers(b, b.getIntegerType(isNear ? 32 : 64), span.lanes);
  return lanes * Scalar::integer(b, lanes.type(), span.stride);
}

Value reversed(Emitter &b, Value vector) {
  const int lanes = lanesOf(vector);
  return shuffle(b, vector, vector, lanes, [&](int lane) { return lanes - 1 - lane; });
}

/// The same memory as a span of stride -1, walked upwards.
Span upwards(Emitter &b, const Span &span) {
  return {elementAt(b, span, number(b, 1 - span.lanes)), span.element, span.lanes};
}

Mask reversed(Emitter &b, const Mask &mask) {
  return mask.bits ? Mask{reversed(b, mask.bits)} : mask;
}

Scalar addressOf(Emitter &b, const Span &span) {
  return {b, LLVM::PtrToIntOp::create(b, b.getI64Type(), span.pointer)};
}

int streamAlignment(const Span &span) {
  return std::min(span.lanes * expr::bytesOf(span.element), kCacheLineBytes);
}

Span straightened(const Span &span) { return {span.start, span.element, span.lanes, span.stride}; }

bool isContiguous(const Span &span) { return !span.offsets && span.stride == 1; }

/// `condition ? then() : otherwise()`. Both give null, or both a value of type `result`.
Value branch(Emitter &b, Value condition, Type result, function_ref<Value()> then,
             function_ref<Value()> otherwise) {
  auto op = scf::IfOp::create(b, result ? TypeRange(result) : TypeRange(), condition, true);
  const OpBuilder::InsertionGuard guard(b);
  for (Block *block : {op.thenBlock(), op.elseBlock()}) {
    b.setInsertionPointToStart(block);
    if (Value value = block == op.thenBlock() ? then() : otherwise())
      scf::YieldOp::create(b, value);
  }
  return result ? op.getResult(0) : Value();
}

/// Copies the lanes in `mask` between `span` and a vector on the stack, in a loop. This stands in
/// for the masked instructions that a processor lacks, which LLVM would unroll at great length.
void copyLanes(Emitter &b, const Span &span, Value mask, Value slot, bool toSlot) {
  const auto copyLane = [&](Value lane) {
    Value offset = span.offsets ? LLVM::ExtractElementOp::create(b, span.offsets, lane)
                                : Value(Scalar(b, lane) * number(b, span.stride));
    Value far = elementAt(b, span, offset), near = host::advance(b, slot, span.element, lane);
    LLVM::StoreOp::create(b, LLVM::LoadOp::create(b, span.element, toSlot ? far : near),
                          toSlot ? near : far);
    return Value();
  };
  const Scalar bits = bitsOf(b, mask).asUnsigned().to(b.getI64Type());
  const Scalar trips = select(bits == bits.like(0), bits.like(0), bits.like(span.lanes));
  auto loop = scf::ForOp::create(b, number(b, 0), trips, number(b, 1));
  const OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  Value lane = loop.getInductionVar();
  const Scalar bit = apply<arith::ShRUIOp>(bits, lane) & bits.like(1);
  branch(b, bit != bit.like(0), {}, [&] { return copyLane(lane); }, [] { return Value(); });
}

Value allLanes(Emitter &b, Value mask) {
  const Scalar bits = bitsOf(b, mask);
  return bits == bits.like(-1);
}

Value loadVector(const Memory &memory, Value pointer, Type element, int lanes) {
  auto load =
      LLVM::LoadOp::create(memory.b, typeOf(element, lanes), pointer, expr::bytesOf(element));
  load.setInvariant(memory.isReadOnly);
  return load;
}

/// Loads `stride` vectors, the last of them moved back so as to end with the last lane.
Value loadShuffled(const Memory &memory, const Span &span) {
  Emitter &b = memory.b;
  const int stride = int(span.stride), lanes = span.lanes;
  SmallVector<Value> pieces;
  for (int piece = 0; piece < stride; ++piece) {
    const int start = piece * lanes - (piece == stride - 1 ? stride - 1 : 0);
    pieces.push_back(loadVector(memory, elementAt(b, span, number(b, start)), span.element, lanes));
  }
  pieces.resize(llvm::PowerOf2Ceil(stride), pieces.back());
  Value all = concatenate(b, pieces);
  return shuffle(b, all, all, lanes, [&](int lane) {
    return lane * stride + (lane * stride >= (stride - 1) * lanes ? stride - 1 : 0);
  });
}

/// The span from its first lane on, and its cover if it has one.
std::pair<Span, std::optional<Cover>> coverOf(const Memory &memory, const Span &span, bool isWrite,
                                              const Mask &mask) {
  Pattern pattern = span.pattern;
  if (!span.offsets && span.stride > 1)
    for (int lane = 0; lane < span.lanes; ++lane)
      pattern.emplace_back(lane * span.stride);
  if (pattern.size() < 2)
    return {};
  return {span.offsets ? straightened(span) : span,
          Cover::of(pattern, memory.isa, expr::bytesOf(span.element), isWrite, bool(mask.bits))};
}

Value loadTwoRuns(const Memory &memory, const Span &span, const Mask &mask) {
  Emitter &b = memory.b;
  const Scalar offsets(b, span.offsets);
  const Scalar isFirst = offsets - laneNumbers(b, getElementTypeOrSelf(span.offsets), span.lanes) ==
                         spread(b, sliceOf(b, offsets, 0, 1), span.lanes);
  Value first = memory.load(straightened(span), {both(b, mask.bits, isFirst)});
  Value second = memory.load(upwards(b, {span.last, span.element, span.lanes}),
                             {both(b, mask.bits, ~isFirst)});
  return select(isFirst, {b, first}, {b, second});
}

Value loadScattered(const Memory &memory, const Span &span, Value mask) {
  Emitter &b = memory.b;
  Type type = typeOf(span.element, span.lanes);
  if (!mask)
    mask = Scalar::integer(b, typeOf(b.getI1Type(), span.lanes), 1);
  return LLVM::masked_gather::create(b, type, elementAt(b, span, offsetsOf(b, span)), mask,
                                     zeroOf(b, type), expr::bytesOf(span.element));
}

Value loadAll(const Memory &memory, const Span &span) {
  if (span.lanes == 1 || isContiguous(span))
    return loadVector(memory, span.pointer, span.element, span.lanes);
  if (!span.offsets && span.stride > 1 && span.stride <= kMaxShuffledStride &&
      span.stride <= span.lanes)
    return loadShuffled(memory, span);
  return loadScattered(memory, span, {});
}

Value loadSome(const Memory &memory, const Span &span, const Mask &mask) {
  Emitter &b = memory.b;
  Type type = typeOf(span.element, span.lanes);
  const int bytes = expr::bytesOf(span.element);
  const auto all = [&] { return loadAll(memory, span); };

  if (isContiguous(span) && mask.prefix != 0 && !memory.isa.hasAvx512)
    return sliceOf(b, loadVector(memory, span.pointer, span.element, mask.prefix), 0, span.lanes);
  if (isContiguous(span) && memory.isa.masks(bytes))
    return LLVM::MaskedLoadOp::create(b, type, span.pointer, mask.bits, zeroOf(b, type), bytes);
  if (memory.isa.hasAvx512 && bytes >= 4)
    return loadScattered(memory, span, mask.bits);
  return branch(b, allLanes(b, mask.bits), type, all, [&]() -> Value {
    Value slot = host::stackSlot(b, span.element, span.lanes);
    LLVM::StoreOp::create(b, zeroOf(b, type), slot, bytes);
    copyLanes(b, span, mask.bits, slot, /*toSlot=*/true);
    return LLVM::LoadOp::create(b, type, slot, bytes);
  });
}

} // namespace

Value fenced(Emitter &b, Value floats) {
  return LLVM::CallIntrinsicOp::create(b, floats.getType(),
                                       b.getStringAttr("llvm.arithmetic.fence"), ValueRange(floats))
      .getResult(0);
}

Value sumOfLanes(Emitter &b, Value value) {
  for (int half = lanesOf(value) / 2; half > 0; half /= 2) {
    const Scalar low(b, sliceOf(b, value, 0, half));
    value = low + low.with(sliceOf(b, value, half, half));
  }
  return value;
}

Value anyLane(Emitter &b, Value condition) {
  if (lanesOf(condition) == 1)
    return condition;
  const Scalar bits = bitsOf(b, condition);
  return bits != bits.like(0);
}

Value firstLane(Emitter &b, Value condition, Value value) {
  if (lanesOf(value) == 1)
    return value;
  const Scalar bits = bitsOf(b, condition);
  const Value lane = LLVM::CountTrailingZerosOp::create(b, bits.type(), bits, true);
  return LLVM::ExtractElementOp::create(b, value, lane);
}

Value Memory::load(Span span, const Mask &mask) const {
  if (Value isStraight = std::exchange(span.isStraight, {})) {
    Type element = std::exchange(span.element, carrierOf(span.element));
    Value value = branch(
        b, isStraight, typeOf(span.element, span.lanes),
        [&] { return load(straightened(span), mask); },
        [&] { return span.last ? loadTwoRuns(*this, span, mask) : load(span, mask); });
    return Scalar(b, value).bitcast(element);
  }
  if (span.lanes > 1 && !span.offsets && span.stride == -1)
    return reversed(b, load(upwards(b, span), reversed(b, mask)));
  Type element = std::exchange(span.element, carrierOf(span.element));
  if (span.offsets || mask.bits)
    if (const auto [from, cover] = coverOf(*this, span, /*isWrite=*/false, mask); cover)
      return Scalar(b, cover->load(b, from, mask.bits)).bitcast(element);
  return Scalar(b, mask.bits ? loadSome(*this, span, mask) : loadAll(*this, span)).bitcast(element);
}

Value Memory::loadIf(Value condition, const Span &span, const Mask &mask) const {
  if (!condition)
    return load(span, mask);
  Span carried = span;
  carried.element = carrierOf(span.element);
  Type type = typeOf(carried.element, span.lanes);
  Value value = branch(
      b, condition, type, [&] { return load(carried, mask); }, [&] { return zeroOf(b, type); });
  return Scalar(b, value).bitcast(span.element);
}

void Memory::store(Value value, Span span, const Mask &mask) const {
  if (Value isStraight = std::exchange(span.isStraight, {})) {
    const auto to = [&](const Span &where) { return store(value, where, mask), Value(); };
    branch(b, isStraight, {}, [&] { return to(straightened(span)); }, [&] { return to(span); });
    return;
  }
  span.element = carrierOf(span.element);
  value = spread(b, Scalar(b, value).bitcast(span.element), span.lanes);
  if (span.lanes > 1 && !span.offsets && span.stride == -1)
    return store(reversed(b, value), upwards(b, span), reversed(b, mask));

  const int bytes = expr::bytesOf(span.element);
  if (span.lanes == 1 || (isContiguous(span) && !mask.bits)) {
    LLVM::StoreOp::create(b, value, span.pointer, bytes);
  } else if (isContiguous(span) && mask.prefix != 0 && !isa.hasAvx512) {
    LLVM::StoreOp::create(b, sliceOf(b, value, 0, mask.prefix), span.pointer, bytes);
  } else if (isContiguous(span) && isa.masks(bytes)) {
    LLVM::MaskedStoreOp::create(b, value, span.pointer, mask.bits, bytes);
  } else if (const auto [from, cover] = coverOf(*this, span, /*isWrite=*/true, mask); cover) {
    cover->store(b, value, from, mask.bits);
  } else if (!mask.bits || (isa.hasAvx512 && bytes >= 4)) {
    Value bits = mask.bits ? mask.bits : Scalar::integer(b, typeOf(b.getI1Type(), span.lanes), 1);
    LLVM::masked_scatter::create(b, value, elementAt(b, span, offsetsOf(b, span)), bits, bytes);
  } else {
    Value slot = host::stackSlot(b, span.element, span.lanes);
    LLVM::StoreOp::create(b, value, slot, bytes);
    copyLanes(b, span, mask.bits, slot, /*toSlot=*/false);
  }
}

Value Memory::elementsToAlignment(const Span &span) const {
  const Scalar bytes = negate(addressOf(b, span)) & number(b, streamAlignment(span) - 1);
  return bytes.asUnsigned() / number(b, expr::bytesOf(span.element));
}

void Memory::stream(Value value, const Span &span, Value isWanted) const {
  const int alignment = streamAlignment(span);
  value = spread(b, Scalar(b, value).bitcast(carrierOf(span.element)), span.lanes);
  const Scalar address = addressOf(b, span);
  const auto storeAs = [&](int promised, bool isStreamed) {
    LLVM::StoreOp::create(b, value, span.pointer, promised, /*isVolatile=*/isStreamed, isStreamed);
    return Value();
  };
  // Being volatile keeps LLVM from merging the two stores into an ordinary one.
  branch(
      b, both(b, isWanted, (address & address.like(alignment - 1)) == address.like(0)), {},
      [&] { return storeAs(alignment, true); }, [&] { return storeAs(1, false); });
}

void Memory::finishStreams() const {
  LLVM::CallIntrinsicOp::create(b, b.getStringAttr("llvm.x86.sse.sfence"), ValueRange());
}

void Memory::prefetch(Value pointer, int64_t bytes) const {
  constexpr int kRead = 0, kSecondLevel = 2, kData = 1;
  for (int64_t at = 0; at < bytes; at += kCacheLineBytes)
    LLVM::Prefetch::create(b, host::advance(b, pointer, b.getI8Type(), number(b, at)), kRead,
                           kSecondLevel, kData);
}

} // namespace solder::cpu
