#include "compiler/codegen/UpdatesInPlace.h"

#include "compiler/codegen/ScalarBody.h"
#include "compiler/codegen/Scattered.h"

using namespace mlir;
using namespace solder::expr;
using solder::trace::Node;
using solder::trace::NodeId;

namespace solder::codegen {
namespace {

/// The slice updates that make a node of an input; nothing unless they are small together.
SmallVector<NodeId> smallUpdatesOf(NodeId id, int input, const std::vector<Node> &nodes,
                                   const std::vector<bool> &isRounded, const Sizes &sizes) {
  constexpr int64_t kSmallShare = 8;
  auto elementsOf = [&](const Node &node) { return sizes.hint(Formula::product(node.shape)); };
  SmallVector<NodeId> updates;
  for (int64_t room = elementsOf(nodes[id]) / kSmallShare; nodes[id].op != trace::Op::input;
       id = nodes[id].args[0]) {
    const Node &node = nodes[id];
    if (!(node.isCopy || trace::isUpdate(node.op)) || !isRounded[id] ||
        nodes[node.args[0]].dtype != node.dtype || nodes[node.args[0]].shape != node.shape)
      return {};
    if (node.op != trace::Op::slice_update)
      continue;
    const Node &part = nodes[node.args[1]];
    room -= elementsOf(part);
    if (room < 0)
      return {};
    if (!llvm::is_contained(part.shape, Formula(0)))
      updates.push_back(id);
  }
  return nodes[id].value == trace::Scalar(int64_t(input)) ? updates : SmallVector<NodeId>();
}

} // namespace

std::vector<bool> findUpdatesInPlace(const Request &request, const std::vector<bool> &isRounded,
                                     const Sizes &sizes) {
  const trace::Trace &trace = *request.trace;
  std::vector<bool> isInPlace(trace.nodes.size());
  for (const runtime::Overlap &overlap : request.arrangement.overlaps)
    if (overlap.isExact)
      for (NodeId id : smallUpdatesOf(trace.outputs[overlap.output], overlap.input, trace.nodes,
                                      isRounded, sizes))
        isInPlace[id] = true;
  return isInPlace;
}

Value lowerUpdateInPlace(TensorBuilder &tensors, const Node &node, Value x, Value part) {
  const int axis = node.axes[0];
  Updates updates{part, tensors.fill({}, int64_t(0), DType::i64), axis, 1, indexOf(shapeOf(part))};
  updates.index[axis] = node.start + updates.index[axis] * node.step;
  Scattered target(tensors, node.shape, storedType(tensors.b, node.dtype));
  target.start(x);
  target.scatter(updates, Combine::set, Collisions::never);
  return target.finish(elementOf(x));
}

} // namespace solder::codegen
