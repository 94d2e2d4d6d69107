#include "passes/gpu/Problem.h"

using namespace mlir;
using namespace solder::expr;

namespace solder::gpu {

Problem::Problem(FusionOp fusion, Sizes &sizes, Settings settings)
    : sizes(sizes), settings(settings), target(targetOf(fusion->getParentOfType<ModuleOp>())),
      traits(std::make_shared<Traits>(fusion, sizes)) {
  // The instances' blocks would not all fit the GPU at once.
  target.hasCooperativeLaunch &= !fusion.getInstances();
  exposeAlignment(fusion);
}

void Problem::exposeAlignment(FusionOp fusion) {
  if (sizes.reach() != Reach::exact && traits->rows == 1)
    return;
  int variable =
      traits->isElementwise() || !isContiguousAlongRow() ? FusionOp::kRow : FusionOp::kColumn;
  // Odd rows are peeled at full width, so they need no plans for the widths between.
  bool orLess = variable == FusionOp::kRow;
  Formulas wanted;
  if (auto digits = traits->digitsOf(variable); digits.size() > 1 || !traits->isElementwise())
    wanted.push_back(digits.front().extent);
  if (auto axis = traits->isElementwise() ? traits->transposedAxis() : std::nullopt)
    wanted.push_back(axis->extent);
  // The terms of all the addresses in one formula, so that the fusion is rewritten only once. Each
  // address gets a variable of its own, so that no terms cancel.
  Formula addresses;
  for (auto [number, access] : llvm::enumerate(traits->accesses))
    if (access.isHeavy && (traits->isElementwise() || traits->of(access.op).column))
      addresses = addresses + (access.address - access.address.constantTerm()) *
                                  Formula::variable(int(number), 2);
  wanted.push_back(addresses);
  for (const Formula &size : wanted)
    sizes.exposeMultiple(fusion, size, traits->vector, orLess);
  traits = std::make_shared<Traits>(fusion, sizes);
}

bool Problem::isContiguousAlongRow() const {
  if (!traits->guide || settings.batchInvariant || traits->walkers != 0)
    return true;
  int64_t alongRow = std::abs(traits->strideOf(*traits->guide, FusionOp::kColumn));
  int64_t acrossRows = std::abs(traits->strideOf(*traits->guide, FusionOp::kRow));
  // A stride of 0 is a broadcast or a gather, and says nothing of contiguity.
  return acrossRows == 0 || (alongRow == 0 ? acrossRows > 1 : alongRow <= acrossRows);
}

bool Problem::hasFewRows() const {
  constexpr int64_t kFew = 256;
  return traits->rows.isConstant() && traits->rows.constantTerm() <= kFew;
}

int64_t Problem::length() const {
  // A schedule for long rows wastes little on a few short ones, or where lanes run across rows.
  bool mayIgnore = sizes.reach() == Reach::widest ||
                   (sizes.reach() == Reach::wide && (hasFewRows() || !isContiguousAlongRow()));
  if (mayIgnore && !traits->columns.isConstant() && traits->walkers == 0)
    return 2 * kLongestBucket;
  return lengthBucket(traits->columns, sizes);
}

int64_t Problem::roughly(const Formula &count, int64_t ceiling) const {
  if (count.isConstant())
    return std::max<int64_t>(count.constantTerm(), 1);
  int64_t bound = 8;
  if (!sizes.atMost(count, ceiling))
    return 4 * ceiling;
  while (bound < ceiling && !sizes.atMost(count, bound))
    bound *= 4;
  return std::min(bound, ceiling);
}

int Problem::mostPoints() const {
  return std::clamp(kMaxInstructions / std::max(traits->cost, 1), 1, kMaxPoints);
}

} // namespace solder::gpu
