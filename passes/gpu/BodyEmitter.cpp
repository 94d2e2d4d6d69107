#include "passes/gpu/BodyEmitter.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

using namespace mlir;
using namespace solder::expr;

namespace solder::gpu {

Formulas consecutive(const Formula &first, int count) {
  Formulas formulas;
  for (int i = 0; i < count; ++i)
    formulas.push_back(first + i);
  return formulas;
}

const SmallVector<Value, 8> *BodyEmitter::find(Value value, const Frame &frame) {
  for (const Frame *at = &frame; at; at = at->parent)
    if (auto found = at->values.find(value.getAsOpaquePointer()); found != at->values.end())
      return &found->second;
  return nullptr;
}

Value BodyEmitter::valueAt(Value value, const Frame &frame, size_t row, size_t column) const {
  Dependence varies = traits.of(value);
  size_t first = varies.row ? row : 0;
  return (*find(value, frame))[varies.column ? first * frame.columns.size() + column : first];
}

void BodyEmitter::forEachPoint(Operation *op, const Frame &frame,
                               function_ref<void(size_t, size_t)> visit) const {
  Dependence varies = traits.of(op);
  for (size_t row = 0; row < (varies.row ? frame.rows.size() : 1); ++row)
    for (size_t column = 0; column < (varies.column ? frame.columns.size() : 1); ++column)
      visit(row, column);
}

Formulas BodyEmitter::formulasAt(Operation *op, const Frame &frame, size_t row, size_t column) {
  OperandRange positions = op->getOperands().take_front(0);
  if (auto read = dyn_cast<ReadOp>(op))
    positions = read.getPositions();
  else if (isa<EvalOp>(op))
    positions = op->getOperands();
  else if (isa<UpdateOp>(op))
    positions = op->getOperands().take_back();
  Formulas formulas = formulasOf(op);
  for (Formula &formula : formulas) {
    formula = formula.substitute([&](const Atom &atom) -> std::optional<Formula> {
      if (atom.kind != Atom::Kind::variable)
        return std::nullopt;
      if (atom.id < FusionOp::kFirstPosition)
        return atom.id == FusionOp::kRow ? frame.rows[row] : frame.columns[column];
      Value position = positions[atom.id - FusionOp::kFirstPosition];
      if (position.getDefiningOp<StepOp>())
        return frame.steps[column];
      return kernel.index.bind(valueAt(position, frame, row, column), atom.lhs);
    });
  }
  return formulas;
}

Accesses::Memory BodyEmitter::memoryOf(Value buffer) {
  auto op = buffer.getDefiningOp<BufferOp>();
  int readers = 0;
  bool isHeavy = false, isOverwritten = false;
  for (Access access : traits.accesses) {
    if (access.buffer == op) {
      ++readers;
      isHeavy = access.isHeavy && (traits.of(access.op).row || traits.rows == 1);
    }
    isOverwritten |= access.isWrite && op.getRole() == Role::input &&
                     llvm::is_contained(access.buffer.getAliases().value_or(ArrayRef<int>()),
                                        int(op.getIndex()));
  }
  return {kernel.buffer(buffer), int(op.getAlignment()), !isOverwritten,
          streams && isHeavy && readers == 1};
}

void BodyEmitter::request(ReadOp read, Frame &frame, Accesses &loads) {
  Value mask = frame.mask;
  // A read outside the loop over the row happens even if there is nothing to read.
  if (!traits.of(read.getOperation()).column && !traits.columns.isConstant())
    mask = both(kernel.b, mask,
                kernel.index.holds(read.getBuffer().getDefiningOp<BufferOp>().getSize() - 1));
  Accesses::Memory memory = memoryOf(read.getBuffer());
  SmallVector<Value, 8> &results = frame.values[read.getResult().getAsOpaquePointer()];
  results.reserve(frame.rows.size() * frame.columns.size());
  DenseMap<std::pair<Value, Value>, Value> masks;
  forEachPoint(read, frame, [&](size_t row, size_t column) {
    if (auto shared = frame.redirect ? frame.redirect(read, row, column) : std::nullopt)
      return loads.load({shared->first}, shared->second, frame.mask, results.emplace_back());
    Formulas formulas = formulasAt(read, frame, row, column);
    Value own = mask;
    for (const Formula &guard : ArrayRef(formulas).drop_back()) {
      if ((guard * -1 - 1).isNonNegative())
        return results.push_back(
            arith::ConstantOp::create(kernel.b, kernel.b.getZeroAttr(read.getType())));
      Value holds = kernel.index.holds(guard), &joint = masks[{own, holds}];
      own = joint = joint ? joint : both(kernel.b, own, holds);
    }
    loads.load(memory, formulas.back(), own, results.emplace_back(),
               read.getNeeded() ? valueAt(read.getNeeded(), frame, row, column) : Value());
  });
}

Value BodyEmitter::compute(Operation *op, const Frame &frame, size_t row, size_t column) {
  Emitter &b = kernel.b;
  if (auto scalar = dyn_cast<ScalarOp>(op))
    return kernel.scalar(scalar);
  if (auto eval = dyn_cast<EvalOp>(op)) {
    Formula formula = formulasAt(op, frame, row, column).front();
    if (!eval.getType().isInteger(1))
      return kernel.index.emit(formula).to(eval.getType());
    Value holds = kernel.index.holds(formula);
    return holds ? holds : Scalar::integer(b, b.getI1Type(), 1);
  }
  Operation *copy = b.insert(op->cloneWithoutRegions());
  for (OpOperand &operand : copy->getOpOperands())
    operand.set(valueAt(operand.get(), frame, row, column));
  return copy->getResult(0);
}

void BodyEmitter::evaluate(ArrayRef<Operation *> ops, Frame &frame) {
  // Reads are gathered in waves, since neighbouring ones may share a vector.
  for (auto pending = llvm::to_vector(ops); !pending.empty();) {
    Accesses loads(kernel.b, kernel.index);
    DenseSet<Operation *> unready;
    llvm::erase_if(pending, [&](Operation *op) {
      if (find(op->getResult(0), frame))
        return true;
      if (llvm::any_of(op->getOperands(),
                       [&](Value x) { return unready.contains(x.getDefiningOp()); })) {
        unready.insert(op);
        return false;
      }
      if (auto read = dyn_cast<ReadOp>(op)) {
        request(read, frame, loads);
        unready.insert(op);
        return true;
      }
      SmallVector<Value, 8> results;
      // Neighbours that share an index must share its position, for their accesses to merge.
      std::pair<SmallVector<Value, 6>, Formulas> before;
      forEachPoint(op, frame, [&](size_t i, size_t j) {
        std::pair own(llvm::map_to_vector<6>(op->getOperands(),
                                             [&](Value x) { return valueAt(x, frame, i, j); }),
                      formulasAt(op, frame, i, j));
        results.push_back(!results.empty() && own == before ? results.back()
                                                            : compute(op, frame, i, j));
        before = std::move(own);
      });
      frame.values[op->getResult(0).getAsOpaquePointer()] = std::move(results);
      return true;
    });
    loads.emitLoads();
  }
}

void BodyEmitter::preload(ArrayRef<Operation *> ops, Frame &frame,
                          function_ref<bool(const Access &)> wanted) {
  SmallVector<Operation *> reads;
  for (const Access &access : traits.accesses)
    if (!access.isWrite && llvm::is_contained(ops, access.op) && wanted(access))
      reads.push_back(access.op);
  auto cone = traits.coneOf(reads);
  for (Operation *read : reads)
    if (!llvm::is_contained(cone, read))
      cone.push_back(read);
  evaluate(cone, frame);
}

void BodyEmitter::prefetch(const Frame &frame, int64_t rows, int64_t columns) {
  const Formula row = frame.rows.front() + rows, column = frame.columns.front() + columns;
  for (Access access : traits.accesses) {
    auto read = dyn_cast<ReadOp>(access.op);
    if (!read || !access.isHeavy || !(traits.of(access.op).row || rows == 0) ||
        !traits.of(access.op).column || !read.getGuards().empty() || !read.getPositions().empty())
      continue;
    Value address = kernel.index.emit(substitute(access.address, {row, column}));
    Value exists =
        rows != 0 ? kernel.index.less(row, traits.rows) : kernel.index.less(column, traits.columns);
    kernel::PrefetchOp::create(kernel.b, kernel.buffer(access.buffer), address, 0,
                               both(kernel.b, frame.mask, exists));
  }
}

void BodyEmitter::sink(ArrayRef<Operation *> sinks, Frame &frame, Value mask) {
  Emitter &b = kernel.b;
  mask = both(b, frame.mask, mask);
  Accesses stores(b, kernel.index);
  // Of the last fault among these points.
  Scalar fault, head, index;
  DenseMap<std::pair<Value, Value>, Scalar> heads;
  update(sinks, frame, mask);
  for (Operation *op : sinks) {
    auto write = dyn_cast<WriteOp>(op);
    if (auto report = dyn_cast<ReportOp>(op))
      forEachPoint(op, frame, [&](size_t row, size_t column) {
        const auto at = [&](Value x) { return Scalar(b, x ? valueAt(x, frame, row, column) : x); };
        const Scalar holds = at(report.getFault()), bound = at(report.getBound()),
                     site = at(report.getSite());
        Scalar &ownHead = heads[{bound, site}];
        ownHead = ownHead ? ownHead : faultHead(bound, site);
        head = fault ? select(holds, ownHead, head) : ownHead;
        index = fault ? select(holds, at(report.getIndex()), index) : at(report.getIndex());
        fault = fault ? fault | holds : holds;
      });
    if (!write)
      continue;
    forEachPoint(op, frame, [&](size_t row, size_t column) {
      Scalar value(b, valueAt(op->getOperand(0), frame, row, column));
      if (auto shared = frame.redirect ? frame.redirect(op, row, column) : std::nullopt)
        stores.store({shared->first}, shared->second, mask, value);
      else
        stores.store(memoryOf(write.getBuffer()), formulasAt(op, frame, row, column).back(), mask,
                     value);
    });
  }
  stores.emitStores();
  if (!fault)
    return;
  const Value isRaised = both(b, mask, fault);
  stores.store({kernel.errorFlag()}, 0, isRaised, head);
  stores.store({kernel.errorFlag()}, 1, isRaised, index);
  stores.emitAtomics(Combine::set, /*areWide=*/true);
}

} // namespace solder::gpu
