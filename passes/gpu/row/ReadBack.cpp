#include "passes/gpu/row/ReadBack.h"

#include "passes/analysis/Upstream.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

using namespace mlir;
using namespace solder::expr;

namespace solder::gpu {
namespace {

Value widestEqualOf(Value written) {
  auto rounded = written.getDefiningOp<arith::TruncFOp>();
  const bool isExact = rounded && narrowTypeOf(rounded.getIn()) == written.getType();
  return isExact ? rounded.getIn() : written;
}

} // namespace

ReadBack::ReadBack(const Traits &traits, int phase)
    : traits(traits), roots(traits.rootsOf(phase)), cone(traits.coneOf(roots)) {
  for (Operation *sink : traits.sinks) {
    auto write = dyn_cast<WriteOp>(sink);
    if (!write || !traits.of(sink).column || traits.phaseOf(sink) >= phase)
      continue;
    // Eight-bit floats are converted by a pass of their own, and booleans are stored as bytes.
    const Type type = write.getValue().getType();
    const Dependence varies = traits.of(write.getValue());
    if (bytesOf(type) == 1 || !varies.row || !varies.column)
      continue;
    sources.push_back({write, widestEqualOf(write.getValue())});
    SmallVector<Operation *> smaller = coneGiven(sources);
    if (bytesReadBy(smaller) + bytesOf(type) < bytesReadBy(cone))
      cone = std::move(smaller);
    else
      sources.pop_back();
  }
}

SmallVector<Operation *> ReadBack::coneGiven(ArrayRef<Source> given) const {
  DenseSet<Operation *> needed;
  auto needOperandsOf = [&](Operation *user) {
    for (Value operand : user->getOperands())
      if (!llvm::is_contained(llvm::map_range(given, std::mem_fn(&Source::value)), operand))
        needed.insert(operand.getDefiningOp());
  };
  llvm::for_each(roots, needOperandsOf);
  for (Operation *op : llvm::reverse(cone))
    if (needed.contains(op))
      needOperandsOf(op);
  return llvm::filter_to_vector(cone, [&](Operation *op) { return needed.contains(op); });
}

int ReadBack::bytesReadBy(ArrayRef<Operation *> ops) const {
  int bytes = 0;
  for (const Access &access : traits.accesses)
    if (access.isHeavy && traits.of(access.op).column && llvm::is_contained(ops, access.op))
      bytes += access.bytes;
  return bytes;
}

void ReadBack::load(KernelBuilder &kernel, BodyEmitter &body, Frame &frame, Value mask) const {
  mask = both(kernel.b, frame.mask, mask);
  for (auto [write, value] : sources) {
    Accesses::Memory memory = body.memoryOf(write.getBuffer());
    memory.isReadonly = false;
    SmallVector<Value, 8> &results = frame.values[value.getAsOpaquePointer()];
    results.reserve(frame.rows.size() * frame.columns.size());
    Accesses loads(kernel.b, kernel.index);
    for (const Formula &row : frame.rows)
      for (const Formula &column : frame.columns)
        loads.load(memory, substitute(write.getAddress(), {row, column}), mask,
                   results.emplace_back());
    loads.emitLoads();
    if (value != write.getValue())
      for (Value &result : results)
        result = arith::ExtFOp::create(kernel.b, value.getType(), result);
  }
}

} // namespace solder::gpu
