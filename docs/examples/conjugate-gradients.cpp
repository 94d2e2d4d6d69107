// Conjugate gradients in f64 for Poisson's equation on a cube, with a 7-point stencil. Updates are
// fused with their dot products, and the scalars never leave the device.
//
// Usage: example-conjugate-gradients [DEVICE]

#include "example.h"

#include <chrono>

using namespace solder;

/// The inside of a field that has a border of zeros, moved by `shift` cells along `axis`.
Tensor inside(Tensor field, int axis = 0, int shift = 0) {
  for (int a = 0; a < 3; ++a) {
    int offset = a == axis ? shift : 0;
    field = slice(field, a, 1 + offset, field.size(a) - 1 + offset);
  }
  return field;
}

/// The same cells as memory that can be written.
Tensor insideView(const Tensor &field) {
  return field.view(0, 1, -1).view(1, 1, -1).view(2, 1, -1);
}

Tensor laplacian(const Tensor &field) {
  Tensor result = 6 * inside(field);
  for (int axis = 0; axis < 3; ++axis)
    result = result - inside(field, axis, -1) - inside(field, axis, 1);
  return result;
}

/// Once the residual has vanished, further iterations change nothing.
Tensor ratio(const Tensor &a, const Tensor &b) { return where(b > 1e-200, a / b, 0); }

std::pair<Tensor, Tensor> applyOperator(Tensor p) {
  Tensor ap = laplacian(p);
  return {ap, sum(inside(p) * ap)};
}

std::array<Tensor, 3> advance(Tensor x, Tensor r, Tensor p, Tensor ap, Tensor rr, Tensor pap) {
  Tensor alpha = ratio(rr, pap), rNext = r - alpha * ap;
  return {x + alpha * p, rNext, sum(rNext * rNext)};
}

Tensor turn(Tensor p, Tensor r, Tensor rrNext, Tensor rr) { return r + ratio(rrNext, rr) * p; }

/// A solution, and the right-hand side that plain loops make from it.
std::pair<std::vector<double>, std::vector<double>> makeProblem(int n) {
  auto u = [n](int i, int j, int k) {
    bool isInside = i >= 0 && i < n && j >= 0 && j < n && k >= 0 && k < n;
    return isInside ? std::sin(0.3 * i + 0.01 * j * k) + double(j) / n : 0;
  };
  std::vector<double> solution, b;
  for (int cell = 0; cell < n * n * n; ++cell) {
    int i = cell / n / n, j = cell / n % n, k = cell % n;
    solution.push_back(u(i, j, k));
    b.push_back(6 * u(i, j, k) - u(i - 1, j, k) - u(i + 1, j, k) - u(i, j - 1, k) - u(i, j + 1, k) -
                u(i, j, k - 1) - u(i, j, k + 1));
  }
  return {solution, b};
}

void example(Device device) {
  const int n = device.is_host() ? 8 : 128;
  const int iterations = device.name() == "cuda-sim" ? 100 : 10000;
  auto [solution, b] = makeProblem(n);

  Tensor r = Tensor::from(b, {n, n, n}, device), rr = sum(r * r);
  Tensor x = full({n, n, n}, 0, DType::f64, device);
  Tensor padded = full({n + 2, n + 2, n + 2}, 0, DType::f64, device);
  eval({rr, x, padded});
  Tensor p = insideView(padded);
  p.assign(r);
  Tensor ap = Tensor::empty({n, n, n}, DType::f64, device);
  Tensor pap = Tensor::empty({}, DType::f64, device),
         rrNext = Tensor::empty({}, DType::f64, device);

  Function first = compile(applyOperator), second = compile(advance), third = compile(turn);
  auto iterate = [&] {
    first.run({padded}, {ap, pap});
    second.run({x, r, p, ap, rr, pap}, {x, r, rrNext});
    third.run({p, r, rrNext, rr}, {p});
    std::swap(rr, rrNext);
  };

  iterate();
  allow_compiling(false);
  std::int64_t allocated = counter(Counter::bytes_allocated), launches = counter(Counter::launches);
  auto start = std::chrono::steady_clock::now();
  for (int i = 1; i < iterations; ++i)
    iterate();
  double residual = std::sqrt(rr.item<double>());
  std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;

  require(counter(Counter::bytes_allocated) == allocated, "the loop allocates nothing");
  requireClose(x.to_vector<double>(), solution, 1e-10, "the solution");
  std::cout << iterations << " iterations of " << n << "^3 cells on " << device.name()
            << " reach the solution, with a residual of " << residual << ".\nEach took "
            << (counter(Counter::launches) - launches) / (iterations - 1) << " launches and "
            << time.count() / (iterations - 1)
            << " us. None but the first compiled or allocated.\n";
}

int main(int argc, char **argv) { return runExample(argc, argv, example); }
