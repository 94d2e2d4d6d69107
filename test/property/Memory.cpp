#include "test/property/Memory.h"

#include "tools/solder/HostTensor.h"

#include <algorithm>
#include <numeric>
#include <sstream>

namespace solder::reference {
namespace {

constexpr char kNoise = '\x5b';
constexpr int64_t kMargin = 32; ///< In elements, which keeps the alignment.

bool isConstantAlong(const Array &array, int axis) {
  bool isConstant = true;
  forEachIndex(array.shape, [&](Index index) {
    const Number value = array.at(index).value;
    index[axis] = 0;
    isConstant &= value == array.at(index).value;
  });
  return isConstant;
}

bool allows(const Cell &expected, Number actual, DType dtype) {
  if (!expected.isKnown())
    return true;
  if (std::isnan(expected.value))
    return std::isnan(actual);
  // In a dtype without infinities, what overflows is NaN.
  const Number low = stored(expected.low(), dtype), high = stored(expected.high(), dtype);
  if (std::isnan(actual))
    return std::isnan(low) || std::isnan(high);
  return (std::isnan(low) ? expected.low() : low) <= actual &&
         actual <= (std::isnan(high) ? expected.high() : high);
}

std::string listOf(const Index &numbers) {
  std::string text;
  for (const int64_t number : numbers)
    text += (text.empty() ? "" : ",") + std::to_string(number);
  return "[" + text + "]";
}

} // namespace

size_t Memory::Placement::byteOf(const Index &index) const {
  return std::inner_product(index.begin(), index.end(), strides.begin(), offset) *
         bytesOf(array->dtype);
}

Memory::Placement Memory::layOut(const Array &array, bool isInput, Random *random) {
  const bool isOdd = random != nullptr && random->chance(0.5);
  const auto sometimes = [&](double probability) { return isOdd && random->chance(probability); };
  std::vector<int> order(array.rank());
  std::iota(order.rbegin(), order.rend(), 0);
  if (sometimes(0.4))
    order = random->permutation(array.rank());

  Placement placement{&array, Index(array.rank()), kMargin};
  int64_t extent = sometimes(0.15) ? 2 : 1;
  for (const int axis : order) {
    const int64_t last = std::max<int64_t>(array.shape[axis] - 1, 0);
    if (isInput && sometimes(0.8) && isConstantAlong(array, axis))
      continue;
    const bool isReversed = sometimes(0.12);
    placement.strides[axis] = isReversed ? -extent : extent;
    placement.offset += isReversed ? last * extent : 0;
    extent *= last + 1;
    extent += sometimes(0.3) ? random->pick({1, 4, 8, 16}) : 0;
  }
  const int64_t misalignment = sometimes(0.4) ? random->pick({1, 2, 3, 4}) : 0;
  placement.offset += misalignment;
  placement.end = kMargin + misalignment + extent + kMargin;
  return placement;
}

void Memory::overlapAnInput(Placement &output, size_t inputCount, Random &random) const {
  for (const int index : random.permutation(int(inputCount))) {
    const Placement &input = placements[index];
    if (input.array->isWeak || buffers[input.buffer].holdsOutput)
      continue;
    const bool canMatch = input.array->shape == output.array->shape &&
                          bytesOf(input.array->dtype) == bytesOf(output.array->dtype) &&
                          std::ranges::count(input.strides, 0) == 0;
    if (canMatch && random.chance(0.8)) {
      output = {output.array, input.strides, input.offset, input.end, input.buffer};
      return;
    }
    if (random.chance(0.15)) {
      output.buffer = input.buffer;
      return;
    }
  }
}

Memory::Memory(runtime::Device &device, const std::vector<const Array *> &inputArrays,
               const std::vector<const Array *> &outputArrays, Random *random)
    : device(device), buffers(inputArrays.size() + outputArrays.size()) {
  for (size_t index = 0; index < buffers.size(); ++index) {
    const bool isInput = index < inputArrays.size();
    const Array &array = isInput ? *inputArrays[index] : *outputArrays[index - inputArrays.size()];
    Placement placement = layOut(array, isInput, random);
    placement.buffer = index;
    if (!isInput && random != nullptr && random->chance(0.35))
      overlapAnInput(placement, inputArrays.size(), *random);
    Buffer &buffer = buffers[placement.buffer];
    buffer.holdsOutput = !isInput;
    const size_t needed = placement.end * bytesOf(array.dtype);
    buffer.before.resize(std::max(buffer.before.size(), needed), kNoise);
    placements.push_back(std::move(placement));
  }

  for (Buffer &buffer : buffers)
    buffer.address = static_cast<char *>(device.allocate(buffer.before.size(), nullptr));
  for (const Placement &placement : placements) {
    const Array &array = *placement.array;
    Buffer &buffer = buffers[placement.buffer];
    const bool isInput = inputs.size() < inputArrays.size();
    char *base = array.isWeak ? buffer.before.data() : buffer.address;
    (isInput ? inputs : outputs)
        .push_back({base + placement.offset * bytesOf(array.dtype), array.dtype, array.rank(),
                    array.shape.data(), placement.strides.data()});
    if (!isInput)
      continue;
    cli::HostTensor element = cli::HostTensor::zeros(array.dtype, {});
    forEachIndex(array.shape, [&](const Index &index) {
      element.set(0, array.at(index).value);
      std::ranges::copy(element.bytes, &buffer.before[placement.byteOf(index)]);
    });
  }
}

Memory::~Memory() {
  for (const Buffer &buffer : buffers)
    device.free(buffer.address, nullptr);
}

void Memory::upload() {
  for (const Buffer &buffer : buffers)
    if (buffer.address != nullptr)
      device.upload(buffer.address, buffer.before.data(), buffer.before.size(), nullptr);
}

std::vector<std::string> Memory::download() {
  std::vector<std::string> images;
  for (Buffer &buffer : buffers) {
    buffer.after.resize(buffer.before.size());
    if (buffer.address != nullptr)
      device.download(buffer.after.data(), buffer.address, buffer.after.size(), nullptr);
    images.push_back(buffer.after);
  }
  return images;
}

std::string Memory::mismatch() const {
  std::ostringstream report;
  report.precision(20);
  std::deque<Buffer> rest = buffers; // With each output's bytes put back as they were.
  for (size_t output = 0; output < outputs.size(); ++output) {
    const Placement &placement = placements[inputs.size() + output];
    const Array &expected = *placement.array;
    Buffer &buffer = rest[placement.buffer];
    cli::HostTensor element = cli::HostTensor::zeros(expected.dtype, {});
    int64_t wrong = 0;
    forEachIndex(expected.shape, [&](const Index &index) {
      const size_t at = placement.byteOf(index), width = element.bytes.size();
      element.bytes.assign(buffer.after, at, width);
      buffer.after.replace(at, width, buffer.before, at, width);
      const Cell &cell = expected.at(index);
      if (!allows(cell, element.get(0), expected.dtype) && ++wrong <= 3)
        report << "output " << output << listOf(index) << " is " << element.get(0) << ", not "
               << cell.value << " +- " << float(cell.error) << "\n";
    });
    if (wrong > 0)
      report << "output " << output << " has " << wrong << " wrong elements of "
             << expected.cells.size() << "\n";
  }
  for (size_t index = 0; index < rest.size(); ++index)
    if (const auto &[before, after, address, holdsOutput] = rest[index]; before != after)
      report << "a stray write at byte "
             << std::ranges::mismatch(before, after).in1 - before.begin() << " of buffer " << index
             << "\n";
  return report.str();
}

std::vector<Number> Memory::valuesOf(size_t output) const {
  const Placement &placement = placements[inputs.size() + output];
  cli::HostTensor element = cli::HostTensor::zeros(placement.array->dtype, {});
  std::vector<Number> values;
  forEachIndex(placement.array->shape, [&](const Index &index) {
    element.bytes.assign(buffers[placement.buffer].after, placement.byteOf(index),
                         element.bytes.size());
    values.push_back(element.get(0));
  });
  return values;
}

std::string Memory::describe() const {
  std::ostringstream text;
  for (size_t index = 0; index < placements.size(); ++index) {
    const Placement &placement = placements[index];
    const bool isInput = index < inputs.size();
    text << (isInput ? "input " : "output ") << (isInput ? index : index - inputs.size()) << ": "
         << cli::describe(placement.array->dtype, placement.array->shape) << " strides "
         << listOf(placement.strides) << " at element " << placement.offset << " of buffer "
         << placement.buffer << "\n";
  }
  return text.str();
}

} // namespace solder::reference
