#include "passes/Passes.h"
#include "passes/analysis/FusionAnalysis.h"
#include "passes/emit/Instances.h"
#include "passes/fusion/Outline.h"
#include "passes/gpu/tile/TiledProduct.h"

#include <llvm/ADT/SetVector.h>

#include <map>

using namespace mlir;
using namespace solder::expr;

namespace solder {
#define GEN_PASS_DEF_BATCHFUSIONS
#include "passes/Passes.h.inc"
namespace {

using fusion::Outline;
using kernel::ArgumentAttr;
using kernel::ArgumentKind;

/// Fewer are compiled one by one, which suits each best.
constexpr int kFewest = 4;
/// Of the launch's parameters. An instance may add a few workspaces for each fold.
constexpr size_t kMostParameters = 3000, kParametersOfFold = 6;

/// When each buffer was last read and written, by the numbers of the fusions.
class History {
public:
  /// The last fusion that must run before this one.
  int lastBefore(FusionOp fusion) {
    int last = -1;
    forEachUse(fusion, [&](const Times &times, Use use) {
      last = std::max({last, times[kWrite], use == kRead ? -1 : times[kRead],
                       use == kFill ? -1 : times[kFill]});
    });
    return last;
  }

  void add(FusionOp fusion, int number) {
    forEachUse(fusion, [&](Times &times, Use use) { times[use] = std::max(times[use], number); });
  }

private:
  /// The pieces of a buffer may be filled in any order.
  enum Use : uint8_t { kRead, kWrite, kFill };
  using Times = std::array<int, 3>;

  void forEachUse(FusionOp fusion, function_ref<void(Times &, Use)> visit) {
    auto timesOf = [&](ArgumentAttr memory) -> Times & {
      return buffers.try_emplace(memory, Times{-1, -1, -1}).first->second;
    };
    for (Operation &op : *fusion.getBody())
      for (Value operand : op.getOperands()) {
        auto buffer = operand.getDefiningOp<BufferOp>();
        if (!buffer)
          continue;
        const bool fills = isa<WriteOp>(op) && buffer.getInPieces() && !buffer.getAliases();
        const Use use = isa<ReadOp>(op) ? kRead : fills ? kFill : kWrite;
        visit(timesOf(argumentFor(buffer)), use);
        for (int input : buffer.getAliases().value_or(ArrayRef<int>()))
          visit(timesOf(ArgumentAttr::get(op.getContext(), ArgumentKind::input, input)), use);
      }
  }

  DenseMap<Attribute, Times> buffers;
};

/// The symbol for each list of the instances' values. Batches share them, and so may be equal.
using Symbols = std::map<std::vector<int64_t>, Formula>;

/// Leaves one fusion in the place of the first.
void merge(SmallVector<const Outline *> batch, Sizes &sizes, Symbols &symbols) {
  Operation *place = batch.front()->fusion;
  // The largest starts first, and its buffers stand for all in estimates.
  llvm::sort(batch, [](auto *a, auto *b) {
    return std::pair(b->numbers[0], a) < std::pair(a->numbers[0], b);
  });
  FusionOp kept = batch.front()->fusion;
  kept->moveBefore(place);

  Builder b(kept);
  SmallVector<SmallVector<Attribute>> table = {batch.front()->arguments};
  for (const Outline *instance : batch)
    table.push_back(instance->arguments);
  std::map<std::vector<int64_t>, Formula> known;
  Formulas numbers;
  for (size_t i = 0; i < batch.front()->numbers.size(); ++i) {
    std::vector<int64_t> values;
    int64_t unit = 16;
    for (const Outline *instance : batch)
      unit = std::gcd(unit, values.emplace_back(instance->numbers[i]));
    auto [entry, isNew] = known.try_emplace(values, values.front());
    if (isNew && !llvm::all_equal(values)) {
      Formula &symbol = symbols[values];
      if (symbol.isConstant())
        symbol = sizes.addSymbol(std::ranges::max(values) / unit | 1);
      entry->second = symbol * unit;
      table[0].push_back(b.getAttr<ArgumentAttr>(ArgumentKind::size, symbol));
      for (auto [row, value] : llvm::zip(llvm::drop_begin(table), values))
        row.push_back(b.getAttr<ArgumentAttr>(ArgumentKind::size, Formula(value / unit)));
    }
    numbers.push_back(entry->second);
  }
  kept.setInstancesAttr(b.getArrayAttr(llvm::map_to_vector(
      table, [&](ArrayRef<Attribute> row) -> Attribute { return b.getArrayAttr(row); })));

  llvm::SetVector<Location> locations;
  for (const Outline *instance : batch)
    for (Operation &op : *FusionOp(instance->fusion).getBody())
      if (!isa<ReadOp>(op))
        locations.insert(op.getLoc());
  kept.getBody()->back().setLoc(b.getFusedLoc(locations.getArrayRef()));
  batch.front()->fill(numbers);

  auto reductions = llvm::to_vector(kept.getReductions());
  for (const Outline *other : ArrayRef(batch).drop_front()) {
    FusionOp gone = other->fusion;
    llvm::append_range(reductions, gone.getReductions());
    gone.erase();
  }
  if (!reductions.empty())
    kept.setReductions(reductions);
}

struct BatchFusions : impl::BatchFusionsBase<BatchFusions> {
  void runOnOperation() override {
    const auto fusions = llvm::to_vector(getOperation().getOps<FusionOp>());
    if (fusions.size() < kFewest)
      return;
    Sizes sizes(getOperation());
    const auto outlines = llvm::map_to_vector(fusions, [&](FusionOp fusion) {
      // These kernels rely on their sizes, constants and buffers, which a batch would hide.
      const bool isSpecial =
          !fusion.getOps<DotOp>().empty() || gpu::TiledProduct::findLarge({fusion, sizes}, sizes);
      return !isSpecial ? Outline::of(fusion, sizes) : std::nullopt;
    });
    llvm::StringMap<int> counts;
    for (const std::optional<Outline> &outline : outlines)
      if (outline)
        ++counts[outline->key];

    // A batch has the number of its first fusion, and the others move up to that.
    std::map<int, SmallVector<const Outline *>> batches;
    llvm::StringMap<int> latest;
    History history;
    for (auto [position, fusion, outline] : llvm::enumerate(fusions, outlines)) {
      auto number = int(position);
      if (outline && counts[outline->key] >= kFewest) {
        int &open = latest.try_emplace(outline->key, number).first->second;
        const size_t each = outline->arguments.size() + kParametersOfFold * outline->folds;
        if (history.lastBefore(fusion) >= open ||
            (batches[open].size() + 1) * each > kMostParameters)
          open = number;
        batches[number = open].push_back(&*outline);
      }
      history.add(fusion, number);
    }
    Symbols symbols;
    for (const auto &[number, batch] : batches) {
      if (batch.size() >= kFewest) {
        merge(batch, sizes, symbols);
        continue;
      }
      // They still move up, since the history has them there.
      for (auto [before, next] : llvm::zip(batch, llvm::drop_begin(batch)))
        next->fusion->moveAfter(before->fusion);
    }
  }
};

} // namespace
} // namespace solder
