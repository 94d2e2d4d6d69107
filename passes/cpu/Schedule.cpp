// Chooses the axis that the lanes run along, and cuts the fusion into tasks. Nothing here depends
// on the number of threads, so the order of a reduction doesn't either.

#include "passes/cpu/Schedule.h"

#include "passes/cpu/Shuffles.h"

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
/// A split sweep aims at this many tasks.
constexpr int64_t kSplitTasks = 128;
constexpr int64_t kMaxKeptBytes = 2 << 20;
constexpr int64_t kStreamedBytes = 24 << 20;
constexpr int64_t kMinTransposedExtent = 16;
/// Above the fusion's own variables.
constexpr int kFirstDigit = 32;

/// A way to lay lanes: along the first of `digits` of the row or the column.
struct Candidate {
  int variable;
  SmallVector<Digit> digits;
};

class Scheduler {
public:
  Scheduler(const FusionAnalysis &analysis, Sizes &sizes, const Isa &isa, const Demands &demands)
      : analysis(analysis), fusion(analysis.fusion), sizes(sizes), isa(isa), demands(demands) {
    DenseMap<Operation *, int> depths;
    for (Operation &op : *fusion.getBody()) {
      int depth = 0;
      for (Value operand : op.getOperands())
        depth = std::max(depth, depths.lookup(operand.getDefiningOp()));
      longestPath = std::max(longestPath, depths[&op] = depth + costOf(&op));
      bodyCost += costOf(&op);
    }
  }

  Schedule run() {
    if (!demands.isBatchInvariant && forced("lanes").empty())
      if (std::optional<ProductTiles> tiles = ProductTiles::choose(analysis, sizes, isa))
        return {.products = std::move(tiles)};
    if (std::optional<uint64_t> walkers = fusion.getWalkers())
      schedule.walkers = int64_t(*walkers);
    schedule.rows.digits = {{1, fusion.getRows()}};
    schedule.columns.digits = {{1, fusion.getColumns()}};
    const Candidate best = bestCandidate();
    Walk &walk = best.variable == FusionOp::kRow ? schedule.rows : schedule.columns;
    walk.digits = best.digits;
    const bool isScalar = best.variable == FusionOp::kColumn && prefersScalars();
    walk.lanes = isScalar && forced("width").empty() ? 1 : lanesFor(walk.extent());
    if (analysis.isOrdered())
      tileInOrder();
    else if (schedule.rows.lanes > 1)
      tileAcross();
    else
      tileAlong();
    planSweeps(schedule, analysis,
               schedule.keptColumns == 0 ? 0 : int(kMaxKeptBytes / 4 / schedule.keptColumns));
    vectorizeRowSinks();
    schedule.taskPoints = taskPoints();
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
    const bool isNarrow =
        analysis.isOrdered() || (!demands.isBatchInvariant && (isWide || bodyCost > kLongBody));
    int lanes = isa.registerBytes() / (isNarrow ? 4 : 2);
    // Updates that go one by one wait for memory, and more of them can then wait together.
    constexpr int kUpdatesTogether = 32;
    if (analysis.isOrdered() && !needsScratchRow() && analysis.prefixes.empty() &&
        analysis.folds.empty() && bodyCost <= kLongBody / 2)
      lanes = kUpdatesTogether;
    // In a long chain each instruction waits for the one before, so more registers go side by side.
    constexpr int kLongChain = 36, kLongestWidened = 600;
    if (!demands.isBatchInvariant && longestPath >= kLongChain && 2 * longestPath >= bodyCost &&
        bodyCost <= kLongestWidened && !analysis.isOrdered())
      lanes = isa.registerBytes() / (isWide ? 2 : 1);
    while (lanes > 1 && extent.isConstant() && lanes / 2 >= extent.constantTerm())
      lanes /= 2;
    return lanes;
  }

  bool scansWideIntegers() const {
    return llvm::any_of(analysis.prefixes, [](expr::PrefixOp prefix) {
      return llvm::any_of(prefix.getResultTypes(), [](Type x) { return x.isInteger(64); });
    });
  }

  /// Whether there is so little to compute along the row that vectors would gain less than it costs
  /// to take them apart for updates, or to shuffle 64-bit integers for a scan.
  bool prefersScalars() const {
    constexpr int kShortBody = 24;
    if (!analysis.isOrdered() || !analysis.folds.empty() || !analysis.arrangements.empty() ||
        bodyCost > kShortBody)
      return false;
    if (!analysis.prefixes.empty())
      return scansWideIntegers() && !isa.hasAvx512 && !demands.isBatchInvariant;
    // Vectors spare integer bins many updates.
    const auto isCount = [](expr::UpdateOp x) {
      return x.isBinned() && x.getValue().getType().isInteger();
    };
    return !analysis.updates.empty() && llvm::none_of(analysis.updates, isCount);
  }

