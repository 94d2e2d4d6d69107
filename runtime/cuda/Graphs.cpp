#include "runtime/cuda/Graphs.h"

namespace solder::runtime::cuda {
namespace {

using Held = std::shared_ptr<const void>;

struct Graveyard {
  std::mutex mutex;
  std::vector<std::unique_ptr<Held>> objects;
};

Graveyard &graveyard() {
  static auto *instance = new Graveyard;
  return *instance;
}

void CUDA_CB bury(void *object) {
  std::lock_guard lock(graveyard().mutex);
  graveyard().objects.emplace_back(static_cast<Held *>(object));
}

} // namespace

Capture captureIn(PrimaryContext &context, CUstream stream) {
  if (!stream || stream == CU_STREAM_LEGACY)
    return {};
  ContextScope scope(context.forWorkIn(stream));
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t id = 0;
  CUgraph graph = nullptr;
  check(driver().streamGetCaptureInfo(stream, &status, &id, &graph, nullptr, nullptr),
        "query the stream");
  if (status == CU_STREAM_CAPTURE_STATUS_INVALIDATED)
    fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "use the stream");
  return status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? Capture{id, graph} : Capture{};
}

void holdInGraph(PrimaryContext &context, CUgraph graph, std::shared_ptr<const void> object) {
  const Driver &cu = driver();
  SetupScope scope(context.get());
  auto held = std::make_unique<Held>(std::move(object));
  CUuserObject user = nullptr;
  check(cu.cuUserObjectCreate(&user, held.get(), bury, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
        "create a graph's user object");
  std::ignore = held.release();
  CUresult result = cu.cuGraphRetainUserObject(graph, user, 1, CU_GRAPH_USER_OBJECT_MOVE);
  if (result != CUDA_SUCCESS)
    cu.cuUserObjectRelease(user, 1);
  check(result, "attach an object to a graph");
}

void releaseWhatGraphsHeld() {
  std::vector<std::unique_ptr<Held>> dying;
  std::lock_guard lock(graveyard().mutex);
  dying.swap(graveyard().objects);
}

} // namespace solder::runtime::cuda
