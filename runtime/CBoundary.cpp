#include "runtime/CBoundary.h"
#include "runtime/PerThread.h"
#include "runtime/exec/Shapes.h"

#include <solder/error.h>

#include <cstdio>
#include <cstring>

namespace solder::runtime {
namespace {

bool operator==(DLDataType a, DLDataType b) {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}

// These take the device type as a number, since a caller's may lie outside the enumeration.
constexpr int kManaged = 13;
int typeOf(const DLDevice &device) {
  int type = 0;
  std::memcpy(&type, &device.device_type, sizeof type);
  return type;
}

bool isReachable(const DLDevice &place, const Device &device, bool isScalar) {
  int type = typeOf(place);
  if (isScalar || device.isHost())
    return type == kDLCPU || type == kDLCUDAHost;
  return type == kManaged || (type == kDLCUDA && place.device_id == device.index());
}

std::string placeText(const DLDevice &place) {
  int type = typeOf(place);
  if (type == kDLCPU || type == kDLCUDAHost)
    return "the host";
  return type == kDLCUDA ? "cuda:" + std::to_string(place.device_id)
                         : "a device of DLPack type " + std::to_string(type);
}

void convert(const char *role, std::span<const Parameter> parameters, const Device &device,
             const DLTensor *tensors, size_t count, TensorView *views) {
  checkCount(role, parameters, count);
  if (count > 0 && !tensors)
    throw Error(std::string("the array of ") + role + "s is null");
  for (size_t i = 0; i < count; ++i) {
    const DLTensor &tensor = tensors[i];
    const Parameter &parameter = parameters[i];
    if (!isReachable(tensor.device, device, parameter.isScalar))
      throw Error(labelOf(role, i, parameter) + " is on " + placeText(tensor.device) +
                  (parameter.isScalar ? ", but a scalar input must be on the host"
                                      : ", but the program's device is " + device.name()));
    DType dtype = parameter.dtype;
    try {
      dtype = tensor.dtype == toDLPack(dtype) ? dtype : fromDLPack(tensor.dtype);
    } catch (const Error &error) {
      throw Error(labelOf(role, i, parameter) + ": " + error.what());
    }
    void *data = tensor.data ? static_cast<char *>(tensor.data) + tensor.byte_offset : nullptr;
    views[i] = {data, dtype, tensor.ndim, tensor.shape, tensor.strides};
  }
}

/// Of a fixed size, so that an error can be stored when memory has run out, or at exit.
thread_local std::array<char, 4096> lastMessage;

void setLastError(const char *message) {
  std::snprintf(lastMessage.data(), lastMessage.size(), "%s", message);
}

} // namespace

DLDataType toDLPack(DType dtype) {
  return {infoOf(dtype).dlpackCode, uint8_t(bytesOf(dtype) * 8), 1};
}

DLDevice toDLPack(const Device &device) {
  return {device.isHost() ? kDLCPU : kDLCUDA, device.index()};
}

DType fromDLPack(DLDataType dtype) {
  for (size_t i = 0; i < kDTypes.size(); ++i)
    if (toDLPack(DType(i)) == dtype)
      return DType(i);
  throw Error("Solder has no dtype with DLPack code " + std::to_string(dtype.code) + ", " +
              std::to_string(dtype.bits) + " bits and " + std::to_string(dtype.lanes) + " lane(s)");
}

std::pair<Views, Views> viewsOf(const Signature &signature, const Device &device,
                                const DLTensor *inputs, size_t inputCount, const DLTensor *outputs,
                                size_t outputCount) {
  auto &storage = perThread<std::vector<TensorView>>();
  storage.resize(std::max(storage.size(), signature.inputs.size() + signature.outputs.size()));
  TensorView *views = storage.data();
  convert("input", signature.inputs, device, inputs, inputCount, views);
  convert("output", signature.outputs, device, outputs, outputCount, views + inputCount);
  return {{views, inputCount}, {views + inputCount, outputCount}};
}

const char *lastError() noexcept { return lastMessage.data(); }

int recordError() noexcept {
  try {
    throw;
  } catch (const std::bad_alloc &) {
    setLastError("out of memory");
  } catch (const std::exception &error) {
    setLastError(error.what());
  } catch (...) {
    setLastError("unknown error");
  }
  return 1;
}

} // namespace solder::runtime
