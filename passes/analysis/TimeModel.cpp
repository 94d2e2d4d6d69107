#include "passes/analysis/TimeModel.h"

#include "passes/analysis/Products.h"
#include "runtime/host/Features.h"

using namespace mlir;

namespace solder {
namespace {

/// How often an op runs.
int64_t pointsOf(Operation *op, const FusionAnalysis &analysis, const Sizes &sizes) {
  expr::FusionOp fusion = analysis.fusion;
  Dependence varies = analysis.of(op);
  return sizes.hint((varies.row ? fusion.getRows() : 1) *
                    (varies.column ? fusion.getColumns() : 1));
}

} // namespace

TimeModel::TimeModel(const runtime::Target &target) {
  if (target.kind == runtime::Target::Kind::cpu) {
    launch = 0.2e-6;
    bytesPerSecond = 10e9;
    instructionsPerSecond = runtime::host::hasFeature(target.hostFeatures, "avx512f") ? 30e9 : 20e9;
    overlap = 0.3;
    transposedInstructions = 20;
    unevenInstructions = 45;
    foldsCrosswise = false;
    lanes = 16;
    productReuse = 96;
    keptColumns = 1 << 18;
    cacheBytes = 512 << 10;
    cacheSpeedup = 4;
    return;
  }
  // An H100's rates for each multiprocessor. Other cards have about the same balance.
  launch = 2.5e-6;
  bytesPerSecond = 23e9 * target.multiprocessors;
  instructionsPerSecond = 180e9 * target.multiprocessors;
  overlap = 0.7;
  transposedInstructions = unevenInstructions = 8;
  keptColumns = 1 << 13;
  productReuse = 32;
  hasTensorCores = true;
  cacheBytes = double(target.l2Bytes) / 8;
  cacheSpeedup = 2;
}

double TimeModel::ofBytes(double bytes, double footprint) const {
  return bytes / bytesPerSecond / (footprint <= cacheBytes ? cacheSpeedup : 1);
}

double TimeModel::ofScatteredRead(double footprint) const {
  constexpr double kSectorBytes = 32;
  return ofBytes(kSectorBytes, footprint);
}

double TimeModel::ofFusion(const FusionAnalysis &analysis, const Sizes &sizes) const {
  double instructions = 0;
  // A product's kernel computes each factor once for many points.
  DenseMap<Operation *, double> sharers;
  const StringRef schedule = expr::FusionOp(analysis.fusion).getSchedule().value_or("");
  if (const std::optional<Products> products = Products::find(analysis);
      products && (schedule.starts_with("cores:tensor") || schedule.starts_with("tile:"))) {
    for (int side : {0, 1})
      for (Operation *op : products->sides[side].coneIn(analysis))
        sharers[op] = std::clamp(double(sizes.hint(products->sides[1 - side].axis.extent())), 1.0,
                                 productReuse);
    for (expr::FoldOp fold : analysis.folds)
      sharers[fold] = sharers[fold.getValue().getDefiningOp()] = hasTensorCores ? productReuse : 2;
  }
  for (Operation &op : *expr::FusionOp(analysis.fusion).getBody())
    instructions += double(pointsOf(&op, analysis, sizes)) / sharers.lookup_or(&op, 1) *
                    (isa<expr::ReadOp>(op) ? kReadInstructions : expr::instructionsOf(op));
  return ofFusion(analysis, sizes, instructions);
}

double TimeModel::ofFusion(const FusionAnalysis &analysis, const Sizes &sizes,
                           double instructions) const {
  auto [read, written] = trafficOf(analysis, sizes);
  const double bytes = double(read) + double(written), memory = ofBytes(bytes, bytes);
  return launch + memory + std::max(0.0, ofInstructions(instructions) - hiddenBehind(memory));
}

std::array<int64_t, 2> trafficOf(const FusionAnalysis &analysis, const Sizes &sizes,
                                 function_ref<bool(expr::BufferOp)> counts) {
  const auto sizeOf = [&](Value memory) {
    auto buffer = memory.getDefiningOp<expr::BufferOp>();
    return !counts || counts(buffer) ? sizes.hint(buffer.getSize()) : 0;
  };
  // A buffer counts once, and for no more than its size: repeated reads come from cache.
  DenseMap<Operation *, int64_t> touched;
  std::array<int64_t, 2> bytes = {};
  for (Access access : analysis.accesses) {
    int64_t added = std::min(pointsOf(access.op, analysis, sizes),
                             sizeOf(access.buffer) - touched[access.buffer]);
    touched[access.buffer] += added;
    bytes[access.isWrite] += added * access.bytes;
  }
  for (auto sum : expr::FusionOp(analysis.fusion).getOps<expr::AccumulateOp>())
    bytes[1] += sizeOf(sum.getBuffer()) * expr::bytesOf(sum.getValue().getType());
  for (expr::UpdateOp update : analysis.updates)
    bytes[1] += std::min(pointsOf(update, analysis, sizes), sizeOf(update.getBuffer())) *
                expr::bytesOf(expr::storedIn(update.getBuffer()));
  return bytes;
}

} // namespace solder
