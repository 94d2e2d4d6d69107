// Chooses the axis that the lanes run along, and cuts the fusion into tasks. Nothing here depends
// on the number of threads, so the order of a reduction doesn't either.

#include "passes/cpu/Schedule.h"

#include <llvm/ADT/StringExtras.h>

using namespace mlir;
using solder::expr::FusionOp;

namespace solder::cpu {
namespace {

/// A symbolic size is taken to be at least this, whatever it is now, so that it needs no guard.
constexpr int64_t kTypicalSize = 1024;
/// The points in a task, for a cheap body. Less than this isn't worth waking a thread for.
constexpr int64_t kTaskPoints = 32768;
/// The longest row that one task takes whole. It stays in the second-level cache between sweeps.
constexpr int64_t kMaxWholeRow = 1 << 18;
/// With lanes along the rows, each column is a stream of its own, and few fit the caches at once.
constexpr int64_t kMaxStreams = 64, kStreamsPerTile = 8;
/// The terms that a lane adds up before its sum joins a wider one.
constexpr int64_t kTermsPerBlock = 128;
/// A staged sweep aims at this many tasks.
constexpr int64_t kStagedTasks = 128;
constexpr int64_t kMaxKeptBytes = 2 << 20;
constexpr int64_t kStreamedBytes = 24 << 20;
constexpr int64_t kMinTransposedExtent = 16;

/// A way to lay lanes: along the first of `digits` of the row or the column.
struct Candidate {
  int variable;
  SmallVector<Digit> digits;
};

class Scheduler {
public:
  Scheduler(const FusionAnalysis &analysis, Sizes &sizes, const Isa &isa, const Demands &demands)
      : analysis(analysis), fusion(analysis.fusion), sizes(sizes), isa(isa), demands(demands) {
    for (Operation &op : *fusion.getBody())
      bodyCost += costOf(&op);
  }

  Schedule run() {
    if (auto slots = fusion->getAttrOfType<expr::FormulaAttr>("slots"))
      schedule.slots = slots.getValue();
    schedule.rows.digits = {{1, fusion.getRows()}};
    schedule.columns.digits = {{1, fusion.getColumns()}};
    const Candidate best = bestCandidate();
    Walk &walk = best.variable == FusionOp::kRow ? schedule.rows : schedule.columns;
    walk.digits = best.digits;
    walk.lanes = lanesFor(walk.extent());
    if (schedule.rows.lanes > 1)
      tileAcross();
    else
      tileAlong();
    planSweeps(schedule, analysis,
               schedule.keptColumns == 0 ? 0 : int(kMaxKeptBytes / 4 / schedule.keptColumns));
    if (isa.isX86 && !writesInPlace(analysis))
      schedule.streamingMargin = streamingMargin();
    return std::move(schedule);
  }

private:
  int64_t typical(const Formula &size) const {
    return std::max<int64_t>(sizes.hint(size, kTypicalSize), 1);
  }

  /// The value of a forced setting, such as "rows" in "lanes:rows".
  StringRef forced(StringRef name) const {
    for (const StringRef setting : llvm::split(demands.forced, ' '))
      if (const auto [key, value] = setting.split(':'); key == name)
        return value;
    return {};
  }

  /// Two registers at a time hide the latency of a reduction, and fill a cache line of 16-bit data.
  int lanesFor(const Formula &extent) const {
    constexpr int kLongBody = 200, kMaxLanes = 64;
    const bool isWide = llvm::any_of(analysis.accesses, [](const Access &access) {
      return access.isHeavy && access.bytes == 8;
    });
    if (extent == 1) // There is no variable for lanes to differ in.
      return 1;
    if (int lanes = 0; !forced("width").getAsInteger(10, lanes) && lanes > 0 &&
                       lanes <= kMaxLanes && llvm::isPowerOf2_32(lanes))
      return lanes;
    // What is heavy, and what is fused, depend on the number of rows.
    const bool isNarrow = !demands.isBatchInvariant && (isWide || bodyCost > kLongBody);
    int lanes = isa.registerBytes() / (isNarrow ? 4 : 2);
    while (lanes > 1 && extent.isConstant() && lanes / 2 >= extent.constantTerm())
      lanes /= 2;
    return lanes;
  }

  /// Each digit, and each run of the innermost digits taken as one.
  void addCandidates(int variable, SmallVectorImpl<Candidate> &candidates) const {
    const SmallVector<Digit> digits = analysis.digitsOf(variable);
    for (size_t i = 0; i < digits.size(); ++i) {
      Candidate alone{variable, digits};
      std::rotate(alone.digits.begin(), &alone.digits[i], &alone.digits[i] + 1);
      candidates.push_back(alone);
      if (i > 0) {
        Candidate run{variable, {{1, digits[i].weight * digits[i].extent}}};
        run.digits.append(digits.begin() + i + 1, digits.end());
        candidates.push_back(run);
      }
    }
  }

