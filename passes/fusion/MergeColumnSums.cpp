// A norm's backward pass sums the same data along rows and along columns. Blocks that walk many
// rows can keep the column sums at hand, which leaves only a few partial rows to add up. Products,
// maxima and minima go the same way.

#include "passes/Passes.h"
#include "passes/analysis/Combiner.h"
#include "passes/analysis/Products.h"
#include "passes/emit/KernelBuilder.h"
#include "passes/gpu/row/ColumnSums.h"

#include <mlir/IR/IRMapping.h>

using namespace mlir;
using namespace solder::expr;

namespace solder {
#define GEN_PASS_DEF_MERGECOLUMNSUMS
#include "passes/Passes.h.inc"
namespace {

using gpu::ColumnSums;

constexpr size_t kMaxSums = 4, kMaxAccesses = 32;

class Merger {
public:
  Merger(FusionOp byRow, FusionOp byColumn, Sizes &sizes)
      : byRow(byRow), byColumn(byColumn), sizes(sizes), rows(byRow, sizes),
        columns(byColumn, sizes),
        cone(columns.coneOf(llvm::to_vector_of<Operation *>(columns.folds))) {}

  bool run() {
    // Merged, the points are visited in another order.
    if (rows.folds.empty() || rows.isOrdered() || columns.isOrdered() || columns.folds.empty() ||
        !llvm::all_of(columns.folds, [&](FoldOp fold) {
          return Combiner::of(fold.getKind()).isPlain() &&
                 !fold.getValue().getType().isInteger(1) &&
                 columns.of(fold.getOperation()).phase == 0;
        }))
      return false;
    // A product has a faster kernel of its own, unless one of its sides is a single row.
    for (const FusionAnalysis *each : {&rows, &columns})
      if (std::optional<Products> products = Products::find(*each);
          products && products->sides[0].axis.extent() != 1 &&
          products->sides[1].axis.extent() != 1)
        return false;
    // Each fusion that joins brings parameters and registers of its own.
    size_t sums = columns.folds.size() + llvm::range_size(byRow.getOps<AccumulateOp>());
    if (sums > kMaxSums || rows.accesses.size() + columns.accesses.size() > kMaxAccesses)
      return false;
    // Anything else that walks the columns would have to read the data again.
    for (Operation *sink : columns.sinks)
      if (columns.of(sink).column)
        return false;
    if (!sharesRows() || !llvm::all_of(cone, [&](Operation *op) { return isAvailable(op); }))
      return false;
    ColumnSums limits(
        sizes.bucket(byRow.getColumns(), ColumnSums::kMinColumns / 2, ColumnSums::kMaxColumns));
    runtime::Target target = targetOf(byRow->getParentOfType<ModuleOp>());
    int bytes = ColumnSums::bytesPerColumnIn(byRow);
    for (FoldOp fold : columns.folds)
      bytes += bytesOf(fold.getValue().getType());
    if (!limits.hasRoomFor(bytes, target))
      return false;
    int64_t walkers = int64_t(target.multiprocessors) * limits.walkersPerMultiprocessor();
    if (sizes.atMost(byRow.getRows(), 2 * walkers))
      return false;
    merge(walkers);
    return true;
  }

private:
  /// A formula of the column fusion's, in the row fusion's terms.
  Formula swapped(const Formula &formula) {
    return substitute(formula, {byRow.column(), byRow.row()});
  }

  bool sharesRows() {
    return llvm::any_of(columns.accesses, [&](const Access &theirs) {
      return theirs.isHeavy && llvm::any_of(rows.accesses, [&](const Access &ours) {
               return ours.buffer == theirs.buffer && ours.address == swapped(theirs.address) &&
                      rows.strideOf(ours, FusionOp::kColumn) == 1;
             });
    });
  }

  /// The row fusion's write of exactly what `read` reads.
  WriteOp sourceOf(ReadOp read) {
    for (WriteOp write : byRow.getOps<WriteOp>())
      if (write.getBuffer() == read.getBuffer() &&
          write.getAddress() == swapped(read.getAddress()) && read.getGuards().empty())
        return write;
    return nullptr;
  }

  bool isAvailable(Operation *op) {
    auto read = dyn_cast<ReadOp>(op);
    return !read || sourceOf(read) ||
           llvm::all_of(read.getBuffer().getUsers(), [&](Operation *user) {
             return isa<ReadOp>(user) || user->getParentOp()->isBeforeInBlock(byRow);
           });
  }

