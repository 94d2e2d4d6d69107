// Loading and saving. test_tensor_files.py compares the formats with their own libraries'.

#include "test/compiler/api/OnDevices.h"

#include <filesystem>
#include <fstream>
#include <unistd.h>

namespace solder {
namespace {

namespace fs = std::filesystem;

class Files : public OnDevices {
protected:
  Files() { fs::create_directories(folder); }
  ~Files() override { fs::remove_all(folder); }

  const fs::path folder =
      fs::path(testing::TempDir()) / ("solder-files-" + std::to_string(getpid()));
  const std::string path = folder / "model.safetensors";
};
INSTANTIATE_TEST_SUITE_P(, Files, testing::Values("cpu", "cuda-sim", "cuda"), nameOfDevice);

TEST_P(Files, PendingAndStridedTensorsComeBack) {
  const Tensor x = counting({2, 3});
  save_safetensors(path, {{"pending", astype(x + 1, DType::bf16)},
                          {"strided", x.view(1, 0, {}, 2)},
                          {"empty", x.view(0, 0, 0)},
                          {"number", 7}});
  const auto loaded = load_safetensors(folder, device);
  EXPECT_EQ(loaded.at("pending").dtype(), DType::bf16);
  EXPECT_EQ(loaded.at("pending").device(), device);
  EXPECT_EQ(floats(loaded.at("pending") * 2), (Floats{2, 4, 6, 8, 10, 12}));
  EXPECT_EQ(floats(loaded.at("strided")), (Floats{0, 2, 3, 5}));
  EXPECT_EQ(loaded.at("empty").shape(), (Shape{0, 3}));
  EXPECT_EQ(loaded.at("number").item<int>(), 7);

  save_npy(folder / "x.npy", matrix_transpose(x));
  EXPECT_EQ(floats(load_npy(folder / "x.npy", device)), (Floats{0, 3, 1, 4, 2, 5}));
}

TEST_P(Files, OnlyTheCpuMapsACheckpoint) {
  save_safetensors(path, {{"x", counting({1000})}});
  const int64_t before = counter(Counter::bytes_allocated);
  const Tensor x = load_safetensors(path, device).at("x");
  const bool isCpu = device == Device("cpu");
  EXPECT_EQ(counter(Counter::bytes_allocated) == before, isCpu);
  EXPECT_EQ(x.is_read_only(), isCpu);
  if (isCpu)
    EXPECT_REFUSED(x.assign(0), "read-only");
}

TEST_P(Files, LoadedTensorsOutliveTheirFile) {
  save_safetensors(path, {{"x", counting({3})}});
  const Tensor old = load_safetensors(path, device).at("x");
  save_safetensors(path, {{"a", old * 2}, {"x", old}});
  const auto again = load_safetensors(path, device);
  fs::remove(path);
  EXPECT_EQ(floats(old), (Floats{0, 1, 2}));
  EXPECT_EQ(floats(again.at("a") + again.at("x")), (Floats{0, 3, 6}));
}

TEST_P(Files, AFailedSaveLeavesWhatWasThere) {
  const Tensor x = counting({3});
  save_safetensors(path, {{"x", x}});
  EXPECT_REFUSED(save_safetensors(path, {{"a", x}, {"b", take(x, arange(2) * 9)}}), "out of range");
  EXPECT_REFUSED(save_safetensors(path, {{"a", Tensor()}}), "tensor 'a'");
  EXPECT_REFUSED(save_safetensors(path, {{"\xff", x}}), "UTF-8");
  EXPECT_REFUSED(save_npy(path, astype(x, DType::f8e4m3)), "can't hold f8e4m3");
  EXPECT_REFUSED(save_npy(folder, x), "not a regular file");
  EXPECT_REFUSED(save_npy(folder / "missing" / "x.npy", x), "No such file");
  EXPECT_EQ(floats(load_safetensors(path, device).at("x")), (Floats{0, 1, 2}));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
}

} // namespace
} // namespace solder
