#include "passes/gpu/Traits.h"

#include "passes/analysis/Combiner.h"
#include "passes/emit/Accesses.h"

using namespace mlir;
using namespace solder::expr;

namespace solder::gpu {
namespace {

/// The address in lane `lane` of some chunk of `count` lanes along `variable`.
Formula addressInLane(const Access &access, int variable, int count, int lane) {
  return access.address.substitute([&](const Atom &atom) -> std::optional<Formula> {
    if (atom.kind != Atom::Kind::variable || atom.id != variable)
      return std::nullopt;
    return Formula::variable(variable, Formula::max(Formula::ceilDiv(atom.lhs, count), 2)) * count +
           lane;
  });
}

bool hasPlainAddress(const Access &access) {
  auto read = dyn_cast<ReadOp>(access.op);
  return !read || (read.getGuards().empty() && read.getPositions().empty());
}

} // namespace

Traits::Traits(FusionOp fusion, const Sizes &sizes)
    : FusionAnalysis(fusion, sizes), rows(fusion.getRows()), columns(fusion.getColumns()) {
  walkers = int(fusion.getWalkers().value_or(0));
  // With few rows a weight is as large as the data, so here it always counts as data.
  for (Access &access : accesses)
    access.isHeavy |= !folds.empty() && fusion.getBatchInvariant();
  for (FoldOp fold : folds) {
    phases = std::max(phases, of(fold.getOperation()).phase + 1);
    Type position = IntegerType::get(fusion.getContext(), 64);
    for (Type member : Combiner::of(fold.getKind()).stateTypes(fold.getValue().getType(), position))
      stateBytes += bytesOf(member);
  }
  for (Operation *sort : arrangements)
    phases = std::max(phases, of(sort).phase + 1);
  for (Operation *sink : sinks)
    if (of(sink).column)
      phases = std::max(phases, of(sink).phase + 1);
  for (Operation &op : *fusion.getBody())
    if (of(&op).column || isElementwise())
      cost += codeSizeOf(op);

  DenseMap<Operation *, int> passes;
  for (int phase = 0; phase < phases; ++phase)
    for (Operation *op : coneOf(rootsOf(phase)))
      ++passes[op];
  int widest = 1;
  // One load of a position serves all the lanes that update a slice.
  auto servesSlice = [&](const Access &x) {
    return isElementwise() && !updates.empty() &&
           addressInLane(x, FusionOp::kRow, 4, 3) == addressInLane(x, FusionOp::kRow, 4, 0);
  };
  auto rank = [&](const Access *x) {
    return std::tuple(x->isWrite && isElementwise(), !servesSlice(*x), x->traffic, of(x->op).row,
                      !x->isWrite);
  };
  for (const Access &access : accesses) {
    if (!isElementwise() && !of(access.op).column)
      continue;
    if (!guide || rank(&access) > rank(guide))
      guide = &access;
    if (!access.isHeavy)
      continue;
    if (!servesSlice(access))
      widest = std::max(widest, access.bytes);
    readBytes += access.isWrite ? 0 : access.bytes;
    if (auto read = dyn_cast<ReadOp>(access.op);
        read && passes[read] > 1 && read.getGuards().empty() && of(access.op).phase == 0) {
      kept.push_back(&access);
      keptBytes += access.bytes;
    }
  }
  anchor = guide;
  for (const Access &access : accesses)
    if (guide && access.isWrite && access.traffic * 2 >= guide->traffic &&
        strideOf(access, FusionOp::kColumn) == 1)
      anchor = &access;
  vector = kernel::kMaxAccessBytes / std::max(widest, guide ? guide->bytes : 4);
}

int Traits::phaseOf(Operation *sink) const {
  // An output that replaces an input must wait for the last pass that may read it.
  auto write = dyn_cast<WriteOp>(sink);
  return write && write.getBuffer().getDefiningOp<BufferOp>().getAliases() ? phases - 1
                                                                           : of(sink).phase;
}

SmallVector<Operation *> Traits::rootsOf(int phase) const {
  SmallVector<Operation *> roots;
  for (Operation *fold : folds)
    if (of(fold).phase == phase)
      roots.push_back(fold);
  for (Operation *sort : arrangements)
    if (of(sort).phase == phase)
      roots.push_back(sort);
  for (Operation *sink : sinks)
    if (of(sink).column && phaseOf(sink) == phase)
      roots.push_back(sink);
  return roots;
}

bool Traits::isRegular(const Access &access, int variable, int count) const {
  return (addressInLane(access, variable, count, count - 1) -
          addressInLane(access, variable, count, 0))
      .isConstant();
}

bool Traits::isVector(const Access &access, int variable, int count) const {
  Formula first = addressInLane(access, variable, count, 0);
  return addressInLane(access, variable, count, count - 1) - first == count - 1 &&
         alignmentOf(first, access.bytes, int(BufferOp(access.buffer).getAlignment())) >=
             count * access.bytes;
}

bool Traits::wrapsAround(const Access &access, int variable, int count) const {
  if (access.isWrite || !digitsOf(variable).front().extent.exactDiv(count))
    return false;
  int breaks = 0;
  for (int lane = 1; lane < count; ++lane)
    breaks += addressInLane(access, variable, count, lane) -
                  addressInLane(access, variable, count, lane - 1) !=
              1;
  return breaks == 1 && count > 2;
}

int Traits::regularLanes(int variable) const {
  int count = vector;
  while (count > 1 && llvm::any_of(accesses, [&](const Access &access) {
           return (access.isHeavy || &access == guide) && !isRegular(access, variable, count) &&
                  !wrapsAround(access, variable, count);
         }))
    count /= 2;
  return count;
}

bool Traits::isDense(const Access &access) const {
  FusionOp op = fusion;
  return hasPlainAddress(access) && access.address == op.row() * columns + op.column() &&
         BufferOp(access.buffer).getAlignment() == kernel::kMaxAccessBytes;
}

bool Traits::isTransposed(const Access &access, const Digit &axis) const {
  return access.isHeavy && hasPlainAddress(access) &&
         std::abs(strideOf(access, FusionOp::kRow)) > 1 &&
         strideOf(access, FusionOp::kRow, axis.weight) == 1;
}

std::optional<Digit> Traits::transposedAxis() const {
  SmallVector<Digit> digits = digitsOf(FusionOp::kRow);
  for (const Digit &axis : ArrayRef(digits).drop_front())
    if (llvm::any_of(accesses, [&](const Access &access) { return isTransposed(access, axis); }))
      return axis;
  return std::nullopt;
}

std::optional<Digit> Traits::shortAxis() const {
  constexpr int64_t kMostPieces = 4;
  if (std::optional<Digit> axis = transposedAxis())
    return axis;
  // A piece starts where a guard `row % period - start` turns true.
  Formula row = FusionOp(fusion).row();
  for (const Access &access : accesses) {
    for (const Formula &guard : formulasOf(access.op)) {
      const Formula::Term *last = guard.terms().empty() ? nullptr : &guard.terms().back();
      int64_t period = last ? -last->coefficient : 0, start = -guard.constantTerm();
      if (period <= 0 || start <= 0 || guard != row % period - start || !rows.exactDiv(period))
        continue;
      if (int64_t piece = std::gcd(period, start); period / piece <= kMostPieces)
        return Digit{piece, period / piece};
    }
  }
  return std::nullopt;
}

std::optional<Digit> Traits::stencilAxis() const {
  SmallVector<Digit> digits = digitsOf(FusionOp::kRow);
  for (const Digit &axis : ArrayRef(digits).drop_front()) {
    // Away from the edge, where a roll wraps around, one read finds what another just did.
    constexpr int kLine = 4;
    DenseSet<std::pair<Operation *, int64_t>> here;
    auto at = [&](const Access &access, int line) {
      return std::pair(BufferOp(access.buffer).getOperation(),
                       addressAt(access, FusionOp::kRow, axis.weight * line));
    };
    auto reads = llvm::make_filter_range(accesses, [](const Access &access) {
      return access.isHeavy && !access.isWrite && cast<ReadOp>(access.op).getPositions().empty();
    });
    for (const Access &read : reads)
      here.insert(at(read, kLine));
    for (const Access &read : reads)
      if (at(read, kLine + 1) != at(read, kLine) &&
          (here.contains(at(read, kLine + 1)) || here.contains(at(read, kLine + 2))))
        return axis;
  }
  return std::nullopt;
}

std::optional<Digit> Traits::broadcastAxis() const {
  SmallVector<Digit> digits = digitsOf(FusionOp::kRow);
  for (const Digit &axis : ArrayRef(digits).drop_front()) {
    int balance = 0;
    for (const Access &access : accesses)
      if (hasPlainAddress(access) && strideOf(access, FusionOp::kRow) != 0)
        balance +=
            strideOf(access, FusionOp::kRow, axis.weight) == 0 ? access.bytes : -access.bytes;
    if (balance > 0)
      return axis;
  }
  return std::nullopt;
}

std::optional<Digit> Traits::scatterAxis() const {
  SmallVector<Digit> digits = digitsOf(FusionOp::kRow);
  for (UpdateOp update : updates) {
    if (update.getCollisions() != Collisions::atomic || update.getCombine() == Combine::set)
      continue;
    const Access target{.address = update.getAddress()};
    const Digit *axis = llvm::find_if(digits, [&](const Digit &digit) {
      return strideOf(target, FusionOp::kRow, digit.weight) == 0;
    });
    if (axis != digits.begin() && axis != digits.end())
      return *axis;
  }
  return std::nullopt;
}

std::optional<Digit> Traits::layerAxis() const {
  std::optional<Digit> axis = shortAxis();
  axis = axis ? axis : scatterAxis();
  axis = axis ? axis : stencilAxis();
  return axis ? axis : broadcastAxis();
}

const Access *Traits::contiguousAlong(int variable) const {
  int other = variable == FusionOp::kRow ? FusionOp::kColumn : FusionOp::kRow;
  const Access *found = llvm::find_if(accesses, [&](const Access &access) {
    return access.isHeavy && strideOf(access, variable) == 1 &&
           std::abs(strideOf(access, other)) > 1;
  });
  return found == accesses.end() ? nullptr : found;
}

std::optional<Digit> Traits::pairedAxis() const {
  auto variesOnlyWith = [&](const Formula &one, const Formula &other) {
    return llvm::any_of(accesses, [&](const Access &access) {
      return !access.isWrite && of(access.op).column && hasPlainAddress(access) &&
             strideOf(access, FusionOp::kRow, one) != 0 &&
             strideOf(access, FusionOp::kRow, other) == 0;
    });
  };
  SmallVector<Digit> digits = digitsOf(FusionOp::kRow);
  for (const Digit &axis : ArrayRef(digits).drop_front())
    if (variesOnlyWith(1, axis.weight) && variesOnlyWith(axis.weight, 1))
      return axis;
  return std::nullopt;
}

int Traits::rowsSharingGuide(int most) const {
  if (!guide || !hasPlainAddress(*guide) || strideOf(*guide, FusionOp::kRow) != 0)
    return 1;
  int64_t run = digitsOf(FusionOp::kRow).front().extent.knownDivisor();
  while (run % most != 0)
    --most;
  return most;
}

int Traits::interleavedRows() const {
  constexpr int64_t kMost = 15;
  int64_t count = digitsOf(FusionOp::kRow).front().extent.asConstant().value_or(0);
  return count <= kMost && strideOf(*guide, FusionOp::kColumn) == count ? int(count) : 0;
}

} // namespace solder::gpu
