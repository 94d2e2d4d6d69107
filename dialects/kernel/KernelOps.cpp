#include "dialects/kernel/KernelOps.h"

#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace solder::kernel {
namespace {

LogicalResult verifyAccess(Operation *op, Value buffer, Type element, int64_t count) {
  if (element != elementOf(buffer))
    return op->emitOpError("accesses a buffer of ") << elementOf(buffer) << " as " << element;
  int64_t bytes = count * bytesOf(element);
  if (!llvm::isPowerOf2_64(bytes) || bytes > kMaxAccessBytes)
    return op->emitOpError("must move 1, 2, 4, 8 or 16 bytes, not ") << bytes;
  return success();
}

LogicalResult verifyAccess(Operation *op, Value buffer, Type data) {
  return verifyAccess(op, buffer, getElementTypeOrSelf(data), countOf(data));
}

void printCombine(OpAsmPrinter &printer, Operation *, IntegerAttr combine) {
  printer << expr::stringifyCombine(expr::Combine(combine.getInt()));
}

ParseResult parseCombine(OpAsmParser &parser, IntegerAttr &combine) {
  StringRef word;
  std::optional<expr::Combine> known =
      succeeded(parser.parseKeyword(&word)) ? expr::symbolizeCombine(word) : std::nullopt;
  if (!known)
    return parser.emitError(parser.getNameLoc(), "expected a way to combine");
  combine = parser.getBuilder().getI32IntegerAttr(int32_t(*known));
  return success();
}

/// The results must be whole tuples of the combiner's state.
LogicalResult verifyCombiner(Operation *op) {
  Block &body = op->getRegion(0).front();
  auto yield = dyn_cast<YieldOp>(body.back());
  if (!yield || yield.getValues().empty())
    return op->emitOpError("needs a combiner that yields a state");
  auto repeats = [&](TypeRange types) {
    TypeRange state = yield.getValues().getTypes();
    return !types.empty() && types.size() % state.size() == 0 &&
           llvm::all_of(llvm::seq(types.size()),
                        [&](size_t i) { return types[i] == state[i % state.size()]; });
  };
  if (body.getNumArguments() != 2 * yield.getValues().size() || !repeats(body.getArgumentTypes()))
    return op->emitOpError("needs a combiner that takes two states");
  if (!repeats(op->getResultTypes()))
    return op->emitOpError("must give whole states");
  return success();
}

LogicalResult verifyReduce(Operation *op) {
  if (!llvm::equal(op->getOperandTypes(), op->getResultTypes()))
    return op->emitOpError("must give the types that it takes");
  return verifyCombiner(op);
}

LogicalResult verifyPartials(Operation *op, ValueRange partials, ValueRange identity) {
  if (failed(verifyCombiner(op)))
    return failure();
  TypeRange state = op->getRegion(0).front().back().getOperandTypes();
  if (!llvm::equal(identity.getTypes(), state))
    return op->emitOpError("needs one state as its identity");
  if (!llvm::equal(llvm::map_range(partials, elementOf), state) ||
      llvm::any_of(partials, [](Value buffer) { return spaceOf(buffer) != Space::global; }))
    return op->emitOpError("needs one global buffer of partials for each member of the state");
  return success();
}

} // namespace

LogicalResult AllocOp::verify() {
  if (spaceOf(getResult()) != Space::global && !getSize().isConstant())
    return emitOpError("needs a fixed size outside global memory");
  return success();
}

LogicalResult LoadOp::verify() { return verifyAccess(*this, getBuffer(), getType()); }
LogicalResult StoreOp::verify() { return verifyAccess(*this, getBuffer(), getValue().getType()); }
LogicalResult AtomicOp::verify() { return verifyAccess(*this, getBuffer(), getValue().getType()); }

LogicalResult CopyOp::verify() {
  return verifyAccess(*this, getTarget(), elementOf(getSource()), int64_t(getCount()));
}

LogicalResult AsyncCopyOp::verify() {
  if (spaceOf(getSource()) != Space::global || spaceOf(getTarget()) != Space::shared ||
      getCount() * bytesOf(elementOf(getSource())) < 4)
    return emitOpError("must copy at least 4 bytes from global to shared memory");
  return verifyAccess(*this, getTarget(), elementOf(getSource()), int64_t(getCount()));
}

LogicalResult WarpReduceOp::verifyRegions() { return verifyReduce(*this); }
LogicalResult BlockReduceOp::verifyRegions() { return verifyReduce(*this); }
LogicalResult ClusterReduceOp::verifyRegions() { return verifyReduce(*this); }
LogicalResult CrossBlockReduceOp::verifyRegions() {
  return verifyPartials(*this, getPartials(), getIdentity());
}
LogicalResult GridReduceOp::verifyRegions() {
  return verifyPartials(*this, getPartials(), getIdentity());
}

} // namespace solder::kernel

#define GET_OP_CLASSES
#include "dialects/kernel/KernelOps.cpp.inc"
