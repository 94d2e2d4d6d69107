// A softmax written from primitive ops, which runs as one kernel.
//
// Usage: example-softmax [DEVICE]

#include "example.h"

#include <solder/solder.h>

#include <algorithm>
#include <chrono>

using namespace solder;

Tensor softmax(Tensor x) {
  Tensor e = exp(x - max(x, {-1}, /*keepdims=*/true));
  return e / sum(e, {-1}, /*keepdims=*/true);
}

std::vector<double> plainSoftmax(const std::vector<float> &data, int cols) {
  std::vector<double> result(data.begin(), data.end());
  for (auto row = result.begin(); row != result.end(); row += cols) {
    double top = *std::max_element(row, row + cols), total = 0;
    std::for_each(row, row + cols, [&](double &x) { total += x = std::exp(x - top); });
    std::for_each(row, row + cols, [&](double &x) { x /= total; });
  }
  return result;
}

void example(Device device) {
  const int rows = device.is_host() ? 64 : 16384, cols = 1024;
  std::vector<float> data(std::size_t(rows) * cols);
  for (std::size_t i = 0; i < data.size(); ++i)
    data[i] = 3 * std::sin(float(i));
  Tensor x = Tensor::from(data, {rows, cols}, device);

  // Lazy: nothing runs until the result is read.
  Tensor y = softmax(x);
  std::cout << explain(y) << y << "\n";
  require(counter(Counter::launches) == 1, "the softmax is one launch");

  // Compiled: traced once, and cheap to call again.
  auto fused = compile(softmax);
  std::vector<double> want = plainSoftmax(data, cols);
  requireClose(y.to_vector<double>(), want, 2e-5, "the lazy result");
  requireClose(fused(x).to_vector<double>(), want, 2e-5, "the compiled result");

  const int calls = device.is_host() ? 5 : 200;
  auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < calls; ++i)
    fused.run({x}, {y});
  Stream::current(device).synchronize();
  std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
  std::cout << "Checked against a plain loop. A call takes " << time.count() / calls << " us.\n";
}

int main(int argc, char **argv) { return runExample(argc, argv, example); }
