// Image preprocessing from 8 threads, each with its own stream: pitched u8 NHWC frames of varying
// size become normalized f16 NCHW. Frames come and go as DLPack tensors.
//
// Usage: example-preprocess [DEVICE]

#include "example.h"

#include <dlpack/dlpack.h>

#include <atomic>
#include <future>
#include <random>

using namespace solder;

constexpr std::array<float, 3> kMean = {0.485f, 0.456f, 0.406f},
                               kDeviation = {0.229f, 0.224f, 0.225f};
std::atomic<int> framesAlive = 0;

/// A batch from a stand-in for a video decoder, whose rows are padded to 64 bytes.
struct Frames {
  Frames(std::int64_t count, std::int64_t height, std::int64_t width, Device device)
      : shape{count, height, width, 3} {
    std::int64_t pitch = (3 * width + 63) / 64 * 64;
    strides = {height * pitch, pitch, 3, 1};
    pixels.resize(count * height * pitch);
    for (std::size_t i = 0; i < pixels.size(); ++i)
      pixels[i] = std::uint8_t(i * 37 + i / 251);
    memory = Tensor::from(pixels, {pixels.size()}, device).to_dlpack();
    managed.dl_tensor = memory->dl_tensor;
    managed.dl_tensor.ndim = 4;
    managed.dl_tensor.shape = shape.data();
    managed.dl_tensor.strides = strides.data();
    managed.manager_ctx = this;
    managed.deleter = [](DLManagedTensor *self) {
      delete static_cast<Frames *>(self->manager_ctx);
    };
    ++framesAlive;
  }
  ~Frames() {
    memory->deleter(memory);
    --framesAlive;
  }

  std::vector<double> normalizedByLoops() const {
    std::vector<double> result;
    for (std::int64_t plane = 0; plane < shape[0] * 3; ++plane)
      for (std::int64_t y = 0; y < shape[1]; ++y)
        for (std::int64_t x = 0, c = plane % 3; x < shape[2]; ++x)
          result.push_back(
              (pixels[plane / 3 * strides[0] + y * strides[1] + 3 * x + c] / 255.0 - kMean[c]) /
              kDeviation[c]);
    return result;
  }

  std::array<std::int64_t, 4> shape, strides;
  std::vector<std::uint8_t> pixels;
  DLManagedTensor *memory;
  DLManagedTensor managed = {};
};

void serve(const Function &normalize, Device device, int seed) {
  StreamScope scope(Stream::create(device));
  std::mt19937 random(seed);
  std::uniform_int_distribution<int> side(device.is_host() ? 5 : 100, device.is_host() ? 24 : 700);
  for (int batch = 0; batch < 8; ++batch) {
    int count = (batch + seed) % 4, height = side(random), width = side(random);
    auto *frames = new Frames(count, height, width, device);
    std::vector<double> want = frames->normalizedByLoops();

    // Solder takes the frames over, and its result is handed on, both without a copy.
    Tensor input = Tensor::from_dlpack(&frames->managed, device);
    DLManagedTensor *planes = normalize.run({input})[0].to_dlpack();

    Tensor received = Tensor::from_dlpack(planes, device);
    require(received.dtype() == DType::f16 && received.shape() == Shape{count, 3, height, width},
            "the result is f16 NCHW");
    requireClose(received.to_vector<double>(), want, 2e-3, "the planes");
  }
}

void example(Device device) {
  Tensor mean = Tensor::from(kMean, {3}, device), deviation = Tensor::from(kDeviation, {3}, device);
  auto normalize = compile(
      [=](Tensor frames) {
        return astype(permute_dims((frames / 255 - mean) / deviation, {0, 3, 1, 2}), DType::f16);
      },
      {.varying = {{0, 0}, {0, 1}, {0, 2}}});

  std::vector<std::future<void>> threads;
  for (int seed = 0; seed < 8; ++seed)
    threads.push_back(std::async(std::launch::async, serve, normalize, device, seed));
  for (std::future<void> &thread : threads)
    thread.get();
  require(framesAlive == 0, "every batch went back to its producer");
  std::cout << "64 batches from 8 threads on " << device.name() << " are right. They took "
            << counter(Counter::compilations) << " compilations.\n";
}

int main(int argc, char **argv) { return runExample(argc, argv, example); }
