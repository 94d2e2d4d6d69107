#include "dialects/expr/ExprOps.h"
#include "passes/Passes.h"
#include "passes/emit/Scalar.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

using namespace mlir;
using namespace solder::expr;

namespace solder {
#define GEN_PASS_DEF_CONTRACTSUMS
#include "passes/Passes.h.inc"
namespace {

struct ContractSums : impl::ContractSumsBase<ContractSums> {
  void runOnOperation() override {
    for (ReduceOp sum : getOperation().getOps<ReduceOp>()) {
      auto terms = sum.getSource().getDefiningOp<MapOp>();
      if (sum.getKind() != Reduction::sum || !terms || !terms->hasOneUse())
        continue;
      Emitter b(terms.getLoc(), terms);
      contractible({b, terms.getYielded()});
    }
  }
};

} // namespace
} // namespace solder
