#include "tools/solder/DeviceTensors.h"

namespace solder::cli {

DeviceTensors::DeviceTensors(runtime::Device &device, const runtime::Signature &signature,
                             std::span<HostTensor> hostInputs)
    : device(&device) {
  for (HostTensor &input : hostInputs) {
    void *data = input.bytes.data();
    if (!signature.inputs[inputViews.size()].isScalar) {
      data = allocate(input.bytes.size());
      device.upload(data, input.bytes.data(), input.bytes.size(), nullptr);
    }
    inputViews.push_back({data, input.dtype, int(input.shape.size()), input.shape.data()});
  }
  const std::vector<int64_t> sizes = runtime::bindSizes(signature, inputViews);
  for (const runtime::Parameter &output : signature.outputs) {
    const auto &shape = outputShapes.emplace_back(runtime::evaluateShape(output, sizes));
    outputViews.push_back(
        {allocate(byteCount(output.dtype, shape)), output.dtype, int(shape.size()), shape.data()});
  }
}

HostTensor DeviceTensors::download(size_t output) const {
  const runtime::TensorView &view = outputViews[output];
  HostTensor tensor = HostTensor::zeros(view.dtype, outputShapes[output]);
  device->download(tensor.bytes.data(), view.data, tensor.bytes.size(), nullptr);
  return tensor;
}

void *DeviceTensors::allocate(size_t count) {
  totalBytes += count;
  const auto release = [owner = device](void *data) { owner->free(data, nullptr); };
  return memory.emplace_back(device->allocate(count, nullptr), release).get();
}

} // namespace solder::cli
