#include "dialects/kernel/KernelOps.h"
#include "dialects/kernel/TileOps.h"
#include "passes/Passes.h"
#include "passes/analysis/Sizes.h"
#include "passes/emit/ByteFloat.h"
#include "passes/emit/Retype.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace solder {
#define GEN_PASS_DEF_LOWERBYTEFLOATS
#include "passes/Passes.h.inc"
namespace {

/// Bounds on a value that isn't NaN.
std::pair<double, double> rangeOf(Value x, int depth = 0) {
  constexpr int kDeepest = 6;
  if (APFloat known(0.0); matchPattern(x, m_ConstantFloat(&known)) && !known.isNaN())
    return {known.convertToDouble(), known.convertToDouble()};
  Operation *op = x.getDefiningOp();
  if (depth == kDeepest ||
      !isa_and_nonnull<arith::MaximumFOp, arith::MinimumFOp, arith::ExtFOp>(op))
    return {-kInfinity, kInfinity};
  const auto a = rangeOf(op->getOperands().front(), depth + 1);
  const auto b = rangeOf(op->getOperands().back(), depth + 1);
  if (isa<arith::MaximumFOp>(op))
    return {std::max(a.first, b.first), std::max(a.second, b.second)};
  return {std::min(a.first, b.first), std::min(a.second, b.second)};
}

Type formatOf(Operation *conversion) {
  return (isa<arith::ExtFOp>(conversion) ? conversion->getOperand(0) : conversion->getResult(0))
      .getType();
}

Scalar operandOf(Emitter &b, Operation *conversion) {
  const Scalar x(b, conversion->getOperand(0));
  return isa<arith::ExtFOp>(conversion) ? x.bitcast(b.getI8Type()) : x.to(b.getF32Type());
}

/// `result` is an f32 or a byte.
void replace(Operation *conversion, const Scalar &result) {
  const Type type = conversion->getResult(0).getType();
  conversion->getResult(0).replaceAllUsesWith(result.isFloat() ? result.to(type)
                                                               : result.bitcast(type));
  conversion->erase();
}

Scalar partOf(const Scalar &pair, int which) {
  const unsigned bits = pair.width() / 2;
  return apply<arith::ShRUIOp>(pair, pair.like(which * bits))
      .to(pair.builder().getIntegerType(bits));
}

/// One conversion or two alike, by one instruction in the place of the last.
void convertTogether(ArrayRef<Operation *> ops) {
  Emitter b(ops.back()->getLoc(), ops.back());
  const Type type = formatOf(ops.front());
  const ByteFloat format(type);
  const auto inputs = llvm::map_to_vector(ops, [&](Operation *op) { return operandOf(b, op); });
  SmallVector<Scalar> results;
  if (isa<arith::ExtFOp>(ops.front())) {
    const Scalar low = inputs.front().asUnsigned().to(b.getI16Type());
    const Scalar high = inputs.back().asUnsigned().to(b.getI16Type());
    const Scalar bytes = low | apply<arith::ShLIOp>(high, high.like(8));
    const Scalar pair(b, kernel::DecodePairOp::create(b, type, bytes));
    for (int i = 0; i < std::ssize(ops); ++i)
      results.push_back(partOf(pair, i).bitcast(b.getF16Type()).to(b.getF32Type()));
  } else {
    const Scalar pair(b, kernel::EncodePairOp::create(b, type, inputs.front(), inputs.back()));
    for (auto [i, x] : llvm::enumerate(inputs)) {
      const auto [least, most] = rangeOf(x);
      const Scalar byte = partOf(pair, int(i));
      results.push_back(std::max(-least, most) <= format.limit() ? byte
                                                                 : format.unsaturate(byte, x));
    }
  }
  for (auto [op, result] : llvm::zip(ops, results))
    replace(op, result);
}

bool mayWaitFor(Operation *op, Operation *later) {
  return op->getBlock() == later->getBlock() && op->getName() == later->getName() &&
         formatOf(op) == formatOf(later) && llvm::all_of(op->getUsers(), [&](Operation *user) {
           return later->isBeforeInBlock(op->getBlock()->findAncestorOpInBlock(*user));
         });
}

struct LowerByteFloats : impl::LowerByteFloatsBase<LowerByteFloats> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    bool hasAny = false;
    SmallVector<Operation *> conversions;
    module.walk([&](Operation *op) {
      hasAny |= llvm::any_of(op->getResultTypes(), ByteFloat::is) ||
                (isa<expr::BufferOp>(op) && ByteFloat::is(expr::storedIn(op->getResult(0))));
      if (isa<arith::ExtFOp, arith::TruncFOp>(op) && ByteFloat::is(formatOf(op)))
        conversions.push_back(op);
    });
    if (!hasAny)
      return;
    const runtime::Target target = targetOf(module);
    if (target.kind != runtime::Target::Kind::cpu && target.computeCapability >= 90)
      convertInPairs(conversions);
    else
      llvm::for_each(conversions, expand);
    holdAsIntegers(module, ByteFloat::is,
                   llvm::IsaPred<kernel::EncodePairOp, kernel::DecodePairOp, kernel::GroupMmaOp>);
  }

  static void convertInPairs(ArrayRef<Operation *> rest) {
    while (!rest.empty()) {
      const size_t count = rest.size() > 1 && mayWaitFor(rest[0], rest[1]) ? 2 : 1;
      convertTogether(rest.take_front(count));
      rest = rest.drop_front(count);
    }
  }

  static void expand(Operation *op) {
    Emitter b(op->getLoc(), op);
    const ByteFloat format(formatOf(op));
    const Scalar x = operandOf(b, op);
    replace(op, x.isFloat() ? format.encode(x) : format.decode(x));
  }
};

} // namespace
} // namespace solder
