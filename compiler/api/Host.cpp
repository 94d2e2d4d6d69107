// Reading and printing on the host. Layouts and dtypes are converted here, so neither compiles.

#include "compiler/api/Handle.h"
#include "compiler/api/Numbers.h"

#include <ostream>

namespace solder {
namespace {

using namespace detail;

/// The current stream, for a read that the host will wait for.
const Stream &streamToRead(const Stored &stored) {
  const Stream &stream = currentStream(*stored.device);
  if (stored.allocation)
    stored.allocation->awaitHome(Access::state(stream));
  return stream;
}

/// A tensor's elements where the host can read them, once the current stream is done.
class HostCopy {
public:
  explicit HostCopy(StoredRef tensor) : stored(std::move(tensor)) {
    const Stream &stream = streamToRead(*stored);
    origin = static_cast<const char *>(stored->data);
    if (Extent extent = stored->extent(); !stored->device->isHost() && extent.bytes() != 0) {
      size_t offset = reinterpret_cast<uintptr_t>(origin) - extent.begin;
      bytes.reset(new char[extent.bytes()]);
      stored->device->download(bytes.get(), origin - offset, extent.bytes(), stream.handle());
      origin = bytes.get() + offset;
    }
    stream.synchronize();
  }

  /// Writes the elements from `axis` on, in row-major order, and gives the end of what it wrote.
  char *copyTo(char *out, DType dtype, int axis = 0, int64_t offset = 0) const {
    if (axis + 1 == stored->rank && stored->strides[axis] == 1 && dtype == stored->dtype)
      return std::copy_n(at(offset), stored->sizes[axis] * bytesOf(dtype), out);
    if (axis < stored->rank) {
      for (int64_t i = 0; i < stored->sizes[axis]; ++i)
        out = copyTo(out, dtype, axis + 1, offset + i * stored->strides[axis]);
      return out;
    }
    if (dtype == stored->dtype)
      std::memcpy(out, at(offset), bytesOf(dtype));
    else
      storeElement(out, dtype, loadElement(at(offset), stored->dtype));
    return out + bytesOf(dtype);
  }

  void print(std::ostream &out, int axis = 0, int64_t offset = 0) const {
    if (axis == stored->rank) {
      std::visit([&](auto element) { printElement(out, element); },
                 loadElement(at(offset), stored->dtype));
      return;
    }
    constexpr int64_t kEdge = 3, kLongestWhole = 10;
    int64_t size = stored->sizes[axis];
    std::string separator = axis + 1 == stored->rank ? ", " : ",\n" + std::string(axis + 1, ' ');
    out << '[';
    for (int64_t i = 0; i < size; ++i) {
      if (i == kEdge && size > kLongestWhole) {
        out << separator << "...";
        i = size - kEdge;
      }
      out << (i == 0 ? "" : separator);
      print(out, axis + 1, offset + i * stored->strides[axis]);
    }
    out << ']';
  }

private:
  static void printElement(std::ostream &out, bool element) { out << (element ? "true" : "false"); }
  static void printElement(std::ostream &out, auto element) { out << element; }
  const char *at(int64_t offset) const { return origin + offset * bytesOf(stored->dtype); }

  StoredRef stored;
  std::unique_ptr<char[]> bytes;
  const char *origin;
};

} // namespace

void Tensor::to_bytes(void *host, size_t bytes, DType dtype) const {
  StoredRef stored = storedOf(*this);
  if (bytes != stored->elements() * size_of(dtype))
    throw Error("cannot read a tensor of " + std::to_string(stored->elements()) +
                " elements into room for " + std::to_string(bytes / size_of(dtype)));
  if (bytes != 0 && (dtype != stored->dtype || !stored->isDense())) {
    HostCopy(stored).copyTo(static_cast<char *>(host), dtype);
    return;
  }
  const Stream &stream = streamToRead(*stored);
  stored->device->download(host, stored->data, bytes, stream.handle());
  stream.synchronize();
}

std::ostream &operator<<(std::ostream &out, const Tensor &tensor) {
  StoredRef stored = storedOf(tensor);
  if (stored->elements() == 0)
    out << "[]";
  else
    HostCopy(stored).print(out);
  return out << ' ' << stored->dtype << tensor.shape() << " on " << stored->device->name();
}

} // namespace solder
