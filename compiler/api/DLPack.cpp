#include "compiler/api/Handle.h"
#include "runtime/CBoundary.h"

namespace solder {
namespace {

using namespace detail;

Device deviceOf(const DLTensor &tensor, const std::optional<Device> &host) {
  const DLDevice where = tensor.device;
  // DLPack gives managed memory the device number 0, wherever it is.
  if (where.device_type == kDLCUDAManaged && tensor.data)
    return Access::wrap(runtime::Device::holding(tensor.data));
  if (where.device_type == kDLCUDA || where.device_type == kDLCUDAManaged)
    return "cuda:" + std::to_string(where.device_id);
  if (where.device_type != kDLCPU && where.device_type != kDLCUDAHost)
    throw Error("from_dlpack: Solder has no device of DLPack type " +
                std::to_string(where.device_type));
  if (host && !host->is_host())
    throw Error("from_dlpack: the tensor is in host memory, not on " + host->name());
  return host ? *host : Device("cpu");
}

/// Calls the producer's deleter, once it has been given a tensor.
struct Import {
  DLManagedTensor *tensor = nullptr;
  ~Import() {
    if (tensor && tensor->deleter)
      tensor->deleter(tensor);
  }
};

struct Export {
  Stored stored;
  DLManagedTensor managed = {};
};

} // namespace

Tensor Tensor::from_dlpack(DLManagedTensor *tensor, std::optional<Device> host) {
  constexpr std::string_view kName = "from_dlpack";
  if (!tensor)
    throw Error("from_dlpack: the tensor is null");
  const DLTensor &from = tensor->dl_tensor;
  if (from.ndim < 0 || (from.ndim > 0 && !from.shape))
    throw Error("from_dlpack: the tensor has no valid shape");
  Stored layout = denseLayout(kName, Access::impl(deviceOf(from, host)),
                              runtime::fromDLPack(from.dtype), std::span(from.shape, from.ndim));
  auto import = std::make_shared<Import>();
  layout.owner = import;
  void *data = from.data ? static_cast<char *>(from.data) + from.byte_offset : nullptr;
  Tensor result = tensorOf(detail::borrow(kName, std::move(layout), data, from.strides));
  import->tensor = tensor;
  return result;
}

DLManagedTensor *Tensor::to_dlpack() const {
  if (is_read_only())
    throw Error("to_dlpack: the tensor is read-only, which a DLManagedTensor cannot say; export a "
                "copy, or use to_dlpack_for_reading");
  return to_dlpack_for_reading();
}

DLManagedTensor *Tensor::to_dlpack_for_reading() const {
  auto exported = std::make_unique<Export>(Export{*storedOf(*this)});
  Stored &stored = exported->stored;
  stored.enterStream();
  if (stored.allocation && !stored.isReadOnly)
    stored.allocation->markWritten();
  exported->managed = {
      .dl_tensor = {stored.data, runtime::toDLPack(*stored.device), stored.rank,
                    runtime::toDLPack(stored.dtype), stored.sizes.data(), stored.strides.data(), 0},
      .manager_ctx = exported.get(),
      .deleter = [](DLManagedTensor *self) { delete static_cast<Export *>(self->manager_ctx); }};
  return &exported.release()->managed;
}

} // namespace solder
