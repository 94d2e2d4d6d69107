#include "tools/solder/Summary.h"

#include "compiler/report/Wording.h"
#include "runtime/base/Elements.h"

#include <cmath>
#include <ostream>

namespace solder::cli {
namespace {

void printElement(long double value, DType dtype, std::ostream &out) {
  if (isFloat(dtype))
    out << value;
  else if (dtype == DType::boolean)
    out << (value != 0 ? "true" : "false");
  else if (value < 0)
    out << static_cast<int64_t>(value);
  else
    out << static_cast<uint64_t>(value);
}

void printEnds(const HostTensor &tensor, std::ostream &out) {
  constexpr int64_t kAtEachEnd = 4;
  for (int64_t index = 0; index < tensor.size(); ++index) {
    if (index == kAtEachEnd && tensor.size() > 2 * kAtEachEnd) {
      out << ", ...";
      index = tensor.size() - kAtEachEnd;
    }
    out << (index ? ", " : "");
    printElement(tensor.get(index), tensor.dtype, out);
  }
}

struct Statistics {
  void add(long double value, int64_t times) {
    if (std::isnan(value)) {
      nans += times;
    } else if (std::isinf(value)) {
      infinities += times;
    } else {
      finite += times;
      least = std::min(least, value);
      most = std::max(most, value);
      sum += value * times;
    }
  }

  int64_t finite = 0, nans = 0, infinities = 0;
  /// Of the finite elements.
  long double least = INFINITY, most = -INFINITY, sum = 0;
};

Statistics statisticsOf(const HostTensor &tensor) {
  Statistics statistics;
  const int width = bytesOf(tensor.dtype);
  if (width > 2) {
    for (int64_t index = 0, size = tensor.size(); index < size; ++index)
      statistics.add(tensor.get(index), 1);
    return statistics;
  }
  // Narrow floats are slow to decode, so each pattern of bits is decoded once.
  std::vector<int64_t> counts(size_t{1} << 8 * width);
  for (size_t at = 0; at < tensor.bytes.size(); at += width)
    ++counts[uint8_t(tensor.bytes[at]) | (width == 2 ? uint8_t(tensor.bytes[at + 1]) << 8 : 0)];
  for (size_t bits = 0; bits < counts.size(); ++bits)
    if (counts[bits] > 0)
      statistics.add(readElement(&bits, tensor.dtype), counts[bits]);
  return statistics;
}

void printStatistics(const HostTensor &tensor, std::ostream &out) {
  const Statistics statistics = statisticsOf(tensor);
  if (tensor.dtype == DType::boolean) {
    out << int64_t(statistics.sum) << " of " << tensor.size() << " true";
    return;
  }
  if (statistics.finite > 0) {
    printElement(statistics.least, tensor.dtype, out << "min ");
    printElement(statistics.most, tensor.dtype, out << ", max ");
    out << ", mean " << statistics.sum / statistics.finite;
  }
  if (isFloat(tensor.dtype))
    out << (statistics.finite > 0 ? ", " : "") << statistics.nans << " NaN, "
        << statistics.infinities << " infinite";
}

} // namespace

void printSummary(const std::string &name, const HostTensor &tensor, std::ostream &out) {
  out << trace::printable(name) << ": " << describe(tensor.dtype, tensor.shape) << " = [";
  printEnds(tensor, out);
  out << "]\n";
  if (tensor.size() > 1) {
    printStatistics(tensor, out << "  ");
    out << "\n";
  }
}

} // namespace solder::cli
