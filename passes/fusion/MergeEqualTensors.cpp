// MLIR's own CSE leaves a region out of an op's hash. Many maps of one operand, such as `x * 1`,
// `x * 2`, ..., would all be compared with each other.

#include "dialects/expr/ExprOps.h"
#include "passes/Passes.h"

#include <unordered_map>

using namespace mlir;
using namespace solder::expr;

namespace solder {
#define GEN_PASS_DEF_MERGEEQUALTENSORS
#include "passes/Passes.h.inc"
namespace {

using Equivalence = OperationEquivalence;

size_t hashOf(Operation &op) {
  llvm::hash_code hash =
      Equivalence::computeHash(&op, Equivalence::directHashValue, Equivalence::ignoreHashValue,
                               Equivalence::IgnoreLocations);
  for (Region &region : op.getRegions())
    for (Operation &inner : region.getOps())
      hash = llvm::hash_combine(hash, Equivalence::computeHash(&inner, Equivalence::ignoreHashValue,
                                                               Equivalence::ignoreHashValue,
                                                               Equivalence::IgnoreLocations));
  return hash;
}

struct MergeEqualTensors : impl::MergeEqualTensorsBase<MergeEqualTensors> {
  void runOnOperation() override {
    std::unordered_map<size_t, SmallVector<Operation *, 1>> seen;
    for (Operation &op : llvm::make_early_inc_range(*getOperation().getBody())) {
      if (!isPure(&op))
        continue;
      auto &alike = seen[hashOf(op)];
      auto *equal = llvm::find_if(alike, [&](Operation *other) {
        return Equivalence::isEquivalentTo(other, &op, Equivalence::IgnoreLocations);
      });
      if (equal == alike.end()) {
        alike.push_back(&op);
        continue;
      }
      op.replaceAllUsesWith(*equal);
      op.erase();
    }
  }
};

} // namespace
} // namespace solder
