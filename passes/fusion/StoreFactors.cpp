// Tiles are loaded as they lie in memory, in aligned lines. A large product uses each element of a
// factor many times, so it costs little to compute any other factor first, and store it so.

#include "dialects/kernel/KernelOps.h"
#include "passes/Passes.h"
#include "passes/emit/Scalar.h"
#include "passes/fusion/Inline.h"
#include "passes/gpu/tile/TiledProduct.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/IRMapping.h>

using namespace mlir;
using namespace solder::expr;

namespace solder {
#define GEN_PASS_DEF_STOREFACTORS
#include "passes/Passes.h.inc"
namespace {

using gpu::Factor;
using gpu::TileAxis;
using gpu::TiledProduct;

/// The elements that a line's start must be a multiple of.
int64_t alignmentOf(Type format) { return kernel::kMaxAccessBytes / bytesOf(format); }

bool isSummed(Operation *op) {
  return op->getNumResults() == 1 && termsOf(op->getResult(0)) &&
         llvm::any_of(op->getUsers(), llvm::IsaPred<FoldOp>);
}

/// Stores an f32 temporary in a narrow type, if all its readers begin by rounding it to that.
void narrow(BufferOp buffer) {
  WriteOp write = fusion::writerOf(buffer);
  if (!write || !storedIn(buffer).isF32())
    return;
  SmallVector<Type> formats;
  for (Operation *read : buffer->getUsers())
    for (Operation *user : read->getUsers())
      formats.push_back(isa<arith::TruncFOp>(user) ? user->getResult(0).getType() : nullptr);
  if (formats.empty() || !formats.front() || !llvm::all_equal(formats))
    return;
  const Type format = formats.front();
  Emitter b(write.getLoc(), write);
  write.getValueMutable().set(Scalar(b, write.getValue()).to(format));
  buffer.getResult().setType(b.getType<BufferType>(format));
  for (Operation *read : buffer->getUsers()) {
    if (read != write)
      read->getResult(0).setType(format);
    for (Operation *rounding : llvm::to_vector(read->getUsers())) {
      rounding->replaceAllUsesWith(read);
      rounding->erase();
    }
  }
}

/// Moves one factor's ops to a fusion of their own.
class Storer {
public:
  Storer(const FusionAnalysis &analysis, const TiledProduct &product, const Factor &factor)
      : fusion(analysis.fusion), factor(factor), format(product.format.element),
        isUnsigned(
            product.format.isUnsigned
                [llvm::is_contained(llvm::make_pointer_range(product.lefts), &factor) ? 0 : 1]),
        ops(Products::Side{.factors = {factor.value}}.coneIn(analysis)) {
    auto add = [&](const TileAxis &axis) {
      for (const Digit &digit : axis.digits)
        digits.push_back(
            {digit, axis.variable, pitch * std::exchange(count, count * digit.extent)});
    };
    // A chain's values are dense along their places.
    const bool isTransposed = &factor == &product.values;
    add(isTransposed ? factor.places : factor.depth);
    line = std::exchange(count, 1);
    pitch = Formula::ceilDiv(line, alignmentOf(format)) * alignmentOf(format);
    add(isTransposed ? factor.depth : factor.places);
    for (const Digit &digit : product.outer.digits)
      if (const TileAxis axis{{{digit}}}; gpu::variesAlong(factor.value, axis, analysis))
        add(axis);
  }

  void store() {
    BufferOp stored = createTemporary(fusion->getParentOfType<ModuleOp>(), format, count * pitch);
    emitFusion(stored);

    Formulas variables = {fusion.row(), fusion.column()};
    SmallVector<Value> positions;
    if (factor.depth.variable == TileAxis::kStep) {
      variables.push_back(Formula::variable(TileAxis::kStep, factor.depth.extent()));
      positions.push_back((*fusion.getOps<DotOp>().begin()).getStep());
    }
    Formula address;
    for (const auto &[digit, variable, stride] : digits)
      address = address + variables[variable] / digit.weight % digit.extent * stride;
    Value value = factor.value;
    Emitter b(value.getLoc(), fusion.getContext());
    b.setInsertionPointAfterValue(positions.empty() ? value : positions.front());
    const Scalar read(b, ReadOp::create(b, format, stored, address, positions, Formulas(), Value()),
                      isUnsigned);
    // Its other users may come before that read, or be part of another factor.
    value.replaceUsesWithIf(read.to(value.getType()), [&](OpOperand &use) {
      Operation *user = use.getOwner();
      return positions.empty() ? isa<FoldOp>(user) || isSummed(user) : isa<DotOp>(user);
    });
  }

private:
  struct Place {
    Digit digit;
    int variable;
    Formula stride;
  };