  /// Each digit, and each run of the innermost digits taken as one.
  void addCandidates(int variable, SmallVectorImpl<Candidate> &candidates) const {
    const bool isInOrder = variable == FusionOp::kColumn && analysis.isOrdered();
    const SmallVector<Digit> digits =
        isInOrder ? schedule.columns.digits : analysis.digitsOf(variable);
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

  /// A sort and a table of bins each serve one row at a time.
  bool needsScratchRow() const {
    return !analysis.arrangements.empty() ||
           llvm::any_of(analysis.updates, [](expr::UpdateOp x) { return x.isBinned(); });
  }

  Candidate bestCandidate() {
    SmallVector<Candidate> candidates;
    // Which axis suits the lanes best depends on the number of rows, so it can't be invariant.
    const bool isPinned =
        (demands.isBatchInvariant && !(analysis.folds.empty() && analysis.prefixes.empty())) ||
        needsScratchRow() || schedule.walkers || forced("order") == "fixed";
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

  /// An access's address, with a variable for each digit from `kFirstDigit` on.
  static Formula byDigits(const Access &access, int variable, ArrayRef<Digit> digits) {
    Formula index;
    for (auto [i, digit] : llvm::enumerate(digits))
      index = index + Formula::variable(kFirstDigit + int(i), digit.extent) * digit.weight;
    return access.address.substitute([&](const Atom &atom) {
      const bool matches = atom.kind == Atom::Kind::variable && atom.id == variable;
      return matches ? std::optional(index) : std::nullopt;
    });
  }

  /// How an access moves along a digit; nothing if irregularly.
  static std::optional<Formula> strideAlong(const Access &access, int variable,
                                            ArrayRef<Digit> digits, size_t which) {
    return slopeOf(byDigits(access, variable, digits), kFirstDigit + int(which));
  }

  static bool isScattered(const std::optional<Formula> &stride) {
    return !stride || !stride->isConstant() || stride->constantTerm() < -1 ||
           stride->constantTerm() > kMaxShuffledStride;
  }

  double accessCost(const Access &access, const Candidate &candidate, int lanes) const {
    const Formula address = byDigits(access, candidate.variable, candidate.digits);
    const std::optional<Formula> stride = slopeOf(address, kFirstDigit);
    if (stride == 0 || stride == 1 || stride == -1)
      return 1;
    constexpr double kTurnCost = 5, kTestCost = 6;
    if (stride && stride->isConstant() &&
        !turnsOf(analysis, access.op, stride->constantTerm()).empty())
      return kTurnCost;
    if (!isScattered(stride) && (!access.isWrite || isa.hasAvx512))
      return 2.0 * double(stride->constantTerm());
    const double scattered =
        lanes * (access.isHeavy ? 3 : 1) * (access.isWrite ? 2 : 1) * (stride ? 1 : 1.5);
    if (stride || lanes == 1)
      return scattered;
    if (const std::optional<LaneValues> values = laneValuesOf(address, kFirstDigit, lanes)) {
      const auto cover = Cover::of(values->offsets, isa, access.bytes, access.isWrite, false);
      return cover ? 3.0 * double(cover->size()) : scattered;
    }
    const std::optional<Run> run = runOf(address, kFirstDigit);
    if (!run || !run->isWorthATest(lanes))
      return scattered;
    return kTestCost +
           (run->breaksOnce(lanes) ? kTestCost : scattered) * lanes / double(run->length);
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
    for (expr::UpdateOp update : analysis.updates) {
      const bool isVector = (isAcross || !expr::needsOwnRows(update.getCollisions())) &&
                            strideAlong({.address = update.getAddress()}, candidate.variable,
                                        candidate.digits, 0) == 1;
      cost += kStepCost * (isVector ? 1 : lanes) * timesRun(update);
    }
    for (Operation *prefix : analysis.prefixes)
      if (!isAcross)
        cost += llvm::Log2_32(lanes) * (costOf(prefix) + kStepCost) * timesRun(prefix);
    if (!isAcross)
      cost += kStepCost * llvm::Log2_32(lanes) * double(analysis.folds.size());
    return cost;
  }

  bool decideSplit(const Formula &size, int64_t limit) {
    if (schedule.walkers || (analysis.folds.empty() && fusion.getColumns() == 1))
      return false;
    if (const StringRef setting = forced("staged"); !setting.empty())
      return setting != "0";
    if (size.isConstant() || sizes.reach() == Reach::exact)
      return !sizes.atMost(size, limit);
    // Splitting costs little for a few short rows, or where lanes run across rows.
    constexpr int64_t kFewRows = 8;
    if (schedule.rows.lanes > 1 || fusion.getRows().asConstant().value_or(INT_MAX) <= kFewRows)
      return true;
    return sizes.reach() == Reach::wide && !sizes.atMost(size, limit);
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
    schedule.isSplit = decideSplit(length, kMaxWholeRow);
    if (!schedule.isSplit) {
      schedule.rows.tileLength = schedule.walkers
                                     ? Formula::ceilDiv(fusion.getRows(), *schedule.walkers)
                                     : perTask(length);
      if (!columns.isOneVector() && (length.isConstant() || sizes.reach() != Reach::widest) &&
          sizes.atMost(length, kMaxWholeRow))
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
                     Formula::ceilDiv(columns.tiles(), kSplitTasks));
  }

  /// A row can be left and taken up again if all that it carries is one scan's tuple.
  void tileInOrder() {
    constexpr int64_t kLongestRun = 1024, kFewTasks = 4, kFewRows = 16;
    Walk &rows = schedule.rows, &columns = schedule.columns;
    const Formula length = fusion.getColumns();
    const bool isAcross = rows.lanes > 1;
    columns.tileLength = kTermsPerBlock * columns.lanes;
    rows.tileLength = perTask(length * rows.lanes) * rows.lanes;
    rows.tileLines = perTask(length * rows.extent());
    if (!analysis.arrangements.empty())
      schedule.sortedColumns =
          int64_t(llvm::PowerOf2Ceil(sizes.bucket(length, 32, expr::SortOp::kLongest)));
    if (!analysis.folds.empty() || needsScratchRow() || analysis.prefixes.size() > 1)
      return;
    const bool mayShare = !analysis.prefixes.empty();
    if (!isAcross) {
      // Sharing a row doubles the work, and these scans have no lead from vectors to pay for that.
      constexpr int64_t kLongestWideRow = 1 << 22;
      const int64_t longest = scansWideIntegers() ? kLongestWideRow : kMaxWholeRow;
      schedule.isSplit = schedule.hasParts =
          mayShare &&
          (demands.isBatchInvariant || !forced("staged").empty() ||
           typical(fusion.getRows()) < kFewRows) &&
          decideSplit(length, longest);
      rows.tileLength = schedule.isSplit ? 1 : rows.tileLength;
    } else if (decideSplit(length, kMaxStreams)) {
      schedule.isSplit = true;
      const int64_t share = int64_t(llvm::PowerOf2Ceil(typical(rows.extent()) / kFewTasks));
      rows.tileLength = std::clamp<int64_t>(share, rows.lanes, kLongestRun);
      rows.tileLines = 1;
      columns.tileLength =
          std::clamp(kLongestRun / typical(rows.tileLength), kStreamsPerTile, kMaxStreams);
      schedule.hasParts = mayShare && typical(rows.tiles()) == 1 && typical(length) > kTaskPoints;
    }
    schedule.tilesPerPart = Formula::max(perTask(columns.tileLength * rows.lanes),
                                         Formula::ceilDiv(columns.tiles(), kSplitTasks));
  }

  void vectorizeRowSinks() {
    constexpr int64_t kShortRow = 512;
    constexpr int kCostly = 4;
    if (schedule.rows.lanes > 1 || schedule.isSplit || schedule.walkers || analysis.folds.empty() ||
        analysis.isOrdered() || fusion.getColumns().asConstant().value_or(INT_MAX) > kShortRow ||
        writesInPlace(analysis) ||
        llvm::sum_of(llvm::map_range(analysis.coneOf(schedule.rowSinks), costOf)) < kCostly)
      return;
    schedule.sinkLanes = lanesFor(fusion.getRows());
    Formula &rows = schedule.rows.tileLength;
    rows = Formula::ceilDiv(rows, schedule.sinkLanes) * schedule.sinkLanes;
  }

  void tileAcross() {
    constexpr int64_t kSplitTileLength = 4096, kPointsPerTile = 4096, kMinColumnsPerPart = 64;
    Walk &rows = schedule.rows, &columns = schedule.columns;
    const Formula length = fusion.getColumns(), points = length * fusion.getRows();
    const bool isSmall = points.isConstant() && points.constantTerm() <= 2 * kTaskPoints;
    schedule.isSplit = decideSplit(isSmall ? 0 : length, kMaxStreams);
    if (!schedule.isSplit) {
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
    rows.tileLength = kSplitTileLength;
    const Formula worthwhile = perTask(Formula::min(rows.extent(), kSplitTileLength) * streams);
    schedule.tilesPerPart =
        Formula::max(Formula::max(worthwhile, kMinColumnsPerPart / streams),
                     Formula::ceilDiv(columns.tiles() * rows.tiles(), kSplitTasks));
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
      if (reads.empty() || sizes.isSmall(rows.extent(), kMinTransposedExtent - 1) ||
          sizes.isSmall(rows.digits[digit].extent, kMinTransposedExtent - 1))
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
    DenseSet<Operation *> counted;
    for (Access access : analysis.accesses) {
      if (access.isHeavy && counted.insert(access.buffer).second) {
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
  int bodyCost = 0, longestPath = 0;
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
  if (products)
    return "tile:" + std::to_string(products->scalars.tile) + "x" +
           std::to_string(products->vectors.tile);
  return std::string("lanes:") + (rows.lanes > 1 ? "rows" : "columns") +
         " width:" + std::to_string(lanes()) + " staged:" + (isSplit ? "1" : "0") +
         (hasFixedOrder ? " order:fixed" : "");
}

} // namespace solder::cpu
