#include "compiler/codegen/KernelNames.h"

#include "compiler/trace/Names.h"
#include "compiler/trace/Origins.h"
#include "dialects/kernel/KernelOps.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

using namespace mlir;

namespace solder::codegen {
namespace {

using trace::Op;

/// How much an op says about a kernel; 0 for nothing.
int weightOf(Op op) {
  constexpr std::array kCommonplace = {Op::add, Op::subtract, Op::multiply, Op::divide};
  const trace::Family family = trace::familyOf(op);
  if (op == Op::input || op == Op::constant || op == Op::scan_argument)
    return 0;
  if (family > trace::Family::view || op == Op::random_bits)
    return 4;
  if (family != trace::Family::elementwise)
    return 1;
  return llvm::is_contained(kCommonplace, op) || trace::isChoice(op) ? 2 : 3;
}

/// The few most telling ones, in their order.
std::string opsIn(const trace::Trace &trace, const std::vector<int> &nodes) {
  constexpr size_t kMostOps = 4;
  SmallVector<Op> ops;
  for (int id : nodes)
    if (const Op op = trace.nodes[id].op; weightOf(op) > 0 && !llvm::is_contained(ops, op))
      ops.push_back(op);
  while (ops.size() > kMostOps)
    ops.erase(std::ranges::min_element(ops.rbegin(), ops.rend(), {}, weightOf).base() - 1);
  std::string text;
  for (Op op : ops)
    (text += trace::nameOf(op)) += '_';
  return text.empty() ? "copy_" : text;
}

} // namespace

void nameKernels(ModuleOp module, const trace::Trace &trace,
                 const std::vector<KernelReport> &fusions) {
  int count = 0;
  for (auto kernel : module.getOps<func::FuncOp>())
    if (auto numbers = kernel->getAttrOfType<DenseI32ArrayAttr>(kernel::kFusionsAttr))
      kernel.setName("solder_" + opsIn(trace, fusions[numbers[0]].nodes) + std::to_string(count++));
}

void labelLaunches(Result &result, const trace::Trace &trace) {
  for (auto [launch, report] : llvm::zip_equal(result.plan.launches, result.kernels))
    launch.label = launch.entry + trace::placeOf(trace::originsOf(trace, report.nodes));
}

} // namespace solder::codegen