  void emitFusion(BufferOp stored) {
    Emitter b(factor.value.getLoc(), fusion);
    auto own = FusionOp::create(b, count * line, 1,
                                ArrayRef<StringRef>("a large product loads it in tiles"));
    b.setInsertionPointToStart(&own.getRegion().emplaceBlock());
    // Through a variable for each digit, whose ranges let the old quotients cancel first.
    constexpr int kFirstDigit = 1 << 12;
    Formulas variables(TileAxis::kStep + 1), coordinates;
    Formula rest = own.row(), address;
    for (const auto &[digit, variable, stride] : digits) {
      const int id = kFirstDigit + int(coordinates.size());
      variables[variable] =
          variables[variable] + Formula::variable(id, digit.extent) * digit.weight;
      coordinates.push_back(rest % digit.extent);
      address = address + coordinates.back() * stride;
      rest = rest / digit.extent;
    }
    auto place = [&](const Formula &formula) {
      return formula.substitute([&](const Atom &atom) {
        const bool isDigit = atom.kind == Atom::Kind::variable && atom.id >= kFirstDigit;
        return isDigit ? std::optional(coordinates[atom.id - kFirstDigit]) : std::nullopt;
      });
    };
    IRMapping copies;
    for (Operation *op : ops) {
      // The step stays a position, which is now computed.
      if (isa<StepOp>(op)) {
        copies.map(
            op->getResult(0),
            EvalOp::create(b, b.getI64Type(), place(variables[TileAxis::kStep]), ValueRange()));
        continue;
      }
      Operation *copy = b.clone(*op, copies);
      // As the only position it can be part of the formulas, where it shows their strides.
      auto read = dyn_cast<ReadOp>(op);
      const bool isAtStep = read && read.getPositions().size() == 1 &&
                            read.getPositions().front().getDefiningOp<StepOp>();
      if (isAtStep)
        cast<ReadOp>(copy).getPositionsMutable().clear();
      const auto values = ArrayRef(variables).drop_back(isAtStep ? 0 : 1);
      rewriteFormulas(copy, [&](const Formula &x) { return place(substitute(x, values)); });
    }
    WriteOp::create(b, Scalar(b, copies.lookup(factor.value)).to(format), stored, address);
    eraseDeadOps(own);
  }

  FusionOp fusion;
  const Factor &factor;
  const Type format;
  const bool isUnsigned;
  const SmallVector<Operation *> ops;
  /// In the order of the memory.
  SmallVector<Place> digits;
  /// The elements of a line, how far apart lines are, and how many there are.
  Formula line, pitch = 1, count = 1;
};

struct StoreFactors : impl::StoreFactorsBase<StoreFactors> {
  void runOnOperation() override {
    Sizes sizes(getOperation());
    for (FusionOp fusion : llvm::to_vector(getOperation().getOps<FusionOp>())) {
      const std::optional<TiledProduct> product =
          TiledProduct::findAssigned({fusion, sizes}, sizes);
      if (!product)
        continue;
      for (const FusionAnalysis analysis(fusion, sizes); const Access &access : analysis.accesses)
        narrow(access.buffer);
      exposeAlignment(fusion, sizes);
      // Another launch would cost a small product more than tiles save it.
      constexpr int64_t kFewTerms = 1 << 23;
      if (product->kind != TiledProduct::Kind::plain ||
          !sizes.isSmall(fusion.getRows() * fusion.getColumns(), kFewTerms))
        storeFactors(fusion, sizes);
    }
  }

  /// Of the strides that the lines of factors and results have.
  static void exposeAlignment(FusionOp fusion, Sizes &sizes) {
    constexpr int64_t kLongestRun = 8;
    const size_t count = FusionAnalysis(fusion, sizes).accesses.size();
    for (size_t number = 0; number < count; ++number) {
      const Access access = FusionAnalysis(fusion, sizes).accesses[number];
      sizes.exposeMultiple(fusion, access.address, kernel::kMaxAccessBytes / access.bytes,
                           /*orLess=*/false);
    }
    if (const auto product = TiledProduct::find({fusion, sizes}, sizes))
      sizes.exposeMultiple(fusion, product->columns().digits.front().extent, kLongestRun,
                           /*orLess=*/false);
  }

  static void storeFactors(FusionOp fusion, const Sizes &sizes) {
    const FusionAnalysis analysis(fusion, sizes);
    const TiledProduct product = TiledProduct::find(analysis, sizes).value_or(TiledProduct());
    std::vector<Storer> storers;
    for (const Factor *factor : product.factors())
      if (!factor->array)
        storers.emplace_back(analysis, product, *factor);
    for (Storer &storer : storers)
      storer.store();
    eraseDeadOps(fusion);
  }
};

} // namespace
} // namespace solder
