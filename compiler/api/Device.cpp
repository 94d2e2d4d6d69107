#include "compiler/api/Access.h"

#include <map>
#include <mutex>
#include <thread>

namespace solder {
namespace {

using detail::Access;
using detail::StreamState;

thread_local const StreamScope *innermostScope = nullptr;

/// One state for each handle, so that an error outlives the `Stream` object through which it arose.
const Stream &borrowedStream(runtime::Device &device, runtime::Stream handle) {
  struct Table {
    std::mutex mutex;
    std::map<std::tuple<runtime::Device *, runtime::Stream, std::thread::id>, Stream> streams;
  };
  static auto *table = new Table;
  thread_local const Stream *last = nullptr;
  if (last && &Access::state(*last).device == &device && Access::state(*last).handle == handle)
    return *last;

  std::lock_guard lock(table->mutex);
  constexpr uintptr_t kStreamPerThread = 2; // CU_STREAM_PER_THREAD
  bool isPerThread = reinterpret_cast<uintptr_t>(handle) == kStreamPerThread;
  std::tuple key(&device, handle, isPerThread ? std::this_thread::get_id() : std::thread::id());
  auto found = table->streams.find(key);
  if (found == table->streams.end()) {
    auto state = std::make_shared<StreamState>(device, handle, /*isOwned=*/false);
    found = table->streams.emplace(key, Access::wrap(std::move(state))).first;
  }
  last = &found->second;
  return *last;
}

} // namespace

detail::StreamState::~StreamState() {
  if (isOwned)
    device.destroyStream(handle);
}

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
  return Stream(std::make_shared<StreamState>(impl, impl.createStream(), /*isOwned=*/true));
}

Stream Stream::borrow(void *handle, Device device) {
  return borrowedStream(Access::impl(device), device.is_host() ? nullptr : handle);
}

Stream Stream::current(Device device) { return detail::currentStream(Access::impl(device)); }
Device Stream::device() const { return Access::wrap(state->device); }
void *Stream::handle() const { return state->handle; }

void Stream::synchronize() const {
  state->device.synchronize(state->handle);
  state->errorFlag->check();
}

void Stream::wait_for(const Stream &other) const {
  if (other.device() == device())
    state->device.order(other.handle(), handle());
  else if (!other.device().is_host())
    throw Error("wait_for: a stream of " + device().name() + " cannot wait for one of " +
                other.device().name() + "; synchronize that one");
}

StreamScope::StreamScope(const Stream &stream, void *workspace, size_t workspace_bytes)
    : stream(stream), workspace(workspace), workspaceBytes(workspace_bytes),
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
