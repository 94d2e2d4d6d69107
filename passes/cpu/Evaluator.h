#pragma once

#include "passes/cpu/Schedule.h"
#include "passes/cpu/Shuffles.h"

namespace solder::cpu {

/// What all the code of one kernel shares.
struct Context {
  Context(KernelBuilder &kernel, const FusionAnalysis &analysis, const Schedule &schedule,
          const Isa &isa, std::function<mlir::Type()> laneIndexType);

  /// The address of `count` new elements in the task's scratch memory.
  mlir::Value scratch(mlir::Type element, int64_t count);
  /// The lanes' places in the memory at `pointer`, whose element `first` is the first lane's.
  Span spanAt(mlir::Value pointer, mlir::Type element, const Formula &first, int lanes) const;

  KernelBuilder &kernel;
  Emitter &b;
  FormulaEmitter &index;
  const FusionAnalysis &analysis;
  const Schedule &schedule;
  const Memory memory, inputs;
  /// The type of indices that differ between lanes. Asking may add a guard.
  std::function<mlir::Type()> laneIndexType;
  Formula task;
  int64_t scratchBytes = 0;
  bool hasStreamed = false;
};

/// Emits a fusion's body for one row and column, or for a vector of them. A value that is the same
/// in all lanes stays a scalar. A copy serves a nested scope, and starts with all that is known.
class Evaluator {
public:
  /// Reads will soon be made `distance` further along `variable`.
  struct Lookahead {
    int variable = 0;
    Formula distance;
  };

  Evaluator(Context &context, Formula row, Lanes lanes)
      : row(std::move(row)), lanes(std::move(lanes)), context(&context) {}

  /// Emits whatever `roots` need that isn't known yet.
  void compute(mlir::ValueRange roots) { compute(roots, /*columnsToo=*/true); }
  /// The same, but only what is the same for all columns.
  void computeForRow(mlir::ValueRange roots) { compute(roots, /*columnsToo=*/false); }
  /// Emits the library calls that are the same in all lanes and columns. LLVM can't move those out
  /// of a loop.
  void computeUniformCalls();
  void define(mlir::ValueRange names, mlir::ValueRange values) {
    for (auto [name, value] : llvm::zip_equal(names, values))
      known[name] = value;
  }
  /// Runs writes, updates and reports. They come after all their reads, as an update in place
  /// needs.
  void run(llvm::ArrayRef<mlir::Operation *> sinks);

  /// Sets the partial totals of an `expr.accumulate` to its identity.
  void clear(expr::AccumulateOp sum);
  /// How many places further on the largest streamed write among `sinks` is aligned for a vector of
  /// `count` lanes.
  std::optional<Formula> placesToAlignment(llvm::ArrayRef<mlir::Operation *> sinks, int count);

  /// A known value, in every lane.
  Scalar valueOf(mlir::Value value) const {
    return spread(context->b, known.lookup(value), lanes.count);
  }
  /// A formula of the emitter's variables, in every lane.
  Scalar valueOf(const Formula &formula, mlir::Type type);

  Formula row, column;
  Lanes lanes;
  llvm::DenseMap<mlir::Value, mlir::Value> known;
  /// Values to load from scratch memory rather than compute.
  llvm::DenseMap<mlir::Value, std::function<Span()>> stored;
  std::optional<Lookahead> lookahead;
  /// A single point prefetches for so many along the row.
  int prefetchedPoints = 0;
  /// The scratch memory that each binned update adds to.
  llvm::DenseMap<mlir::Operation *, mlir::Value> bins;

private:
  void compute(mlir::ValueRange roots, bool columnsToo);
  mlir::Value emit(mlir::Operation *op);
  mlir::Value emitArithmetic(mlir::Operation *op);
  mlir::Value emitRead(expr::ReadOp read);
  void emitWrite(expr::WriteOp write);
  void emitReport(expr::ReportOp report);
  void emitUpdate(expr::UpdateOp update);
  /// Updates one lane after another, so that they may collide. `inRange` may be null.
  void updateInTurn(expr::UpdateOp update, mlir::Value pointer, const Scalar &offsets,
                    mlir::Value inRange);
  void updateEachLane(expr::UpdateOp update, mlir::Value pointer, const Scalar &offsets,
                      mlir::Value inRange);
  /// Both move the accesses that take turns with this one too. Null or false if there are none.
  mlir::Value readWithItsTurns(expr::ReadOp read, const Formula &address);
  bool writeWithItsTurns(expr::WriteOp write, llvm::ArrayRef<mlir::Operation *> sinks,
                         llvm::DenseSet<mlir::Operation *> &written);
  llvm::SmallVector<const Access *> turnsAt(mlir::Operation *access, const Formula &address) const;
  Span spanOf(expr::AccumulateOp sum);
  void prefetch(expr::ReadOp read, const Span &span);

  /// A formula of the fusion's variables as one of the emitter's.
  Formula localize(const Formula &formula, mlir::ValueRange positions);
  bool isGathered(const Formula &formula) const;
  bool varies(const Formula &formula) const;
  /// The difference between neighbouring lanes, if it is the same for all.
  std::optional<Formula> laneStep(const Formula &formula) const;
  std::optional<LaneValues> laneValues(const Formula &formula) const;
  Formula inLastLane(const Formula &formula) const;
  bool changesBetweenVectors(const Formula &condition) const;
  mlir::Value holds(const Formula &formula);
  Scalar factorOf(const AtomRef &factor, mlir::Type type);
  Span spanOf(mlir::Value buffer, const Formula &address, int count);

  Context *context;
  /// The emitter's variables that stand for a gather's positions, where those differ by lane.
  llvm::SmallDenseMap<int, mlir::Value> positionVectors;
};

} // namespace solder::cpu
