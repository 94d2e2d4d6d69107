// The Python side of DLPack: capsules, and the order of two libraries' streams.

#include "compiler/python/bindings/Casters.h"
#include "compiler/python/bindings/FastExchange.h"
#include "compiler/python/bindings/WithoutGil.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>

namespace solder::python {
namespace {

using namespace nb::literals;
using DevicePair = std::pair<int, int>;

// How the protocol names CUDA's legacy default stream, and asks for no ordering at all.
constexpr intptr_t kDefaultStream = 1, kNoOrdering = -1;

intptr_t numberOf(void *stream) {
  return stream != nullptr ? reinterpret_cast<intptr_t>(stream) : kDefaultStream;
}

/// Another library's array, for as long as Solder refers to it.
struct Loan {
  nb::ndarray<nb::ro> array;
  /// Set if the lender might reuse the memory while kernels in this stream still read it.
  std::optional<Stream> reader;
  DLManagedTensor description{};

  Loan() = default;
  Loan(const Loan &) = delete;
  Loan &operator=(const Loan &) = delete;
  ~Loan() {
    if (!reader || !nb::is_alive())
      return;
    try {
      // A stream of its own, so that the reader's errors stay for whoever reads its results.
      Stream waiter = Stream::create(reader->device());
      waiter.wait_for(*reader);
      waiter.synchronize();
    } catch (const Error &) { // NOLINT(bugprone-empty-catch): the next use of the device says why.
    }
  }
};

bool worksInStream(nb::handle array, int index, const Stream &stream) {
  const FastExchange *table = FastExchange::of(array);
  void *theirs = nullptr;
  if (table != nullptr && table->currentStream(kDLCUDA, index, &theirs) != 0)
    throw nb::python_error();
  return table != nullptr && numberOf(theirs) == numberOf(stream.handle());
}

nb::object requestCapsule(nb::handle array, nb::handle stream) {
  try {
    return array.attr("__dlpack__")("stream"_a = stream, "max_version"_a = nb::make_tuple(1, 0));
  } catch (const nb::python_error &error) {
    if (!error.matches(PyExc_TypeError))
      throw;
    return array.attr("__dlpack__")("stream"_a = stream); // The protocol before DLPack 1.0.
  }
}

DevicePair dlpackDevice(const Tensor &tensor) {
  const std::string &name = tensor.device().name();
  if (tensor.device().is_host())
    return {kDLCPU, 0};
  return {kDLCUDA, std::stoi(name.substr(name.find(':') + 1))};
}

/// Evaluates the tensor, and makes the consumer's stream wait for it.
DLManagedTensor *share(const Tensor &tensor, std::optional<intptr_t> consumer) {
  WithoutGil released;
  WithoutGil::evaluate(tensor);
  Stream ours = Stream::current(tensor.device());
  intptr_t theirs = consumer.value_or(kDefaultStream);
  if (tensor.device().is_host())
    ours.synchronize(); // Reports an index out of range.
  else if (theirs != kNoOrdering && theirs != numberOf(ours.handle()))
    Stream::borrow(reinterpret_cast<void *>(theirs), tensor.device())
        .wait_for(ours); // NOLINT(*-int-to-ptr)
  return tensor.to_dlpack();
}

nb::object toCapsule(Tensor tensor, std::optional<intptr_t> stream, nb::handle maxVersion,
                     std::optional<DevicePair> wanted, std::optional<bool> copy) {
  bool moves = wanted && *wanted != dlpackDevice(tensor);
  if (moves && (copy == false || wanted->first != kDLCPU))
    throw nb::buffer_error(
        ("the tensor is on " + tensor.device().name() + ", and can only be copied to the CPU")
            .c_str());
  if (moves || copy == true) {
    WithoutGil released;
    tensor = tensor.to(moves ? Device("cpu") : tensor.device());
  }
  DLManagedTensor *managed = share(tensor, stream);
  nb::capsule owner(managed, [](void *pointer) noexcept {
    auto *self = static_cast<DLManagedTensor *>(pointer);
    self->deleter(self);
  });
  // nanobind writes the versioned capsule, in which the consumer may write to the memory.
  const DLTensor &view = managed->dl_tensor;
  std::vector<size_t> shape(view.shape, view.shape + view.ndim);
  nb::ndarray<nb::array_api> array(static_cast<char *>(view.data) + view.byte_offset, shape.size(),
                                   shape.data(), owner, view.strides,
                                   {view.dtype.code, view.dtype.bits, view.dtype.lanes},
                                   view.device.device_type, view.device.device_id);
  return nb::cast(array, nb::rv_policy::reference).attr("__dlpack__")("max_version"_a = maxVersion);
}

} // namespace

Tensor fromDLPack(nb::handle array) {
  if (!nb::hasattr(array, "__dlpack__"))
    throw nb::type_error("from_dlpack needs an array with __dlpack__; asarray takes lists too");
  // PyTorch's export leaves out a view's pending negation.
  if (nb::hasattr(array, "is_neg") && nb::cast<bool>(array.attr("is_neg")()))
    return fromDLPack(array.attr("resolve_neg")());
  auto loan = std::make_shared<Loan>();
  nb::object place = array.attr("__dlpack_device__")();
  int index = nb::cast<int>(place[1]);
  nb::object stream = nb::none();
  if (nb::cast<int>(nb::int_(place[0])) == kDLCUDA) {
    Stream ours = Stream::current(Device("cuda:" + std::to_string(index)));
    stream = nb::int_(numberOf(ours.handle()));
    if (!worksInStream(array, index, ours))
      loan->reader = ours;
  }
  if (!nb::try_cast(requestCapsule(array, stream), loan->array))
    throw nb::buffer_error("__dlpack__ gave no DLPack capsule");

  const auto &lent = loan->array;
  DLTensor &view = loan->description.dl_tensor;
  view.data = const_cast<void *>(lent.data());
  view.device = {static_cast<DLDeviceType>(lent.device_type()), lent.device_id()};
  view.ndim = static_cast<int>(lent.ndim());
  view.dtype = {lent.dtype().code, lent.dtype().bits, lent.dtype().lanes};
  view.shape = const_cast<int64_t *>(lent.shape_ptr());
  view.strides = const_cast<int64_t *>(lent.stride_ptr());
  using Owner = std::shared_ptr<Loan>;
  auto owner = std::make_unique<Owner>(loan);
  loan->description.manager_ctx = owner.get();
  loan->description.deleter = [](DLManagedTensor *self) {
    WithoutGil::drop(std::move(*std::unique_ptr<Owner>(static_cast<Owner *>(self->manager_ctx))));
  };
  Tensor tensor = Tensor::from_dlpack(&loan->description);
  std::ignore = owner.release();
  return tensor;
}

void bindExchange(nb::module_ &module, nb::class_<Tensor> &tensor) {
  tensor.def("__dlpack_device__", dlpackDevice)
      .def("__dlpack__", toCapsule, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none());
  module.def(
      "from_dlpack", [](nb::handle array) { return fromDLPack(array); },
      "Shares the memory of a NumPy, PyTorch, JAX or CuPy array.");
}

} // namespace solder::python
