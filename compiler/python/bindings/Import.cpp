// Other libraries' arrays as tensors: shared through DLPack, or copied.

#include "compiler/python/bindings/Capsule.h"
#include "compiler/python/bindings/Casters.h"
#include "compiler/python/bindings/FastExchange.h"
#include "compiler/python/bindings/WithoutGil.h"

#include <nanobind/ndarray.h>

namespace solder::python {
namespace {

using namespace nb::literals;

/// Another library's array, for as long as Solder refers to it.
struct Loan {
  nb::ndarray<nb::ro> array;
  /// Set if the lender might reuse the memory while kernels in this stream still read it.
  std::optional<Stream> reader;
  DLManagedTensor description{};
  bool isUnflagged = false;

  Loan() = default;
  Loan(const Loan &) = delete;
  Loan &operator=(const Loan &) = delete;
  ~Loan() {
    if (!nb::is_alive())
      return;
    if (isUnflagged) {
      nb::gil_scoped_acquire acquired;
      unflaggedLoans().erase(unflaggedLoans().find(array.data()));
    }
    if (!reader)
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

/// The array, or a copy if it is one of NumPy's that DLPack or a kernel couldn't take: of the other
/// byte order, misaligned, or a field of records.
nb::object inNativeLayout(nb::handle array) {
  static const nb::handle kNumpyArray =
      nb::object(nb::module_::import_("numpy").attr("ndarray")).release();
  if (!nb::isinstance(array, kNumpyArray))
    return nb::borrow(array);
  nb::object dtype = array.attr("dtype");
  if (nb::cast<bool>(dtype.attr("isnative")) && nb::cast<bool>(array.attr("flags").attr("aligned")))
    return nb::borrow(array);
  return array.attr("astype")(dtype.attr("newbyteorder")("="));
}

} // namespace

Tensor fromDLPack(nb::handle array) {
  if (!nb::hasattr(array, "__dlpack__"))
    throw nb::type_error("from_dlpack needs an array with __dlpack__; asarray takes lists too");
  // DLPack would hand over the elements under the mask as well.
  if (nb::hasattr(array, "filled") || nb::hasattr(array, "get_mask"))
    throw nb::type_error(
        "a tensor has no mask; fill the masked array first, as with filled(value)");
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
  nb::object capsule = requestCapsule(array, stream);
  const uint64_t *flags = flagsOf(capsule);
  const bool isReadOnly = flags == nullptr || (*flags & kReadOnlyFlag) != 0;
  if (!nb::try_cast(capsule, loan->array))
    throw nb::buffer_error("__dlpack__ gave no DLPack capsule");
  if (flags == nullptr) {
    unflaggedLoans().insert(loan->array.data());
    loan->isUnflagged = true;
  }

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
  return isReadOnly ? tensor.read_only() : tensor;
}

Tensor argumentFrom(nb::handle array) { return fromDLPack(inNativeLayout(array)); }

Tensor copyOf(nb::handle array, const std::optional<Device> &device) {
  const Tensor shared =
      nb::isinstance<Tensor>(array) ? nb::cast<Tensor>(array) : argumentFrom(array);
  WithoutGil released;
  return device && *device != shared.device() ? shared.to(*device) : shared.copy();
}

void bindImport(nb::module_ &module) {
  module.def(
      "from_dlpack", [](nb::handle array) { return fromDLPack(array); },
      "Shares the memory of a NumPy, PyTorch, JAX or CuPy array.");
  module.def("_copy", [](nb::handle array, const std::string &device) {
    return copyOf(array, device.empty() ? std::nullopt : std::optional<Device>(device));
  });
}

} // namespace solder::python
