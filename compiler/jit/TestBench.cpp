#include "compiler/jit/TestBench.h"
#include "runtime/FaultRecord.h"
#include "runtime/base/Elements.h"
#include "runtime/exec/Matching.h"

#include <solder/error.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <random>

namespace solder::jit {
namespace {

/// A prime, so that rows don't repeat.
constexpr size_t kSamplePeriod = 65521;
/// Comparing all of a large output on the host would take far longer than compiling and timing.
constexpr size_t kComparedBytes = size_t(8) << 20, kWindows = 64;
constexpr int kMaxRounds = 15, kMinRounds = 3, kSmallRepeats = 8;
constexpr double kSecondsPerCandidate = 0.1;

/// A float in [0.5, 2), where most functions are defined, or 0 or 1, which most axes take as index.
uint64_t sampleBits(DType dtype, uint64_t random) {
  if (!isFloat(dtype))
    return random & 1;
  const DTypeInfo &info = infoOf(dtype);
  return (uint64_t(info.exponentBias() - 1) << info.fractionBits) +
         (random >> (63 - info.fractionBits));
}

uint64_t bitsAt(const std::string &bytes, size_t offset, DType dtype) {
  uint64_t bits = 0;
  std::memcpy(&bits, bytes.data() + offset, bytesOf(dtype));
  return bits;
}

double floatOf(uint64_t bits, DType dtype) { return double(readElement(&bits, dtype)); }

double rootMeanSquare(const std::string &bytes, DType dtype) {
  double sum = 0, count = 0;
  for (size_t at = 0; at < bytes.size(); at += bytesOf(dtype), ++count)
    if (double value = floatOf(bitsAt(bytes, at, dtype), dtype); std::isfinite(value))
      sum += value * value;
  return std::sqrt(sum / count);
}

size_t countDifferences(const std::string &got, const std::string &expected, DType dtype) {
  double scale = isFloat(dtype) ? rootMeanSquare(expected, dtype) : 0;
  // Each of the two may be off by the tolerance.
  double tolerance = 2 * infoOf(dtype).tolerance;
  auto areClose = [&](double a, double b) {
    return a == b || (std::isnan(a) && std::isnan(b)) ||
           (std::isfinite(b) && std::abs(a - b) <= tolerance * (std::abs(b) + scale));
  };
  size_t count = 0;
  for (size_t at = 0; at < got.size(); at += bytesOf(dtype)) {
    uint64_t a = bitsAt(got, at, dtype), b = bitsAt(expected, at, dtype);
    count += a != b && !(isFloat(dtype) && areClose(floatOf(a, dtype), floatOf(b, dtype)));
  }
  return count;
}

} // namespace

TestBench::TestBench(const runtime::Operands &call, runtime::Device &device, runtime::Stream stream)
    : device(device), stream(stream), inputs(call.inputs().size()), outputs(call.outputs().size()),
      operands(call.signature()),
      errorFlag(device.allocateLasting(sizeof(runtime::FaultRecord), /*zeroed=*/true)) {
  const runtime::Signature &signature = call.signature();
  std::vector<runtime::TensorView> inputViews, outputViews;
  std::vector<uint64_t> scalars(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    DType dtype = signature.inputs[i].dtype;
    if (signature.inputs[i].isScalar) {
      scalars[i] = sampleBits(dtype, uint64_t(1) << 63 | 1); // The number 1.
      inputViews.push_back({&scalars[i], dtype});
    } else {
      inputViews.push_back(place(call.inputs()[i], dtype, inputs[i]));
      fillWithSamples(inputs[i], dtype);
    }
  }
  for (size_t i = 0; i < outputs.size(); ++i)
    outputViews.push_back(place(call.outputs()[i], signature.outputs[i].dtype, outputs[i]));
  operands.update(inputViews, outputViews, runtime::Operands::Use::run);

  if (!device.isHost()) {
    cacheFiller.bytes = std::max<size_t>(4 * device.target().l2Bytes, size_t(128) << 20);
    cacheFiller.memory = device.allocateLasting(cacheFiller.bytes, /*zeroed=*/false);
  }
}

TestBench::~TestBench() {
  try {
    device.synchronize(stream);
  } catch (const Error &) { // NOLINT(bugprone-empty-catch): a failed stream uses no memory.
  }
}

runtime::TensorView TestBench::place(const runtime::Operand &like, DType dtype, Buffer &buffer) {
  size_t origin = (-like.low + 15) / 16 * 16 + like.alignment % 16;
  buffer.bytes = origin + like.high;
  buffer.memory = device.allocateLasting(buffer.bytes, /*zeroed=*/false);
  tensorBytes += int64_t(buffer.bytes);
  return {static_cast<char *>(buffer.memory.get()) + origin, dtype, int(like.shape.size()),
          like.shape.data(), like.strides.data()};
}

void TestBench::fillWithSamples(const Buffer &buffer, DType dtype) {
  std::mt19937_64 random(tensorBytes);
  std::string period(std::min(buffer.bytes, kSamplePeriod * bytesOf(dtype)), '\0');
  for (size_t at = 0; at < period.size(); at += bytesOf(dtype)) {
    uint64_t bits = sampleBits(dtype, random());
    std::memcpy(period.data() + at, &bits, bytesOf(dtype));
  }
  auto *memory = static_cast<char *>(buffer.memory.get());
  device.upload(memory, period.data(), period.size(), stream);
  for (size_t done = period.size(); done < buffer.bytes; done *= 2)
    device.copy(memory + done, memory, std::min(done, buffer.bytes - done), stream);
  // If the next buffer can't be had, this one is freed.
  device.synchronize(stream);
}

void TestBench::bind(const runtime::ExecutableRef &plan) {
  std::vector<int64_t> symbols;
  if (!runtime::Matcher(plan->plan()).accepts(operands, runtime::Fit::valid, symbols))
    throw Error("internal error: a candidate plan refuses the tensors that it was made for");
  binding.bind(plan, symbols);
}

void TestBench::launch() {
  binding.launch(operands,
                 {.stream = stream, .errorFlag = reinterpret_cast<uintptr_t>(errorFlag.get())});
}

std::string TestBench::readBack(const Buffer &output) {
  std::string bytes(std::min(output.bytes, kComparedBytes), '\0');
  size_t windows = output.bytes > kComparedBytes ? kWindows : 1, each = bytes.size() / windows;
  for (size_t i = 0; i < windows; ++i) {
    // The first starts where the output does and the last ends with it. All start on an element.
    size_t slack = output.bytes - each,
           from = i + 1 == windows ? slack : slack / (windows - 1) / 8 * 8 * i;
    device.download(bytes.data() + i * each, static_cast<char *>(output.memory.get()) + from, each,
                    stream);
  }
  return bytes;
}

TestBench::Outputs TestBench::run(const runtime::ExecutableRef &plan) {
  bind(plan);
  // Else a candidate that skips an element would pass with the previous one's result.
  for (const Buffer &output : outputs)
    device.fill(output.memory.get(), 0xff, output.bytes, stream);
  launch();
  Outputs results;
  for (const Buffer &output : outputs)
    results.push_back(readBack(output));
  return results;
}

double TestBench::seconds(const runtime::ExecutableRef &plan) {
  bind(plan);
  // Small tensors are usually in the cache when a program runs, and one run is too short to time.
  int repeats = tensorBytes < device.target().l2Bytes / 4 ? kSmallRepeats : 1;
  std::vector<double> times;
  for (double spent = 0;
       times.size() < kMinRounds || (times.size() < kMaxRounds && spent < kSecondsPerCandidate);
       spent += times.back()) {
    // The fill empties the cache, and keeps the GPU busy while the host enqueues the runs.
    device.fill(cacheFiller.memory.get(), 0, cacheFiller.bytes, stream);
    times.push_back(device.time(stream, [&] {
      for (int i = 0; i < repeats; ++i)
        launch();
    }));
  }
  std::ranges::sort(times);
  return times[times.size() / 2] / repeats;
}

std::string TestBench::difference(const Outputs &got, const Outputs &expected) const {
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == expected[i])
      continue;
    DType dtype = operands.signature().outputs[i].dtype;
    size_t elements =
        std::min<size_t>(operands.outputs()[i].elements, got[i].size() / bytesOf(dtype));
    // An integer may come from a float that lies next to a rounding boundary.
    size_t allowed = isFloat(dtype) ? 0 : elements / 1000;
    if (size_t count = countDifferences(got[i], expected[i], dtype); count > allowed)
      return "it disagrees with the default schedule on " + std::to_string(count) + " of the " +
             std::to_string(elements) + " elements compared in output " + std::to_string(i);
  }
  return "";
}

} // namespace solder::jit
