// Computing values into memory.

#include "compiler/api/Claim.h"
#include "compiler/api/Evaluation.h"
#include "compiler/api/Numbers.h"

#include <algorithm>

namespace solder {
namespace {

using namespace detail;

/// The value that an assignment stores, with its target's dtype and shape.
ValueRef assignedValue(const Assignment &assignment) {
  const Tensor &target = assignment.target;
  ValueRef value = valueOf(assignment.value);
  if (value->op == trace::Op::constant)
    checkFits("assign", target.dtype(), value->number());
  if (value->isWeak)
    value = valueOf(astype(assignment.value, target.dtype()));
  if (value->dtype != target.dtype())
    throw Error("assign: the target is " + std::string(nameOf(target.dtype())) + " and the value " +
                std::string(nameOf(value->dtype)) + "; convert it with astype");
  try {
    if (Tracing::current())
      return valueOf(broadcast_to(tensorOf(std::move(value)), target.shape()));
    if (assignment.value.shape() == target.shape())
      return value;
    return broadcastLike(std::move(value), target);
  } catch (const Error &error) {
    throw Error(std::string("assign: ") + error.what());
  }
}

/// Makes the values read their targets, where they now lie. Other code may reuse a borrowed one, so
/// that stands in only for a value whose inputs are gone.
void moveToTargets(const Graph &graph, std::span<const ValueRef> roots,
                   const std::vector<Tensor> &targets) {
  auto isBorrowed = [](const Tensor &target) { return handleOf(target).stored()->isBorrowed; };
  std::vector<bool> isLost;
  if (std::ranges::any_of(targets, isBorrowed))
    isLost = graph.rootsReading(targets);
  for (bool borrowed : {true, false}) // A value with targets of both kinds ends at Solder's own.
    for (size_t i = 0; i < roots.size(); ++i)
      if (isBorrowed(targets[i]) == borrowed && (!borrowed || isLost[i]))
        Value::makeRead(roots[i], handleOf(targets[i]).stored());
}

/// False, with nothing written, if another thread changed the graph meanwhile.
bool tryToAssign(std::span<const ValueRef> roots, const std::vector<Tensor> &targets) {
  Evaluation evaluation(roots, handleOf(targets[0]).device(), /*runs=*/true);
  for (const Tensor &target : targets)
    evaluation.call.addOutput(*handleOf(target).stored());
  if (!evaluation.carried.empty())
    evaluation.allocateOutputs();
  evaluation.variant->compileFirstPlan(evaluation.call);
  const Claim claim(&evaluation.graph, Read::of(targets));
  if (!claim.isHeld())
    return false;
  Value::preserveReads(claim.overwritten(),
                       [&](const Value &read) { return evaluation.graph.isNeededLater(read); });
  evaluation.variant->run(evaluation.call, [&] {
    moveToTargets(evaluation.graph, roots, targets);
    evaluation.settleCarried();
  });
  return true;
}

/// Null for a tensor that is neither stored nor a parameter of the function that is being traced.
std::optional<WriteTarget> writeTargetOf(const Tensor &tensor) {
  const Handle &handle = handleOf(tensor);
  const ValueRef value = handle.pendingValue();
  if (!value)
    return WriteTarget{handle.stored()};
  if (value->op != trace::Op::input || value->tracing == 0 || value->isWeak)
    return std::nullopt;
  return WriteTarget{nullptr, size_t(std::get<int64_t>(value->number()))};
}

void recordWrites(Tracing &tracing, std::span<const Assignment> assignments) {
  std::vector<Tensor> values;
  for (const Assignment &assignment : assignments) {
    checkWriteIsSeen("assign", assignment.target);
    if (handleOf(assignment.target).madeIn != tracing.id)
      evalOn(assignment.target, tracing.device);
    if (!writeTargetOf(assignment.target))
      throw Error("assign: a compiled function can write only to its tensor parameters, and to "
                  "tensors that it captures");
    values.push_back(astype(tensorOf(assignedValue(assignment)), assignment.target.dtype()));
  }
  for (size_t i = 0; i < values.size(); ++i) {
    if (std::optional<size_t> known = tracing.findTarget(assignments[i].target)) {
      tracing.assigned[*known] = values[i];
    } else if (std::optional<WriteTarget> target = writeTargetOf(assignments[i].target)) {
      tracing.targets.push_back(*target);
      tracing.assigned.push_back(values[i]);
    }
  }
}

void assignAll(std::span<const Assignment> assignments) {
  if (Tracing *tracing = Tracing::current())
    return recordWrites(*tracing, assignments);
  if (assignments.empty())
    return;
  std::vector<Tensor> targets;
  for (const Assignment &assignment : assignments) {
    checkWriteIsSeen("assign", assignment.target);
    eval(assignment.target);
    if (!assignment.target.is_stored())
      throw Error("assign: the target is a scalar, which has no memory");
    targets.push_back(assignment.target);
  }
  std::vector<ValueRef> roots(assignments.size());
  std::ranges::transform(assignments, roots.begin(), assignedValue);
  while (!tryToAssign(roots, targets))
    continue;
}

} // namespace

std::optional<size_t> Tracing::findTarget(const Tensor &tensor) const {
  const std::optional<WriteTarget> own = targets.empty() ? std::nullopt : writeTargetOf(tensor);
  for (size_t i = 0; own && i < targets.size(); ++i) {
    const StoredRef &theirs = targets[i].captured;
    if (!own->captured || !theirs) {
      if (own->captured == theirs && own->parameter == targets[i].parameter)
        return i;
    } else if (own->captured->isSameAs(*theirs)) {
      return i;
    } else if (own->captured->extent().meets(theirs->extent())) {
      throw Error("a compiled function has assigned to a tensor, and now uses another view of its "
                  "memory; use the same tensor for both, with `at` for a part of it");
    }
  }
  return std::nullopt;
}

void assign(const std::vector<Assignment> &assignments) { assignAll(assignments); }
void assign(std::initializer_list<Assignment> assignments) { assignAll(assignments); }

void Tensor::assign(Tensor value) const & { solder::assign({{*this, std::move(value)}}); }
void Tensor::assign(Tensor value) && { solder::assign({{std::move(*this), std::move(value)}}); }

} // namespace solder
