#include "passes/gpu/row/FoldEmitter.h"

using namespace mlir;
using namespace solder::expr;

namespace solder::gpu {

FoldEmitter::FoldEmitter(KernelBuilder &kernel, BodyEmitter &body, const RowSchedule &schedule,
                         ArrayRef<Operation *> roots)
    : kernel(kernel), b(kernel.b), body(body), schedule(schedule) {
  for (Operation *root : roots) {
    if (auto fold = dyn_cast<FoldOp>(root)) {
      const Combiner &combiner = Combiner::of(fold.getKind());
      auto members = combiner.stateTypes(fold.getValue().getType(), kernel.index.indexType);
      types.append(members);
      widths.push_back(members.size());
      folds.emplace_back(fold, &combiner);
    }
  }
}

FoldEmitter::State FoldEmitter::identity() {
  State state;
  for (int row = 0; row < schedule.rows; ++row)
    for (auto &[fold, combiner] : folds)
      state.append(combiner->identity(b, fold.getValue().getType(), kernel.index.indexType));
  return state;
}

FoldEmitter::State FoldEmitter::summarize(ArrayRef<Frame *> frames) {
  if (frames.empty())
    return identity();
  State state;
  for (int row = 0; row < schedule.rows; ++row) {
    for (auto &[fold, combiner] : folds) {
      SmallVector<Combiner::Chunk> chunks;
      for (Frame *frame : frames) {
        Combiner::Chunk &chunk = chunks.emplace_back(Combiner::Chunk{frame->mask});
        for (auto [column, position] : llvm::enumerate(frame->columns)) {
          chunk.values.push_back(body.valueAt(fold.getValue(), *frame, row, column));
          if (combiner->needsPositions())
            chunk.positions.push_back(kernel.index.emit(position));
          if (combiner->needsWeights())
            chunk.weights.push_back(body.valueAt(fold.getWeight(), *frame, row, column));
        }
      }
      state.append(combiner->summarize(b, chunks));
    }
  }
  return state;
}

FoldEmitter::State FoldEmitter::merge(ValueRange x, ValueRange y) {
  State state;
  while (state.size() < x.size())
    for (auto [fold, width] : llvm::zip(folds, widths))
      state.append(
          fold.second->merge(b, x.slice(state.size(), width), y.slice(state.size(), width)));
  return state;
}

void FoldEmitter::reduce(State state, const Place &place, bool everywhere, Frame &row) {
  state = Ladder{kernel,
                 place,
                 schedule.join,
                 types.size(),
                 std::bind_front(&FoldEmitter::identity, this),
                 std::bind_front(&FoldEmitter::merge, this)}
              .climb(std::move(state), everywhere);
  for (ArrayRef<Value> rest = state; !rest.empty();) {
    for (auto [fold, width] : llvm::zip(folds, widths)) {
      for (auto [result, value] :
           llvm::zip(fold.first.getResults(), fold.second->finish(b, rest.take_front(width))))
        row.values[result.getAsOpaquePointer()].push_back(value);
      rest = rest.drop_front(width);
    }
  }
}

} // namespace solder::gpu
