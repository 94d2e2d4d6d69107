#include "compiler/jit/FiniteCheck.h"

#include "compiler/trace/Builder.h"
#include "compiler/trace/Origins.h"
#include "runtime/FaultRecord.h"

#include <solder/error.h>

#include <algorithm>

namespace solder::jit {
namespace {

using trace::Family;
using trace::Node;
using trace::NodeId;
using trace::Op;

/// A blame is twice the node's number, and 1 more for a NaN. The lowest wins.
constexpr int64_t kNobody = INT32_MAX;

class Blamer {
public:
  explicit Blamer(const trace::Trace &trace) : trace(trace), b(trace), blames(trace.nodes.size()) {}

  /// A trace with the same inputs, and the outputs' lowest blame as its only output.
  trace::Trace finish() {
    for (NodeId id = 0; id < std::ssize(trace.nodes); ++id)
      if (!trace.nodes[id].isInCombiner)
        blames[id] = blameOf(id);
    Maybe lowest = nobody;
    for (NodeId output : trace.outputs)
      if (const Maybe &blame = blames[output])
        lowest = join(Op::minimum, lowest, lowestOf(*blame));
    b.output(lowest.value_or(nobody), "blame");
    return b.finish();
  }

private:
  /// Nothing stands for a blame that is nobody's, or a flag that is false.
  using Maybe = std::optional<NodeId>;

  /// An op that only moves elements can still overflow a number, which takes its dtype.
  bool canMake(const Node &node) const {
    const Family family = trace::familyOf(node.op);
    const bool onlyMoves = trace::isChoice(node.op) || family == Family::source ||
                           family == Family::view || family == Family::gather ||
                           family == Family::selection;
    const auto isNumber = [&](NodeId arg) { return trace.nodes[arg].isWeak; };
    return isFloat(node.dtype) && (!onlyMoves || std::ranges::any_of(node.args, isNumber));
  }

  NodeId number(int64_t value) {
    return b.add(Op::full, {}, {.value = value, .dtype = DType::i32});
  }
  Maybe join(Op op, Maybe x, Maybe y) { return x && y ? b.add(op, {*x, *y}) : x ? x : y; }
  NodeId unless(NodeId condition, Maybe excuse) {
    return excuse ? b.add(Op::logical_and, {condition, b.add(Op::logical_not, {*excuse})})
                  : condition;
  }

  /// The padding serves a tensor that is empty.
  NodeId lowestOf(NodeId blame) {
    const NodeId flat =
        b.add(Op::reshape, {blame}, {.shape = {Formula::product(b.node(blame).shape)}});
    return b.add(Op::min, {b.add(Op::pad, {flat}, {.axes = {{0}}, .after = 1, .value = kNobody})});
  }

  /// Where an op works element by element, so does its blame. Any other answers for all of each
  /// argument in every element.
  Maybe blameOf(NodeId id) {
    const Node &node = trace.nodes[id];
    const bool isByElement = trace::isElementwise(node.op) || node.op == Op::astype;
    if (node.op == Op::isnan || node.op == Op::isinf || node.op == Op::isfinite)
      return std::nullopt;
    Maybe blame, hadNan, hadInfinity;
    for (NodeId arg : node.args) {
      if (const Maybe &own = blames[arg]; own && (!trace::isChoice(node.op) || arg == node.args[0]))
        blame = join(Op::minimum, blame, isByElement ? *own : lowestOf(*own));
      if (!canMake(node) || !isFloat(trace.nodes[arg].dtype) || trace.nodes[arg].isInCombiner)
        continue;
      const auto test = [&](Op op) {
        const NodeId flags = b.add(op, {arg});
        return isByElement ? flags : b.add(Op::any, {flags});
      };
      hadNan = join(Op::logical_or, hadNan, test(Op::isnan));
      hadInfinity = join(Op::logical_or, hadInfinity, test(Op::isinf));
    }
    if (trace::isChoice(node.op) && (blames[node.args[1]] || blames[node.args[2]]))
      blame = join(Op::minimum, blame,
                   b.add(Op::where, {node.args[0], blames[node.args[1]].value_or(nobody),
                                     blames[node.args[2]].value_or(nobody)}));
    if (canMake(node)) {
      const NodeId madeNan = unless(b.add(Op::isnan, {id}), hadNan);
      const NodeId madeInfinity =
          unless(b.add(Op::isinf, {id}), join(Op::logical_or, hadNan, hadInfinity));
      const NodeId otherwise = b.add(Op::where, {madeInfinity, number(2 * int64_t(id)), nobody});
      blame = join(Op::minimum, blame,
                   b.add(Op::where, {madeNan, number(2 * int64_t(id) + 1), otherwise}));
    }
    if (!blame)
      return std::nullopt;
    // A float that is finite again has got over it. An integer or a bool can't show that.
    return isFloat(node.dtype) ? b.add(Op::where, {b.add(Op::isfinite, {id}), nobody, *blame})
                               : b.add(Op::broadcast_to, {*blame}, {.shape = node.shape});
  }

  const trace::Trace &trace;
  trace::Builder b;
  std::vector<Maybe> blames;
  const NodeId nobody = number(kNobody);
};

Options optionsOfCheck(const Options &options) {
  Options plain{.diskCache = options.diskCache};
  plain.compile.verify = options.compile.verify;
  return plain;
}

} // namespace

FiniteCheck::FiniteCheck(const trace::Trace &trace, runtime::Device &device, const Options &options)
    : blame(Blamer(trace).finish(), device, optionsOfCheck(options)) {}

void FiniteCheck::run(runtime::Views inputs, runtime::Stream stream) {
  runtime::Device &device = blame.device();
  if (device.captureOf(stream))
    throw Error("check_finite waits for each run, which it cannot do while a stream is captured");
  // The check reads elements that the program may never need, so its bad indices don't count.
  const std::shared_ptr<void> memory =
      device.allocateLasting(sizeof(runtime::FaultRecord) + sizeof(int32_t), /*zeroed=*/true);
  const runtime::TensorView result{static_cast<runtime::FaultRecord *>(memory.get()) + 1,
                                   DType::i32};
  blame.run(inputs, {&result, 1},
            {.stream = stream, .errorFlag = reinterpret_cast<uintptr_t>(memory.get())});
  int32_t code = 0;
  device.download(&code, result.data, sizeof code, stream);
  if (code != kNobody)
    throw Error(trace::describeOp(blame.trace().nodes.at(code / 2)) + ": it made " +
                (code % 2 == 1 ? "a NaN" : "an infinity") +
                " that reaches an output, so nothing was run (check_finite)");
}

} // namespace solder::jit