  Candidate bestCandidate() {
    SmallVector<Candidate> candidates;
    // Which axis suits the lanes best depends on the number of rows, so it can't be invariant.
    const bool isPinned = (demands.isBatchInvariant && !analysis.folds.empty()) || schedule.slots ||
                          forced("order") == "fixed";
    if (fusion.getColumns() != 1 && (isPinned || forced("lanes") != "rows"))
      addCandidates(FusionOp::kColumn, candidates);
    schedule.hasFixedOrder = isPinned && !candidates.empty();
    if (schedule.hasFixedOrder)
      return candidates.front();
    if (candidates.empty() || forced("lanes") != "columns")
      addCandidates(FusionOp::kRow, candidates);
    return *std::ranges::min_element(candidates, {},
                                     [&](const Candidate &each) { return costPerRow(each); });
  }

  /// How an access moves along a digit; nothing if irregularly.
  static std::optional<Formula> strideAlong(const Access &access, int variable,
                                            ArrayRef<Digit> digits, size_t which) {
    constexpr int kFirstDigit = 32; // Above the fusion's own variables.
    Formula index;
    for (auto [i, digit] : llvm::enumerate(digits))
      index = index + Formula::variable(kFirstDigit + int(i), digit.extent) * digit.weight;
    const Formula address = access.address.substitute([&](const Atom &atom) {
      const bool matches = atom.kind == Atom::Kind::variable && atom.id == variable;
      return matches ? std::optional(index) : std::nullopt;
    });
    return slopeOf(address, kFirstDigit + int(which));
  }

  static bool isScattered(const std::optional<Formula> &stride) {
    return !stride || !stride->isConstant() || stride->constantTerm() < -1 ||
           stride->constantTerm() > kMaxShuffledStride;
  }

  double accessCost(const Access &access, const Candidate &candidate, int lanes) const {
    const std::optional<Formula> stride =
        strideAlong(access, candidate.variable, candidate.digits, 0);
    if (stride == 0 || stride == 1 || stride == -1)
      return 1;
    if (!isScattered(stride) && !access.isWrite)
      return 2.0 * double(stride->constantTerm());
    return lanes * (access.isHeavy ? 3 : 1) * (access.isWrite ? 2 : 1) * (stride ? 1 : 1.5);
  }

  /// Roughly the instructions for one row.
  double costPerRow(const Candidate &candidate) const {
    const Formula &extent = candidate.digits.front().extent;
    const int lanes = lanesFor(extent);
    const auto columns = double(typical(fusion.getColumns()));
    const double vectorsPerPoint =
        double(llvm::divideCeil(typical(extent), lanes)) / double(typical(extent));
    const bool isAcross = candidate.variable == FusionOp::kRow;
    const auto timesRun = [&](Operation *op) {
      const Dependence on = analysis.of(op);
      if (on.column)
        return columns * vectorsPerPoint;
      return isAcross ? vectorsPerPoint : 1.0;
    };

    constexpr double kLineCost = 8, kStepCost = 3;
    double cost = kLineCost * columns / double(typical(extent));
    for (Operation &op : *FusionOp(fusion).getBody())
      cost += costOf(&op) * timesRun(&op);
    for (const Access &access : analysis.accesses) {
      // A read that is the same for every row leaves the loops, if it is a single vector.
      if (analysis.of(access.op).row || isAcross || typical(extent) > lanes)
        cost += accessCost(access, candidate, lanes) * timesRun(access.op);
    }
    if (!isAcross)
      cost += kStepCost * llvm::Log2_32(lanes) * double(analysis.folds.size());
    return cost;
  }

  bool decideStaging(const Formula &size, int64_t limit) {
    if (schedule.slots || (analysis.folds.empty() && fusion.getColumns() == 1))
      return false;
    if (const StringRef setting = forced("staged"); !setting.empty())
      return setting != "0";
    return !sizes.atMost(size, limit);
  }

  int64_t taskPoints() const {
    constexpr int kCheapBody = 32;
    return kTaskPoints /
           int64_t(llvm::bit_floor(unsigned(std::clamp(bodyCost / kCheapBody, 1, 8))));
  }

  /// How many things of `points` points each make a task.
  Formula perTask(const Formula &points) const {
    return Formula::max(Formula(taskPoints()) / Formula::max(points, 1), 1);
  }

