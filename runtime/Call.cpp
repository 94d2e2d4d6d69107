#include "runtime/Call.h"
#include "runtime/exec/Sizes.h"

#include <solder/error.h>

#include <deque>
#include <map>
#include <mutex>

namespace solder::runtime {
namespace {

/// Mapped memory is slow to get, so flags are cut from slabs. A kernel in flight may still raise a
/// flag that has been given back, so that word goes to the end of a long queue.
class FlagWords {
public:
  static FlagWords &instance() {
    static auto *words = new FlagWords;
    return *words;
  }

  /// Puts a lowered word in `slot`, unless another thread has.
  int32_t *provide(Device &device, std::atomic<int32_t *> &slot) {
    std::lock_guard lock(mutex);
    if (slot)
      return slot;
    std::deque<int32_t *> &queue = idle[&device];
    if (queue.size() < kSlabWords / 2) {
      auto *slab = static_cast<int32_t *>(device.allocateMapped(kSlabWords * sizeof(int32_t)));
      for (size_t i = 0; i < kSlabWords; ++i)
        queue.push_front(slab + i);
    }
    std::atomic_ref(*queue.front()).store(0);
    slot = queue.front();
    queue.pop_front();
    return slot;
  }

  void giveBack(Device &device, int32_t *word) {
    std::lock_guard lock(mutex);
    idle[&device].push_back(word);
  }

private:
  static constexpr size_t kSlabWords = 8192;
  std::mutex mutex;
  std::map<Device *, std::deque<int32_t *>> idle;
};

} // namespace

ErrorFlag::~ErrorFlag() {
  if (int32_t *held = word)
    FlagWords::instance().giveBack(device, held);
}

int32_t *ErrorFlag::address() {
  int32_t *held = word;
  return held ? held : FlagWords::instance().provide(device, word);
}

void ErrorFlag::check() {
  int32_t *held = word;
  if (held && std::atomic_ref(*held).load() != 0 && std::atomic_ref(*held).exchange(0) != 0)
    throw Error("an index of take or take_along_axis was out of range for its axis; the results "
                "that depend on it are unspecified");
}

std::vector<int64_t> evaluateShape(const Parameter &parameter, std::span<const int64_t> sizes) {
  std::vector<int64_t> shape;
  shape.reserve(parameter.shape.size());
  for (const Formula &dimension : parameter.shape)
    shape.push_back(dimension.evaluate(sizes).value_or(-1));
  if (!elementCount(shape))
    throw Error("with these sizes '" + parameter.name +
                "' would have a negative size or too many elements");
  return shape;
}

} // namespace solder::runtime
