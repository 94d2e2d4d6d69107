// Programmatic dependent launch. Each kernel lets the next one start at once, so any number of a
// run's kernels may be on the GPU together. Until a kernel has waited, it may therefore use no
// global memory but the inputs that the run never writes, which are called constant here.
//
// A wait covers only the kernel just before. But that one can't end before it has waited too, so
// every kernel waits, even one that shares nothing with the one before it.

#include "passes/Passes.h"
#include "passes/analysis/Sizes.h"
#include "passes/emit/Repeats.h"
#include "passes/gpu/lower/Reductions.h"

#include <llvm/ADT/MapVector.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/IRMapping.h>
#include <mlir/IR/Iterators.h>
#include <mlir/Transforms/RegionUtils.h>

using namespace mlir;
using namespace solder::kernel;

namespace solder {
#define GEN_PASS_DEF_OVERLAPLAUNCHES
#include "passes/Passes.h.inc"
namespace {

/// For each thread. At 16 bytes each, half a full H100's threads fetch a third of its L2 cache.
constexpr int kMostPrefetches = 8;

bool isGlobalBuffer(Value value) {
  return isa<BufferType>(value.getType()) && spaceOf(value) == Space::global;
}

/// Which of a kernel's buffers are constant in all its launches.
struct Constants {
  llvm::BitVector arguments;

  bool contains(Value buffer) const {
    if (auto argument = dyn_cast<BlockArgument>(buffer))
      return isa<func::FuncOp>(argument.getOwner()->getParentOp()) &&
             arguments[argument.getArgNumber()];
    // A batched kernel chooses among its instances' buffers.
    auto choice = buffer.getDefiningOp<scf::IfOp>();
    const unsigned result = cast<OpResult>(buffer).getResultNumber();
    return choice && contains(choice.thenYield().getOperand(result)) &&
           contains(choice.elseYield().getOperand(result));
  }

  /// Whether `root`, or an op in it, uses global memory that an earlier kernel may be using.
  bool mustWait(Operation *root) const {
    const auto isShared = [&](Value x) { return isGlobalBuffer(x) && !contains(x); };
    return root
        ->walk([&](Operation *op) {
          return !isa<scf::YieldOp, PrefetchOp>(op) && llvm::any_of(op->getOperands(), isShared)
                     ? WalkResult::interrupt()
                     : WalkResult::advance();
        })
        .wasInterrupted();
  }
};

/// Before the wait, prefetches what the first loads of constants after it will read. It copies the
/// branches and loops around them, as far as their conditions and addresses can be had by then.
class Prefetcher {
public:
  Prefetcher(AwaitPreviousOp wait, const Constants &constants)
      : wait(wait), constants(constants), b(wait.getLoc(), wait) {}

  /// Later blocks start after the earlier kernel has ended, and would gain nothing.
  bool runIn(int64_t firstBlocks) {
    const Scalar block(b, BlockIdOp::create(b), /*isUnsigned=*/true);
    auto branch = scf::IfOp::create(b, block < block.like(double(firstBlocks)));
    return fill(branch.thenBlock(), {std::next(wait->getIterator()), wait->getBlock()->end()},
                IRMapping(), kMostPrefetches) > 0;
  }

private:
  using Ops = llvm::iterator_range<Block::iterator>;

  /// Puts the prefetches for `ops` in `target`, and gives their number.
  int fill(Block *target, Ops ops, IRMapping copies, int most) {
    const OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(target->getTerminator());
    // Branches don't share the allowance, since a block of a merged launch takes only one.
    int count = 0, inBranch = 0;
    for (Operation &op : ops) {
      if (count >= most)
        break;
      if (auto load = dyn_cast<LoadOp>(op))
        count +=
            prefetch(load.getBuffer(), load.getIndex(), load.getOffset(), load.getMask(), copies);
      else if (auto copy = dyn_cast<AsyncCopyOp>(op))
        count += prefetch(copy.getSource(), copy.getSourceIndex(), copy.getSourceOffset(),
                          copy.getMask(), copies);
      else if (auto branch = dyn_cast<scf::IfOp>(op))
        inBranch = std::max(inBranch, enter(branch, copies, most - count));
      else if (auto loop = dyn_cast<scf::ForOp>(op))
        count += enter(loop, copies, most - count);
    }
    return count + inBranch;
  }

  int prefetch(Value buffer, Value index, uint64_t offset, Value mask, IRMapping &copies) {
    if (!isGlobalBuffer(buffer) || !constants.contains(buffer) || !obtain(buffer, copies) ||
        !obtain(index, copies) || (mask && !obtain(mask, copies)))
      return 0;
    PrefetchOp::create(b, copies.lookupOrDefault(buffer), copies.lookupOrDefault(index), offset,
                       mask ? copies.lookupOrDefault(mask) : mask);
    return 1;
  }

  int enter(scf::IfOp branch, IRMapping &copies, int most) {
    if (!obtain(branch.getCondition(), copies))
      return 0;
    const bool hasElse = branch.elseBlock() != nullptr;
    auto copy = scf::IfOp::create(b, copies.lookupOrDefault(branch.getCondition()), hasElse);
    return std::max(fill(copy.thenBlock(), *branch.thenBlock(), copies, most),
                    hasElse ? fill(copy.elseBlock(), *branch.elseBlock(), copies, most) : 0);
  }

