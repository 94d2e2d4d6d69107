// An electrostatic plasma on a ring, by the particle-in-cell method. A step deposits the particles'
// charge on a grid, integrates that to a field, and pushes the particles, in their own memory.
//
// Usage: example-particle-in-cell [DEVICE]

#include "example.h"

#include <numeric>

using namespace solder;

constexpr int kCells = 64, kParticles = 8192, kSteps = 5;
constexpr double kTimeStep = 0.1, kCharge = double(kCells) / kParticles;

void step(Tensor position, Tensor velocity) {
  Tensor cell = floor(position), share = position - cell;
  Tensor left = astype(cell, DType::i32) % kCells, right = (left + 1) % kCells;

  Tensor density = full({kCells}, -1, DType::f64); // The ions stay where they are.
  density = density.at({left}).add(kCharge * (1 - share)).at({right}).add(kCharge * share);
  Tensor field = cumulative_sum(density) - density / 2;
  field = field - mean(field);

  Tensor force = take(field, left, 0) * (1 - share) + take(field, right, 0) * share;
  Tensor faster = velocity + kTimeStep * force;
  assign({{position, (position + kTimeStep * faster) % kCells}, {velocity, faster}});
}

void stepOnHost(std::vector<double> &position, std::vector<double> &velocity) {
  std::vector<double> density(kCells, -1), field(kCells);
  for (double x : position) {
    density[int(x) % kCells] += kCharge * (1 - (x - int(x)));
    density[(int(x) + 1) % kCells] += kCharge * (x - int(x));
  }
  std::partial_sum(density.begin(), density.end(), field.begin());
  for (int cell = 0; cell < kCells; ++cell)
    field[cell] -= density[cell] / 2;
  const double offset = std::accumulate(field.begin(), field.end(), 0.0) / kCells;
  for (int i = 0; i < kParticles; ++i) {
    const int cell = int(position[i]);
    const double force =
        std::lerp(field[cell % kCells], field[(cell + 1) % kCells], position[i] - cell) - offset;
    velocity[i] += kTimeStep * force;
    position[i] = std::fmod(position[i] + kTimeStep * velocity[i] + kCells, kCells);
  }
}

void example(Device device) {
  // Two streams that run against each other, with a ripple.
  std::vector<double> places(kParticles), speeds(kParticles);
  for (int i = 0; i < kParticles; ++i) {
    places[i] = (i + 0.5) * kCharge;
    speeds[i] = (i % 2 == 0 ? 3 : -3) + std::sin(places[i] / 5);
  }
  Tensor position = Tensor::from(places, {kParticles}, device);
  Tensor velocity = Tensor::from(speeds, {kParticles}, device);

  auto advance = compile(step);
  for (int count = 0; count < kSteps; ++count) {
    advance(position, velocity);
    stepOnHost(places, speeds);
  }
  requireClose(position.to_vector<double>(), places, 1e-10, "the positions");
  requireClose(velocity.to_vector<double>(), speeds, 1e-10, "the velocities");
  std::cout << kSteps << " steps on " << device.name() << " agree with plain loops.\n";
}

int main(int argc, char **argv) { return runExample(argc, argv, example); }
