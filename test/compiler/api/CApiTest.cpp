#include "test/compiler/api/OnDevices.h"

#include <solder/c_api.h>

namespace solder {
namespace {

using testing::HasSubstr;

SUITE_ON_DEVICES(CApi);

constexpr const char *kTrace = R"({"version": 1,
  "inputs": [{"name": "x", "dtype": "f32", "shape": ["n"]},
             {"name": "k", "dtype": "f32", "shape": [], "scalar": true}],
  "ops": [{"out": "tail", "op": "slice", "args": ["x"], "axis": 0, "start": 1},
          {"out": "big", "op": "multiply", "args": ["tail", "k"]},
          {"out": "y", "op": "add", "args": ["big", 1]}],
  "outputs": ["y"]})";

/// A program of `kTrace`, with tensors for it.
struct Fixture {
  Fixture(Device device, const char *options) {
    EXPECT_EQ(solder_program_create_with_options(kTrace, device.name().c_str(), options, &program),
              0)
        << solder_last_error();
    x = Tensor::from<float>({0, 1, 2, 3}, {4}, device).to_dlpack();
    result = Tensor::empty({3}, DType::f32, device);
    y = result.to_dlpack();
    inputs = {x->dl_tensor,
              DLTensor{.data = &k, .device = {kDLCPU, 0}, .dtype = {kDLFloat, 32, 1}}};
  }
  ~Fixture() {
    solder_program_destroy(program);
    x->deleter(x);
    y->deleter(y);
  }
  int run() { return solder_program_run(program, inputs.data(), 2, &y->dl_tensor, 1, nullptr); }

  SolderProgram *program = nullptr;
  float k = 10;
  Tensor result;
  DLManagedTensor *x, *y;
  std::array<DLTensor, 2> inputs;
};

TEST_P(CApi, RunsAndDescribesAProgram) {
  Fixture f(device, nullptr);
  DLTensor output;
  ASSERT_EQ(solder_program_describe_outputs(f.program, f.inputs.data(), 2, &output, 1), 0);
  EXPECT_EQ(output.ndim, 1);
  EXPECT_EQ(output.shape[0], 3);
  EXPECT_EQ(output.dtype.bits, 32);
  EXPECT_THAT(solder_program_explain(f.program, f.inputs.data(), 2, nullptr, 0),
              HasSubstr("multiply add"));

  int64_t before = 0, after = 0;
  ASSERT_EQ(solder_counter("launches", &before), 0);
  ASSERT_EQ(f.run(), 0) << solder_last_error();
  ASSERT_EQ(solder_program_synchronize(f.program, nullptr), 0);
  ASSERT_EQ(solder_program_poll(f.program), 0);
  ASSERT_EQ(solder_counter("launches", &after), 0);
  EXPECT_EQ(after, before + 1);
  EXPECT_EQ(floats(f.result), (Floats{11, 21, 31}));
  EXPECT_THAT(solder_program_plan(f.program), HasSubstr("\"workspace_bytes\""));
}

TEST_P(CApi, WarmUpWorkspaceAndAllocator) {
  Fixture f(device, "compile=off,disk_cache=off,fusion=off");
  EXPECT_NE(f.run(), 0);
  ASSERT_EQ(solder_program_warm_up(f.program, f.inputs.data(), 2, nullptr, 0, nullptr), 0);
  size_t bytes = 0;
  ASSERT_EQ(solder_program_workspace_bytes(f.program, f.inputs.data(), 2, nullptr, 0, &bytes), 0);
  ASSERT_GT(bytes, 0);
  Tensor workspace = Tensor::empty({bytes}, DType::u8, device);
  ASSERT_EQ(solder_program_run_in_workspace(f.program, f.inputs.data(), 2, &f.y->dl_tensor, 1,
                                            workspace.data(), bytes, nullptr),
            0)
      << solder_last_error();
  EXPECT_EQ(floats(f.result), (Floats{11, 21, 31}));

  struct Pool {
    void *memory;
    size_t taken = 0, returned = 0;
  } pool{workspace.data()};
  SolderAllocator allocator = {[](void *context, size_t size, void *) {
                                 static_cast<Pool *>(context)->taken += size;
                                 return static_cast<Pool *>(context)->memory;
                               },
                               [](void *context, void *, size_t size, void *) {
                                 static_cast<Pool *>(context)->returned += size;
                               },
                               &pool};
  ASSERT_EQ(solder_program_set_allocator(f.program, &allocator), 0);
  f.k = 2;
  ASSERT_EQ(f.run(), 0) << solder_last_error();
  EXPECT_EQ(floats(f.result), (Floats{3, 5, 7}));
  EXPECT_EQ(pool.taken, bytes);
  EXPECT_EQ(pool.returned, bytes);
}

TEST_P(CApi, WrongTensorsAreRefused) {
  Fixture f(device, "");
  EXPECT_NE(solder_program_run(f.program, f.inputs.data(), 1, &f.y->dl_tensor, 1, nullptr), 0);
  f.inputs[0].dtype.code = kDLInt;
  EXPECT_NE(f.run(), 0);
  EXPECT_THAT(solder_last_error(), HasSubstr("i32"));
  f.inputs[0].dtype.code = kDLFloat;
  EXPECT_EQ(f.run(), 0);
}

TEST(CApiWithoutDevice, BadArgumentsAreRefused) {
  auto refusal = [](int status) { return std::string(status == 0 ? "" : solder_last_error()); };
  SolderProgram *program = nullptr;
  int64_t value = 0;
  EXPECT_EQ(refusal(solder_program_create(nullptr, "cpu", &program)), "trace_json is null");
  EXPECT_EQ(refusal(solder_program_create(kTrace, "cpu", nullptr)), "program is null");
  EXPECT_THAT(refusal(solder_program_create("{", "cpu", &program)), HasSubstr("not valid JSON"));
  EXPECT_THAT(refusal(solder_program_create(kTrace, "tpu", &program)), HasSubstr("tpu"));
  EXPECT_THAT(refusal(solder_counter("launch", &value)), HasSubstr("did you mean 'launches'?"));
  EXPECT_EQ(program, nullptr);
  EXPECT_EQ(refusal(solder_program_run(nullptr, nullptr, 0, nullptr, 0, nullptr)),
            "program is null");
  EXPECT_EQ(solder_program_plan(nullptr), nullptr);
  solder_program_destroy(nullptr);
  EXPECT_THAT(solder_devices(), testing::EndsWith("cpu cuda-sim"));
}

} // namespace
} // namespace solder
