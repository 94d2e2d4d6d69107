// The ops that are defined by bits.

#include "runtime/base/Elements.h"
#include "test/property/Reference.h"

namespace solder::reference {

Array bitcast(const Array &x, DType dtype) {
  if (bytesOf(dtype) != bytesOf(x.dtype) || dtype == DType::boolean || x.dtype == DType::boolean)
    throw Refused("the widths differ");
  return Array::build(dtype, x.shape, [&](const Index &index) {
    const Cell cell = stored(x.at(index), x.dtype);
    // The reference follows neither a NaN's bits nor a zero's sign.
    if (cell.error != 0 || (isFloat(x.dtype) && (std::isnan(cell.value) || cell.value == 0)))
      return kUnknown;
    uint64_t bits = 0;
    writeElement(&bits, x.dtype, cell.value);
    const Number value = readElement(&bits, dtype);
    return isFloat(dtype) ? inexact(value, 0, 0, dtype) : Cell{value};
  });
}

std::array<uint32_t, 4> philox(std::array<uint32_t, 4> counter, std::array<uint32_t, 2> key) {
  for (int round = 0; round < 10; ++round) {
    const uint64_t a = uint64_t{0xd2511f53} * counter[0], b = uint64_t{0xcd9e8d57} * counter[2];
    counter = {uint32_t(b >> 32) ^ counter[1] ^ key[0], uint32_t(b),
               uint32_t(a >> 32) ^ counter[3] ^ key[1], uint32_t(a)};
    key = {key[0] + 0x9e3779b9, key[1] + 0xbb67ae85};
  }
  return counter;
}

Array randomBits(const Json &op, const Operands &operands, const Index &shape, DType dtype) {
  const uint64_t key = bitsOf(operands[0]->cells[0].value);
  const uint64_t skipped = operands.size() > 1 ? bitsOf(operands[1]->cells[0].value) : 0;
  const uint64_t first = op["stream"], streams = op["streams"], run = op["run"];
  std::map<uint64_t, uint64_t> drawn;
  const auto next = [&](uint64_t stream) -> uint64_t {
    const uint64_t word = drawn[stream]++, counter = skipped + word / 4;
    return philox(
        {uint32_t(counter), uint32_t(counter >> 32), uint32_t(stream), uint32_t(stream >> 32)},
        {uint32_t(key), uint32_t(key >> 32)})[word % 4];
  };
  uint64_t position = 0;
  return Array::build(dtype, shape, [&](const Index &) {
    const uint64_t stream = first + position++ / run % streams, low = next(stream);
    return Cell{Number(dtype == DType::u64 ? low | next(stream) << 32 : low)};
  });
}

} // namespace solder::reference