  /// Goes through as many of the first trips as `most` allows.
  int enter(scf::ForOp loop, IRMapping &copies, int most) {
    if (!obtain(loop.getLowerBound(), copies) || !obtain(loop.getUpperBound(), copies) ||
        !obtain(loop.getStep(), copies))
      return 0;
    const Scalar first(b, copies.lookupOrDefault(loop.getLowerBound()), loop.getUnsignedCmp()),
        end = first.with(copies.lookupOrDefault(loop.getUpperBound())),
        step = first.with(copies.lookupOrDefault(loop.getStep()));
    auto copy = scf::ForOp::create(b, first, end, step);
    copy.setUnsignedCmp(loop.getUnsignedCmp());
    IRMapping inside = copies;
    inside.map(loop.getInductionVar(), copy.getInductionVar());
    const int each = fill(copy.getBody(), *loop.getBody(), inside, most);
    if (each == 0)
      return 0;
    const int trips = std::max(most / each, 1);
    const OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(copy);
    copy.setUpperBound(minimum(end, first + step * step.like(trips)));
    return each * trips;
  }

  /// Makes `value` available, by copying the arithmetic that computes it. False if it takes more.
  bool obtain(Value value, IRMapping &copies) {
    if (copies.contains(value))
      return true;
    Operation *op = value.getDefiningOp();
    if (value.getParentBlock() == wait->getBlock() && (!op || op->isBeforeInBlock(wait)))
      return true;
    if (!op || unobtainable.contains(op))
      return false;
    llvm::SetVector<Value> operands(llvm::from_range, op->getOperands());
    getUsedValuesDefinedAbove(op->getRegions(), operands);
    if (!isMemoryEffectFree(op) ||
        !llvm::all_of(operands, [&](Value operand) { return obtain(operand, copies); })) {
      unobtainable.insert(op);
      return false;
    }
    b.clone(*op, copies);
    return true;
  }

  AwaitPreviousOp wait;
  const Constants &constants;
  Emitter b;
  DenseSet<Operation *> unobtainable;
};

void addWait(func::FuncOp kernel, const Constants &constants, const runtime::Target &target) {
  Operation &first = *llvm::find_if(kernel.front(), [&](Operation &op) {
    return isa<func::ReturnOp>(op) || constants.mustWait(&op);
  });
  // The assembler moves `ld.global.nc` across the wait: up, which is wrong unless the memory is
  // constant, and down, which would undo an early load.
  kernel.walk([&](LoadOp load) {
    if (!constants.contains(load.getBuffer()) ||
        kernel.front().findAncestorOpInBlock(*load)->isBeforeInBlock(&first))
      load.setReadonly(false);
  });
  Emitter b(kernel.getLoc(), &first);
  const int threads = kernel->getAttrOfType<LaunchAttr>(kLaunchAttr).getThreads();
  if (Prefetcher(AwaitPreviousOp::create(b), constants)
          .runIn(int64_t(target.multiprocessors) * (target.threadsPerMultiprocessor / threads)))
    noteMechanism(kernel, "constant inputs prefetched before the wait");
  // What was copied for loads that turned out to need more.
  kernel.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isOpTriviallyDead(op))
      op->erase();
  });
}

struct OverlapLaunches : impl::OverlapLaunchesBase<OverlapLaunches> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    const runtime::Target target = targetOf(module);
    const auto all = llvm::to_vector(module.getOps<func::FuncOp>());
    if (target.computeCapability < 90 || all.size() < 2)
      return;
    DenseSet<int64_t> overwritten;
    for (auto buffer : module.getOps<expr::BufferOp>())
      overwritten.insert_range(buffer.getAliases().value_or(ArrayRef<int>()));

    const auto kernels = kernelsOfLaunches(module);
    llvm::MapVector<func::FuncOp, SmallVector<func::FuncOp>> launchesOf;
    // All the blocks of a cooperative grid need room at once, so it runs alone.
    for (func::FuncOp launch : all)
      if (!launch->hasAttr(kCooperativeAttr))
        launchesOf[kernels.at(launch)].push_back(launch);

    for (auto &[kernel, launches] : launchesOf) {
      Constants constants{llvm::BitVector(kernel.getNumArguments(), true)};
      for (func::FuncOp launch : launches)
        for (unsigned i = 0; i < launch.getNumArguments(); ++i)
          if (const ArgumentAttr role = roleOf(launch, i);
              role.getKind() != ArgumentKind::input ||
              overwritten.contains(role.getValue().constantTerm()))
            constants.arguments.reset(i);

      noteMechanism(kernel, "dependent launch");
      // The runtime starts a run's first kernel only when all earlier work has ended.
      if (launches.back() != all.front())
        addWait(kernel, constants, target);
      // What follows the run may be a library's kernel, which could read our results too early.
      auto b = Emitter::atBlockBegin(kernel.getLoc(), &kernel.front());
      if (launches.back() != all.back())
        ReleaseNextOp::create(b);
      for (func::FuncOp launch : launches) {
        launch->setAttr(kOverlapsAttr, b.getUnitAttr());
        launch->setAttr(kMechanismsAttr, kernel->getAttr(kMechanismsAttr));
      }
    }
  }
};

} // namespace
} // namespace solder