  void tileAlong() {
    Walk &columns = schedule.columns;
    const Formula length = fusion.getColumns();
    columns.tileLength = kTermsPerBlock * columns.lanes;
    schedule.isStaged = decideStaging(length, kMaxWholeRow);
    if (!schedule.isStaged) {
      schedule.rows.tileLength =
          schedule.slots ? Formula::ceilDiv(fusion.getRows(), *schedule.slots) : perTask(length);
      if (!columns.isOneVector() && sizes.atMost(length, kMaxWholeRow))
        schedule.keptColumns = length.asConstant().value_or(kMaxWholeRow);
      return;
    }
    // Rows that share cache lines are visited together.
    const bool interleaved = llvm::any_of(analysis.accesses, [&](const Access &access) {
      const int64_t stride = std::abs(analysis.strideOf(access, FusionOp::kRow));
      return access.isHeavy && stride != 0 && stride * access.bytes < kCacheLineBytes;
    });
    schedule.rows.tileLength = interleaved ? kStreamsPerTile : 1;
    schedule.tilesPerPart =
        Formula::max(perTask(Formula::min(columns.tileLength, columns.extent())),
                     Formula::ceilDiv(columns.tiles(), kStagedTasks));
  }

  void tileAcross() {
    constexpr int64_t kStagedTileLength = 4096, kPointsPerTile = 4096, kMinColumnsPerPart = 64;
    Walk &rows = schedule.rows, &columns = schedule.columns;
    const Formula length = fusion.getColumns(), points = length * fusion.getRows();
    const bool isSmall = points.isConstant() && points.constantTerm() <= 2 * kTaskPoints;
    schedule.isStaged = decideStaging(isSmall ? 0 : length, kMaxStreams);
    if (!schedule.isStaged) {
      columns.tileLength = kTermsPerBlock;
      rows.tileLength = perTask(length * rows.lanes) * rows.lanes;
      rows.tileLines = perTask(length * rows.extent());
      if (length == 1)
        findTransposes();
      return;
    }
    // Short lines lie in few pages, so more of them can be under way.
    const int64_t streams =
        std::clamp(kPointsPerTile / typical(rows.extent()), kStreamsPerTile, kMaxStreams);
    columns.tileLength = streams;
    rows.tileLength = kStagedTileLength;
    const Formula worthwhile = perTask(Formula::min(rows.extent(), kStagedTileLength) * streams);
    schedule.tilesPerPart =
        Formula::max(Formula::max(worthwhile, kMinColumnsPerPart / streams),
                     Formula::ceilDiv(columns.tiles() * rows.tiles(), kStagedTasks));
  }

  SmallVector<expr::ReadOp> readsAlong(size_t digit) const {
    constexpr size_t kMaxTransposed = 4;
    const ArrayRef<Digit> digits = schedule.rows.digits;
    SmallVector<expr::ReadOp> reads;
    for (const Access &access : analysis.accesses) {
      auto read = dyn_cast<expr::ReadOp>(access.op);
      if (!read || !access.isHeavy || !read.getGuards().empty() || !read.getPositions().empty())
        continue;
      const std::optional<Formula> stride = strideAlong(access, FusionOp::kRow, digits, 0);
      if (stride && isScattered(stride) && reads.size() < kMaxTransposed &&
          strideAlong(access, FusionOp::kRow, digits, digit) == 1)
        reads.push_back(read);
    }
    return reads;
  }

  void findTransposes() {
    constexpr int64_t kTileLength = 512, kTileLines = 128;
    Walk &rows = schedule.rows;
    for (size_t digit = 1; digit < rows.digits.size(); ++digit) {
      const SmallVector<expr::ReadOp> reads = readsAlong(digit);
      if (reads.empty() || sizes.atMost(rows.extent(), kMinTransposedExtent - 1) ||
          sizes.atMost(rows.digits[digit].extent, kMinTransposedExtent - 1))
        continue;
      schedule.transposed = reads;
      std::rotate(&rows.digits[1], &rows.digits[digit], &rows.digits[digit] + 1);
      rows.staysInPlane = true;
      rows.tileLength = kTileLength;
      rows.tileLines = kTileLines;
      return;
    }
  }

  Formula streamingMargin() const {
    Formula read, written;
    for (Access access : analysis.accesses) {
      if (access.isHeavy) {
        Formula &bytes = access.isWrite ? written : read;
        bytes = bytes + access.buffer.getSize() * access.bytes;
      }
    }
    // What is read pushes the outputs out of the caches too.
    return written + Formula::min(read, written) - kStreamedBytes;
  }

  const FusionAnalysis &analysis;
  mutable FusionOp fusion;
  Sizes &sizes;
  const Isa &isa;
  const Demands &demands;
  int bodyCost = 0;
  Schedule schedule;
};

} // namespace

Schedule chooseSchedule(const FusionAnalysis &analysis, Sizes &sizes, const Isa &isa,
                        const Demands &demands) {
  return Scheduler(analysis, sizes, isa, demands).run();
}

Formula Schedule::parts() const {
  return Formula::max(Formula::ceilDiv(columns.tiles(), tilesPerPart), 1);
}

std::string Schedule::str() const {
  return std::string("lanes:") + (rows.lanes > 1 ? "rows" : "columns") +
         " width:" + std::to_string(lanes()) + " staged:" + (isStaged ? "1" : "0") +
         (hasFixedOrder ? " order:fixed" : "");
}

} // namespace solder::cpu
