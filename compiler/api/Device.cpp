#include "compiler/api/Access.h"
#include "runtime/IndexErrors.h"
#include "runtime/Mutex.h"
#include "runtime/PerThread.h"

#include <map>

namespace solder {
namespace {

using detail::Access;
using detail::StreamState;

thread_local const StreamScope *innermostScope = nullptr;

bool isPerThread(runtime::Stream handle) {
  constexpr uintptr_t kStreamPerThread = 2; // CU_STREAM_PER_THREAD
  return reinterpret_cast<uintptr_t>(handle) == kStreamPerThread;
}

/// One state for each borrowed handle, which outlives the `Stream` objects that refer to it.
class BorrowedStreams {
public:
  const Stream &get(runtime::Device &device, runtime::Stream handle) {
    auto found = streams.find({&device, handle});
    if (found != streams.end())
      return found->second;
    auto state = std::make_shared<StreamState>(device, handle, /*isOwned=*/false);
    return streams.emplace(std::pair(&device, handle), Access::wrap(std::move(state)))
        .first->second;
  }

private:
  std::map<std::pair<runtime::Device *, runtime::Stream>, Stream> streams;
};

const Stream &borrowedStream(runtime::Device &device, runtime::Stream handle) {
  if (isPerThread(handle))
    return runtime::perThread<BorrowedStreams>().get(device, handle);
  thread_local const Stream *last = nullptr;
  if (last && &Access::state(*last).device == &device && Access::state(*last).handle == handle)
    return *last;

  static auto *mutex = new runtime::Mutex;
  static auto *shared = new BorrowedStreams;
  std::lock_guard lock(*mutex);
  last = &shared->get(device, handle);
  return *last;
}

/// `cudaStreamPerThread` is the calling thread's, whichever thread borrowed it.
const Stream &inThisThread(const Stream &stream) {
  StreamState &state = Access::state(stream);
  return isPerThread(state.handle) ? borrowedStream(state.device, state.handle) : stream;
}

} // namespace

const StreamScope *detail::currentScope(const runtime::Device &device) {
  const StreamScope *scope = innermostScope;
  while (scope && &Access::state(Access::stream(*scope)).device != &device)
    scope = Access::outer(*scope);
  return scope;
}

const Stream &detail::currentStream(runtime::Device &device) {
  const StreamScope *scope = currentScope(device);
  return scope ? Access::stream(*scope) : borrowedStream(device, nullptr);
}

Device::Device() : impl(&runtime::Device::preferred()) {}
Device::Device(const std::string &name) : impl(&runtime::Device::named(name)) {}

std::vector<Device> Device::present() {
  std::vector<std::string> names = runtime::Device::present();
  return {names.begin(), names.end()};
}

const std::string &Device::name() const { return impl->name(); }
bool Device::is_host() const { return impl->isHost(); }

Stream Stream::create(Device device) {
  runtime::Device &impl = Access::impl(device);
  auto state = std::make_shared<StreamState>(impl, impl.createStream(), /*isOwned=*/true);
  // Memory that was used in the stream holds the state too, until it sees that the stream has
  // ended.
  return Stream({state.get(), [state](StreamState *) mutable {
                   std::exchange(state, nullptr)->isClosed = true;
                 }});
}

Stream Stream::borrow(void *handle, Device device) {
  return borrowedStream(Access::impl(device), device.is_host() ? nullptr : handle);
}

Stream Stream::current(Device device) { return detail::currentStream(Access::impl(device)); }
Device Stream::device() const { return Access::wrap(state->device); }
void *Stream::handle() const { return state->handle; }

void Stream::synchronize() const {
  Access::state(inThisThread(*this)).enter();
  state->device.synchronize(state->handle);
  runtime::reportIndexErrors(state->device, state->handle);
}

void Stream::wait_for(const Stream &other) const {
  if (other.device() == device())
    state->device.order(other.handle(), handle());
  else if (!other.device().is_host())
    throw Error("wait_for: a stream of " + device().name() + " cannot wait for one of " +
                other.device().name() + "; synchronize that one");
}

StreamScope::StreamScope(const Stream &stream, void *workspace, size_t workspace_bytes)
    : stream(inThisThread(stream)), workspace(workspace), workspaceBytes(workspace_bytes),
      outer(std::exchange(innermostScope, this)) {}

StreamScope::~StreamScope() {
  // Scopes on the heap, as in a language binding, may end in any order.
  for (const StreamScope **link = &innermostScope; *link;
       link = &const_cast<StreamScope *>(*link)->outer) {
    if (*link == this) {
      *link = outer;
      return;
    }
  }
}

} // namespace solder
