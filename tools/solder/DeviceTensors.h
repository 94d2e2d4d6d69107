#pragma once

#include "runtime/Call.h"
#include "tools/solder/HostTensor.h"

namespace solder::cli {

/// The dense tensors of one run, in a device's memory. `hostInputs` must outlive them.
class DeviceTensors {
public:
  /// Copies the inputs, and makes room for the outputs. Throws unless they fit the signature.
  DeviceTensors(runtime::Device &device, const runtime::Signature &signature,
                std::span<HostTensor> hostInputs);
  DeviceTensors(DeviceTensors &&) = default;

  runtime::Views inputs() const { return inputViews; }
  runtime::Views outputs() const { return outputViews; }
  /// Of the inputs and outputs together.
  size_t bytes() const { return totalBytes; }
  HostTensor download(size_t output) const;

private:
  void *allocate(size_t count);

  runtime::Device *device;
  std::vector<std::shared_ptr<void>> memory;
  size_t totalBytes = 0;
  std::vector<std::vector<int64_t>> outputShapes;
  std::vector<runtime::TensorView> inputViews, outputViews;
};

} // namespace solder::cli
