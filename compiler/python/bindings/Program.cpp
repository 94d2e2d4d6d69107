// The C API's programs, for the torch.compile back end.

#include "compiler/python/bindings/Casters.h"
#include "compiler/python/bindings/FastExchange.h"
#include "compiler/python/bindings/WithoutGil.h"
#include "runtime/base/DType.h"

#include <solder/c_api.h>

#include <nanobind/stl/tuple.h>

#include <exception>
#include <utility>

namespace solder::python {
namespace {

// NOLINTBEGIN(performance-no-int-to-ptr): PyTorch gives addresses and streams as integers.

/// A tensor that doesn't exist yet: its address, dtype, shape and strides.
using Description = std::tuple<uintptr_t, DType, std::vector<int64_t>, std::vector<int64_t>>;

constexpr DLDevice kHost = {kDLCPU, 0};

DLDataType toDLPack(DType dtype) {
  return {infoOf(dtype).dlpackCode, uint8_t(8 * bytesOf(dtype)), 1};
}

void check(int status) {
  if (status != 0)
    throw Error(solder_last_error());
}

/// Room for the value of a scalar input.
union Number {
  bool boolean;
  int64_t integer;
  double real;
};

DLTensor describe(nb::handle object, Number &number) {
  DLTensor tensor{&number, kHost, 0, {}, nullptr, nullptr, 0};
  if (PyBool_Check(object.ptr())) {
    number.boolean = object.ptr() == Py_True;
    tensor.dtype = toDLPack(DType::boolean);
  } else if (PyLong_CheckExact(object.ptr())) {
    if (!nb::try_cast(object, number.integer))
      throw Error("an integer that changes between calls must fit int64");
    tensor.dtype = {kDLInt, 64, 1};
  } else if (PyFloat_CheckExact(object.ptr())) {
    number.real = nb::cast<double>(object);
    tensor.dtype = {kDLFloat, 64, 1};
  } else if (const FastExchange *table = FastExchange::of(object);
             table != nullptr && table->describe != nullptr) {
    if (table->describe(object.ptr(), &tensor) != 0)
      throw nb::python_error();
  } else {
    throw nb::type_error("a program takes numbers, and tensors with DLPack's C exchange functions");
  }
  return tensor;
}

class Program {
public:
  Program(const std::string &trace, const std::string &deviceName, const std::string &options) {
    WithoutGil released;
    SolderProgram *created = nullptr;
    check(solder_program_create_with_options(trace.c_str(), deviceName.c_str(), options.c_str(),
                                             &created));
    program.reset(created);
  }

  void warmUp(std::vector<Description> tensors, size_t inputCount, int gpu) {
    std::vector<DLTensor> views;
    for (auto &[address, dtype, shape, strides] : tensors) {
      bool isScalar = address == 0 && shape.empty();
      views.push_back(
          {reinterpret_cast<void *>(address), gpu < 0 || isScalar ? kHost : DLDevice{kDLCUDA, gpu},
           static_cast<int>(shape.size()), toDLPack(dtype), shape.data(), strides.data(), 0});
    }
    inputCount = std::min(inputCount, views.size());
    WithoutGil released;
    check(solder_program_warm_up(program.get(), views.data(), inputCount, views.data() + inputCount,
                                 views.size() - inputCount, nullptr));
  }

  void run(const nb::tuple &inputs, const nb::tuple &outputs, uintptr_t stream) {
    size_t inputCount = inputs.size(), outputCount = outputs.size();
    std::vector<Number> numbers(inputCount + outputCount);
    std::vector<DLTensor> views;
    views.reserve(numbers.size());
    for (const nb::tuple *list : {&inputs, &outputs})
      for (nb::handle object : *list)
        views.push_back(describe(object, numbers[views.size()]));
    WithoutGil released;
    int status =
        solder_program_run(program.get(), views.data(), inputCount, views.data() + inputCount,
                           outputCount, reinterpret_cast<void *>(stream));
    if (std::exception_ptr error = std::exchange(allocatorError, nullptr); error && status != 0)
      std::rethrow_exception(error);
    check(status);
  }

  void synchronize(uintptr_t stream) {
    WithoutGil released;
    check(solder_program_synchronize(program.get(), reinterpret_cast<void *>(stream)));
  }

  void poll() { check(solder_program_poll(program.get())); }

  void setAllocator(nb::callable newAllocate, nb::callable newFree) {
    allocate = std::move(newAllocate);
    free = std::move(newFree);
    SolderAllocator allocator{callAllocate, callFree, this};
    check(solder_program_set_allocator(program.get(), &allocator));
  }

private:
  static void *callAllocate(void *context, size_t bytes, void *stream) noexcept {
    nb::gil_scoped_acquire acquired;
    try {
      nb::object address =
          static_cast<Program *>(context)->allocate(bytes, reinterpret_cast<uintptr_t>(stream));
      return reinterpret_cast<void *>(nb::cast<uintptr_t>(address));
    } catch (const std::exception &) {
      allocatorError = std::current_exception();
      return nullptr;
    }
  }

  static void callFree(void *context, void *memory, size_t /*bytes*/, void * /*stream*/) noexcept {
    nb::gil_scoped_acquire acquired;
    try {
      static_cast<Program *>(context)->free(reinterpret_cast<uintptr_t>(memory));
    } catch (nb::python_error &error) {
      error.discard_as_unraisable("freeing Solder's temporaries");
    }
  }

  /// What `allocate` raised in this thread's run, which can't unwind through the C API.
  static inline thread_local std::exception_ptr allocatorError;
  nb::callable allocate, free;
  std::unique_ptr<SolderProgram, void (*)(SolderProgram *)> program{nullptr,
                                                                    solder_program_destroy};
};

// NOLINTEND(performance-no-int-to-ptr)

} // namespace

void bindProgram(nb::module_ &module) {
  nb::class_<Program>(module, "Program")
      .def(nb::init<const std::string &, const std::string &, const std::string &>())
      .def("warm_up", &Program::warmUp)
      .def("run", &Program::run)
      .def("poll", &Program::poll)
      .def("synchronize", &Program::synchronize)
      .def("set_allocator", &Program::setAllocator);
}

} // namespace solder::python
