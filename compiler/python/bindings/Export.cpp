// Tensors for other libraries: DLPack capsules, and the order of the two streams.

#include "compiler/python/bindings/Capsule.h"
#include "compiler/python/bindings/Casters.h"
#include "compiler/python/bindings/WithoutGil.h"

#include <dlpack/dlpack.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>

#include <algorithm>

namespace solder::python {
namespace {

using namespace nb::literals;
using DevicePair = std::pair<int, int>;

DevicePair dlpackDevice(const Tensor &tensor) {
  const std::string &name = tensor.device().name();
  if (tensor.device().is_host())
    return {kDLCPU, 0};
  return {kDLCUDA, std::stoi(name.substr(name.find(':') + 1))};
}

/// Whether a consumer would take read-only memory for writable, for want of a flag.
bool wouldLoseProtection(const Tensor &tensor, bool hasFlags) {
  return tensor.is_read_only() && !hasFlags && !unflaggedLoans().contains(tensor.data());
}

/// PyTorch ends the process on meeting one.
bool hasNegativeStride(const Tensor &tensor) {
  return tensor.is_stored() && std::ranges::any_of(tensor.strides(), [](auto x) { return x < 0; });
}

/// Makes the consumer's stream wait for the tensor, and its memory wait for that stream.
DLManagedTensor *share(const Tensor &tensor, std::optional<intptr_t> consumer) {
  WithoutGil released;
  eval(tensor);
  Stream ours = Stream::current(tensor.device());
  intptr_t number = consumer.value_or(kDefaultStream);
  if (tensor.device().is_host() || number == kNoOrdering || number == numberOf(ours.handle()))
    return tensor.to_dlpack_for_reading();
  // NOLINTNEXTLINE(*-int-to-ptr)
  Stream theirs = Stream::borrow(reinterpret_cast<void *>(number), tensor.device());
  theirs.wait_for(ours);
  StreamScope scope(theirs);
  return tensor.to_dlpack_for_reading();
}

nb::object capsuleOf(DLManagedTensor *managed, nb::handle maxVersion) {
  nb::capsule owner(managed, [](void *pointer) noexcept {
    auto *self = static_cast<DLManagedTensor *>(pointer);
    self->deleter(self);
  });
  const DLTensor &view = managed->dl_tensor;
  std::vector<size_t> shape(view.shape, view.shape + view.ndim);
  nb::ndarray<nb::array_api> array(static_cast<char *>(view.data) + view.byte_offset, shape.size(),
                                   shape.data(), owner, view.strides,
                                   {view.dtype.code, view.dtype.bits, view.dtype.lanes},
                                   view.device.device_type, view.device.device_id);
  return nb::cast(array, nb::rv_policy::reference).attr("__dlpack__")("max_version"_a = maxVersion);
}

nb::object toCapsule(Tensor tensor, std::optional<intptr_t> stream,
                     std::optional<std::pair<int, int>> maxVersion,
                     std::optional<DevicePair> wanted, std::optional<bool> copy) {
  bool moves = wanted && *wanted != dlpackDevice(tensor);
  if (moves && (copy == false || wanted->first != kDLCPU))
    throw nb::buffer_error(
        ("the tensor is on " + tensor.device().name() + ", and can only be copied to the CPU")
            .c_str());
  const bool mustCopy = wouldLoseProtection(tensor, maxVersion && maxVersion->first >= 1);
  if (mustCopy && copy == false)
    throw nb::buffer_error("the tensor is read-only, which a capsule from before DLPack 1.0 cannot "
                           "say, so it can only be copied");
  const bool isCopied = moves || mustCopy || copy.value_or(hasNegativeStride(tensor));
  if (isCopied) {
    WithoutGil released;
    tensor = moves ? tensor.to("cpu") : tensor.copy();
    if (tensor.is_read_only()) // It is broadcast, and this gives each element its own memory.
      tensor = astype(tensor, tensor.dtype());
  }
  nb::object capsule = capsuleOf(share(tensor, stream), nb::cast(maxVersion));
  if (uint64_t *flags = flagsOf(capsule))
    *flags = (tensor.is_read_only() ? kReadOnlyFlag : 0) | (isCopied ? kCopiedFlag : 0);
  return capsule;
}

} // namespace

void bindExport(nb::class_<Tensor> &tensor) {
  tensor.def("__dlpack_device__", dlpackDevice)
      .def("__dlpack__", toCapsule, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none());
}

} // namespace solder::python
