// The graph is built node by node. A capture would need a stream, and could be broken by what other
// threads do meanwhile.

#include "runtime/cuda/Recordings.h"
#include "runtime/cuda/Modules.h"

namespace solder::runtime::cuda {
namespace {

class GraphRecording final : public Recording {
public:
  explicit GraphRecording(PrimaryContext &context) : context(context) {}
  GraphRecording(const GraphRecording &) = delete;
  GraphRecording &operator=(const GraphRecording &) = delete;

  /// The driver lets a launch that is under way finish.
  ~GraphRecording() override {
    CUcontext intact = context.ifIntact();
    if (!intact)
      return;
    SetupScope scope(intact);
    if (executable)
      cu.cuGraphExecDestroy(executable);
    if (graph)
      cu.cuGraphDestroy(graph);
  }

  void build(std::span<const Step> steps) {
    SetupScope scope(context.get());
    check(cu.cuGraphCreate(&graph, 0), "create a graph");
    for (const Step &step : steps)
      append(step);
    check(cu.cuGraphInstantiate(&executable, graph, 0), "instantiate a graph");
  }

  void change(size_t index, const Step &step) override {
    ContextScope scope(context.get());
    changeKernelNode(executable, nodes[index], step);
  }

  void launch(Stream stream) override {
    ContextScope scope(context.get());
    check(cu.cuGraphLaunch(executable, static_cast<CUstream>(stream)), "launch a graph");
  }

private:
  void append(const Step &step) {
    CUgraphNode previous = nodes.empty() ? nullptr : nodes.back();
    // With an older driver the step waits for the whole of the previous one, which is also right.
    const bool startsEarly = step.startsEarly && cu.cuGraphAddDependencies_v2;
    nodes.push_back(addKernelNode(graph, startsEarly ? nullptr : previous, step));
    if (!startsEarly)
      return;
    CUgraphEdgeData edge = {};
    edge.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
    edge.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
    check(cu.cuGraphAddDependencies_v2(graph, &previous, &nodes.back(), &edge, 1),
          "order a graph's kernels");
  }

  const Driver &cu = driver();
  PrimaryContext &context;
  /// The executable's nodes are named by this one's, so it stays.
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  std::vector<CUgraphNode> nodes;
};

} // namespace

std::unique_ptr<Recording> recordGraph(PrimaryContext &context, std::span<const Step> steps) {
  auto recording = std::make_unique<GraphRecording>(context);
  recording->build(steps);
  return recording;
}

} // namespace solder::runtime::cuda
