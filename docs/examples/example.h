#pragma once

// What the examples share: choosing a device, and checking results.

#include <solder/solder.h>

#include <cmath>
#include <iostream>

/// Thrown where this machine can't run an example.
struct Skipped : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void require(bool holds, const std::string &what) {
  if (!holds)
    throw std::runtime_error("check failed: " + what);
}

/// Each element must be within `tolerance` times the sum of its own size and the typical one.
inline void requireClose(const std::vector<double> &got, const std::vector<double> &want,
                         double tolerance, const std::string &what) {
  require(got.size() == want.size(), what + " has the right size");
  double squares = 0;
  for (double x : want)
    squares += x * x;
  double typical = std::sqrt(squares / double(want.size()));
  for (std::size_t i = 0; i < want.size(); ++i)
    if (!(std::abs(got[i] - want[i]) <= tolerance * (std::abs(want[i]) + typical)))
      require(false, what + "[" + std::to_string(i) + "] is " + std::to_string(got[i]) + ", not " +
                         std::to_string(want[i]));
}

/// Runs `example` on the device that the command line names, or on the default one.
inline int runExample(int argc, char **argv, void (*example)(solder::Device)) {
  try {
    std::string name = argc > 1 ? argv[1] : "";
    if (name == "cuda" && solder::Device::present().front().is_host())
      throw Skipped("there is no GPU");
    example(name);
    return 0;
  } catch (const Skipped &why) {
    std::cout << "Skipped: " << why.what() << "\n";
    return 77;
  } catch (const std::exception &error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
