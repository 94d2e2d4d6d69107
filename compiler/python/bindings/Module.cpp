#include "compiler/python/bindings/Casters.h"

namespace solder::python {
namespace {

void bindDType(nb::module_ &module) {
  nb::enum_<DType>(module, "DType", "The type of a tensor's elements.")
      .value("bool", DType::boolean)
      .value("int8", DType::i8)
      .value("int16", DType::i16)
      .value("int32", DType::i32)
      .value("int64", DType::i64)
      .value("uint8", DType::u8)
      .value("uint16", DType::u16)
      .value("uint32", DType::u32)
      .value("uint64", DType::u64)
      .value("float16", DType::f16)
      .value("bfloat16", DType::bf16)
      .value("float32", DType::f32)
      .value("float64", DType::f64);
}

std::vector<std::string> deviceNames() {
  std::vector<std::string> names;
  for (const Device &device : Device::present())
    names.push_back(device.name());
  return names;
}

} // namespace
} // namespace solder::python

NB_MODULE(_core, module) {
  using namespace solder::python;
  // PyTorch keeps compiled graphs, and so programs, to the very end of the process.
  nb::set_leak_warnings(false);
  nb::exception<solder::Error> error(module, "Error", PyExc_RuntimeError);
  error.attr("__module__") = "solder";
  module.attr("__version__") = solder::version();
  module.def("devices", deviceNames, "The devices present: the GPUs, then 'cpu' and 'cuda-sim'.");
  bindDType(module);
  bindSize(module);
  bindTensor(module);
  bindOps(module);
  bindFunction(module);
  bindProgram(module);
}