  void merge(int64_t walkers) {
    auto b = ImplicitLocOpBuilder::atBlockEnd(byColumn.getLoc(), byRow.getBody());
    IRMapping mapping;
    for (Operation *op : cone) {
      auto read = dyn_cast<ReadOp>(op);
      if (WriteOp write = read ? sourceOf(read) : nullptr)
        mapping.map(read.getResult(), write.getValue());
      else
        rewriteFormulas(b.clone(*op, mapping), [&](const Formula &x) { return swapped(x); });
    }
    byRow.setWalkers(walkers);
    noteMechanism(byRow, "column sums kept across rows");

    Formula length = byRow.getColumns();
    byColumn.setColumns(walkers);
    for (FoldOp fold : columns.folds) {
      Type type = fold.getValue().getType();
      BufferOp partials =
          createTemporary(byRow->getParentOfType<ModuleOp>(), type, length * walkers);
      AccumulateOp::create(b, mapping.lookup(fold.getValue()), partials,
                           Formula::variable(FusionOp::kRow, walkers) * length + byRow.column(),
                           fold.getKind());
      OpBuilder atFold(fold);
      fold.getValueMutable().assign(ReadOp::create(atFold, fold.getLoc(), type, partials,
                                                   byColumn.column() * length + byColumn.row(),
                                                   ValueRange(), Formulas(), nullptr));
    }
    eraseDeadOps(byColumn);
  }

  FusionOp byRow, byColumn;
  Sizes &sizes;
  FusionAnalysis rows, columns;
  SmallVector<Operation *> cone;
};

struct MergeColumnSums : impl::MergeColumnSumsBase<MergeColumnSums> {
  void runOnOperation() override {
    // Partners lie close together, and looking no further keeps long programs linear.
    constexpr size_t kReach = 8;
    Sizes sizes(getOperation());
    auto fusions = llvm::to_vector(getOperation().getOps<FusionOp>());
    DenseMap<Operation *, FusionOp> finishers;
    SmallVector<FusionOp> emptied;
    for (size_t i = 0; i < fusions.size(); ++i) {
      for (FusionOp byRow :
           ArrayRef(fusions).drop_front(i - std::min(i, kReach)).take_front(2 * kReach)) {
        FusionOp byColumn = fusions[i];
        if (byRow == byColumn || byRow.getRows() != byColumn.getColumns() ||
            byRow.getColumns() != byColumn.getRows() || byColumn.getWalkers())
          continue;
        bool mustMove = byColumn->isBeforeInBlock(byRow);
        if ((mustMove && mustStayBefore(byColumn, byRow)) || !Merger(byRow, byColumn, sizes).run())
          continue;
        if (mustMove)
          byColumn->moveAfter(byRow);
        // One launch can add up all of a row fusion's partial sums.
        FusionOp &earlier = finishers[byRow];
        if (earlier && earlier->isBeforeInBlock(byColumn) && !mustStayBefore(earlier, byColumn)) {
          byColumn.getBody()->getOperations().splice(byColumn.getBody()->begin(),
                                                     earlier.getBody()->getOperations());
          byColumn.setReductions(llvm::to_vector_of<int>(
              llvm::concat<const int>(earlier.getReductions(), byColumn.getReductions())));
          emptied.push_back(earlier);
        }
        earlier = byColumn;
        break;
      }
    }
    for (FusionOp fusion : emptied)
      fusion.erase();
    for (BufferOp buffer : getOperation().getOps<BufferOp>())
      if (buffer.getRole() == Role::temporary && buffer->hasOneUse() &&
          isa<WriteOp>(*buffer->user_begin()))
        buffer->user_begin()->erase();
  }

  /// Whether `last`, or a fusion before it, uses something that `writer` writes, or may update in
  /// place something that it reads.
  static bool mustStayBefore(FusionOp writer, FusionOp last) {
    for (Operation *op = writer; op && !last->isBeforeInBlock(op); op = op->getNextNode())
      if (auto fusion = dyn_cast<FusionOp>(op); fusion && !fusion.getOps<UpdateOp>().empty())
        return true;
    return llvm::any_of(writer.getOps<WriteOp>(), [&](WriteOp write) {
      return llvm::any_of(write.getBuffer().getUsers(), [&](Operation *user) {
        return isa<ReadOp>(user) && !last->isBeforeInBlock(user->getParentOp());
      });
    });
  }
};

} // namespace
} // namespace solder
