#pragma once

#include "test/property/Random.h"
#include "test/property/Reference.h"

namespace solder::reference {

/// A trace, and the values of all its names in a few runs with different data and sizes.
struct Case {
  Json trace = {{"version", 1},
                {"inputs", Json::array()},
                {"ops", Json::array()},
                {"outputs", Json::array()}};
  std::vector<Evaluation> runs;

  /// Adds an input, whose size symbols the runs must know. `draw` gives its values for a shape.
  std::string input(DType dtype, const Json &shape, const std::function<Array(const Index &)> &draw,
                    bool isScalar = false);
  /// Adds and evaluates an op, and gives its name. Throws `Refused` and changes nothing if any run
  /// refuses it. Of an op with two results, the attribute "result" picks one.
  std::string add(const std::string &op, std::vector<Json> args, const Json &attributes = {});

  /// Only what these outputs need.
  Case narrowedTo(const std::vector<std::string> &outputs) const;
  /// The trace with one op a line, and each run's sizes.
  std::string describe() const;
};

/// The name of the one result that a case keeps of an op.
std::string resultOf(const Json &op);
/// Values in one of several styles: spread out, full of ties, extreme, constant along an axis.
Array randomArray(DType dtype, const Index &shape, Random &random);
/// A program of a few ops of every kind, on sizes that sit near the schedules' boundaries.
Case randomCase(uint64_t seed);

} // namespace solder::reference
