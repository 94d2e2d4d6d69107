#include "passes/cpu/Kernels.h"

#include "passes/analysis/TimeModel.h"
#include "passes/emit/Instances.h"
#include "passes/emit/Repeats.h"
#include "passes/emit/Tuples.h"
#include "passes/host/HostCode.h"

#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace solder::cpu {
namespace {

/// Each instance is at least a task, however small, so a batch's tasks say little of its work.
int64_t busyThreadsOfBatch(expr::FusionOp fusion, const Schedule &schedule) {
  const Instances instances(fusion.getInstancesAttr());
  int64_t points = 0;
  for (size_t i = 0; i < instances.size(); ++i)
    points += instances.resolve(fusion.getRows() * fusion.getColumns(), i).constantTerm();
  return std::clamp<int64_t>(llvm::divideCeilSigned(points, schedule.taskPoints), 1, INT32_MAX);
}

void noteShareOfTraffic(func::FuncOp kernel, const FusionAnalysis &analysis, const Sizes &sizes) {
  DenseSet<Attribute> arguments;
  for (unsigned i = 0; i < kernel.getNumArguments(); ++i)
    arguments.insert(roleOf(kernel, i));
  const auto isUsed = [&](expr::BufferOp x) { return arguments.contains(argumentFor(x)); };
  SmallVector<double> shares;
  for (auto [own, all] : llvm::zip(trafficOf(analysis, sizes, isUsed), trafficOf(analysis, sizes)))
    shares.push_back(double(own) / double(std::max<int64_t>(all, 1)));
  kernel->setAttr(kTrafficShareAttr, Builder(kernel).getDenseF64ArrayAttr(shares));
}

} // namespace

Kernels::Kernels(expr::FusionOp fusion, Sizes &sizes, const Isa &isa, int &count)
    : fusion(fusion), analysis(fusion, sizes),
      schedule(chooseSchedule(analysis, sizes, isa, {.forced = fusion.getSchedule().value_or("")})),
      sizes(sizes), isa(isa), count(count) {}

void Kernels::emit(const Formula &tasks, function_ref<void(Context &)> body) {
  OpBuilder builder(fusion);
  KernelBuilder kernel(builder.cloneWithoutRegions(fusion), "kernel" + std::to_string(count++),
                       builder.getI64Type());
  Context context(kernel, analysis, schedule, isa, [&] {
    return laneIndexType ? laneIndexType : laneIndexType = indexTypeFor(fusion, sizes);
  });
  context.task =
      kernel.index.bind(kernel::BlockIdOp::create(kernel.b, builder.getI32Type()), tasks);
  body(context);
  if (context.hasStreamed)
    context.memory.finishStreams();
  kernel.function->setAttr(kernel::kSharedBytesAttr,
                           builder.getI64IntegerAttr(context.scratchBytes));
  if (fusion.getInstances())
    kernel.function->setAttr(kernel::kBusyThreadsAttr,
                             builder.getI64IntegerAttr(busyThreadsOfBatch(fusion, schedule)));
  if (schedule.isSplit)
    noteShareOfTraffic(kernel.function, analysis, sizes);
  kernel.finish(tasks, /*threads=*/1);
}

std::optional<Evaluator::Lookahead> Kernels::lookahead(int variable,
                                                       const Formula &distance) const {
  constexpr int64_t kPrefetchedBytes = 1 << 20;
  const auto isLarge = [](const Access &access) { return access.traffic >= kPrefetchedBytes; };
  if (llvm::none_of(analysis.accesses, isLarge))
    return std::nullopt;
  return Evaluator::Lookahead{variable, distance};
}

Kernels::Arrays Kernels::allocate(ValueRange examples, const Formula &elements) {
  return llvm::map_to_vector(examples, [&](Value example) {
    return createTemporary(fusion->getParentOfType<ModuleOp>(),
                           storable(getElementTypeOrSelf(example)), elements);
  });
}

Span Kernels::spanIn(Context &context, expr::BufferOp array, const Formula &position) const {
  return context.spanAt(host::pointerTo(context.b, context.kernel.buffer(array)),
                        array.getType().getElementType(), position, schedule.rows.lanes);
}

void Kernels::store(Context &context, ValueRange values, const Arrays &arrays,
                    const Formula &position) const {
  for (auto [value, array] : llvm::zip_equal(values, arrays)) {
    const Span span = spanIn(context, array, position);
    context.memory.store(Scalar(context.b, value).to(span.element), span);
  }
}

Values Kernels::load(Context &context, ValueRange examples, const Arrays &arrays,
                     const Formula &position) const {
  Values values;
  for (auto [example, array] : llvm::zip_equal(examples, arrays))
    values.push_back(Scalar(context.b, context.memory.load(spanIn(context, array, position)))
                         .to(getElementTypeOrSelf(example)));
  return values;
}

} // namespace solder::cpu
