#include "passes/fusion/Outline.h"

#include "passes/analysis/FusionAnalysis.h"
#include "passes/emit/Instances.h"
#include "passes/emit/Scalar.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

using namespace mlir;
using namespace solder::expr;

namespace solder::fusion {
namespace {

/// The variable whose extent may differ.
int axisOf(FusionOp fusion) {
  return fusion.getRows() == 1 && fusion.getColumns() != 1 ? FusionOp::kColumn : FusionOp::kRow;
}

/// The bits of a float constant, if a symbol can hold them.
std::optional<int64_t> bitsOf(Operation &op) {
  auto constant = dyn_cast<arith::ConstantFloatOp>(op);
  if (!constant)
    return std::nullopt;
  const auto bits = int64_t(constant.value().bitcastToAPInt().getZExtValue());
  return bits < 0 ? std::nullopt : std::optional(bits);
}

class Describer {
public:
  explicit Describer(Outline &outline) : outline(outline), key(outline.key) {}

  bool add(Operation &op) {
    key << ';' << op.getName();
    for (Type type : op.getResultTypes())
      key << ' ' << type.getAsOpaquePointer();
    for (Value operand : op.getOperands())
      if (auto buffer = operand.getDefiningOp<BufferOp>())
        add(buffer);
      else
        key << " %" << values.at(operand);
    for (Value result : op.getResults())
      values.try_emplace(result, values.size());

    if (isa<ReadOp, WriteOp>(op))
      return formulasOf(&op).size() == 1 && addAddress(formulasOf(&op).back());
    if (auto scalar = dyn_cast<ScalarOp>(op))
      add(argumentFor(scalar));
    else if (std::optional<int64_t> bits = bitsOf(op))
      outline.numbers.push_back(*bits);
    else
      key << ' ' << op.getAttrDictionary().getAsOpaquePointer();
    outline.folds += size_t(isa<FoldOp>(op));
    return isa<ScalarOp, FoldOp>(op) ||
           isa<arith::ArithDialect, math::MathDialect>(op.getDialect());
  }

  /// Which of its inputs each of its outputs replaces.
  void addAliases() {
    for (BufferOp buffer : buffers)
      for (int input : buffer.getAliases().value_or(ArrayRef<int>())) {
        auto *found = llvm::find(
            outline.arguments,
            kernel::ArgumentAttr::get(buffer.getContext(), kernel::ArgumentKind::input, input));
        key << ";" << llvm::find(buffers, buffer) - buffers.begin() << '='
            << found - outline.arguments.begin();
      }
  }

private:
  bool add(kernel::ArgumentAttr argument) {
    const bool isNew = !llvm::is_contained(outline.arguments, argument);
    if (isNew)
      outline.arguments.push_back(argument);
    key << " #" << llvm::find(outline.arguments, argument) - outline.arguments.begin();
    return isNew;
  }

  void add(BufferOp buffer) {
    if (!add(argumentFor(buffer)))
      return;
    buffers.push_back(buffer);
    key << ' ' << (buffer.getRole() == Role::input) << buffer.getSize().isConstant() << ' '
        << std::min(int(buffer.getAlignment()), kernel::kMaxAccessBytes) << ' '
        << buffer.getType().getAsOpaquePointer();
  }

  bool addAddress(const Formula &address) {
    outline.numbers.push_back(address.constantTerm());
    return address.constantTerm() >= 0 &&
           llvm::all_of(address.terms(), [&](const Formula::Term &term) {
             const Atom &atom = *term.factors.front();
             key << ' ' << term.coefficient << '*' << atom.id;
             return term.factors.size() == 1 && term.coefficient > 0 &&
                    atom.kind == Atom::Kind::variable && atom.id < FusionOp::kFirstPosition;
           });
  }

  Outline &outline;
  llvm::raw_string_ostream key;
  DenseMap<Value, unsigned> values;
  SmallVector<BufferOp> buffers;
};

} // namespace

std::optional<Outline> Outline::of(FusionOp fusion, const Sizes &sizes) {
  const std::optional<int64_t> rows = fusion.getRows().asConstant(),
                               columns = fusion.getColumns().asConstant();
  if (!rows || !columns)
    return std::nullopt;
  const bool isOneRow = axisOf(fusion) == FusionOp::kColumn;
  Outline outline{.fusion = fusion,
                  .key = isOneRow ? "row" : std::to_string(*columns),
                  .numbers = {isOneRow ? *columns : *rows}};
  Describer describer(outline);
  if (!llvm::all_of(*fusion.getBody(), [&](Operation &op) { return describer.add(op); }))
    return std::nullopt;
  describer.addAliases();

  // A row that is gone over twice has a schedule for its length, and a long one needs all the GPU.
  constexpr int64_t kLongRow = 1 << 20;
  const FusionAnalysis analysis(fusion, sizes);
  if (llvm::any_of(*fusion.getBody(), [&](Operation &op) {
        return analysis.of(&op).column && analysis.of(&op).phase > 0;
      })) {
    if (*columns > kLongRow)
      return std::nullopt;
    outline.key += ";" + std::to_string(std::max(llvm::Log2_64_Ceil(*columns), 10U) / 3);
  }
  return outline;
}

void Outline::fill(const Formulas &formulas) const {
  FusionOp op = fusion;
  const int axis = axisOf(op);
  if (axis == FusionOp::kRow)
    op.setRows(formulas.front());
  else
    op.setColumns(formulas.front());
  auto next = formulas.begin() + 1;
  auto moved = [&](const Formula &address) {
    return substitute(address - address.constantTerm(), {op.row(), op.column()}) + *next++;
  };
  for (Operation &each : llvm::make_early_inc_range(*op.getBody())) {
    if (auto read = dyn_cast<ReadOp>(each)) {
      read.setAddress(moved(read.getAddress()));
    } else if (auto write = dyn_cast<WriteOp>(each)) {
      write.setAddress(moved(write.getAddress()));
    } else if (const Formula bits = bitsOf(each) ? *next++ : 0; !bits.isConstant()) {
      Emitter b(each.getLoc(), &each);
      const Type type = each.getResult(0).getType();
      const Scalar word(b, EvalOp::create(b, b.getI64Type(), bits, ValueRange()));
      each.getResult(0).replaceAllUsesWith(
          word.to(b.getIntegerType(type.getIntOrFloatBitWidth())).bitcast(type));
      each.erase();
    }
  }
}

} // namespace solder::fusion
