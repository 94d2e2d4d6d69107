#pragma once

// The subcommands. Each writes its result to `out` and remarks to std::cerr, and throws `Error`.

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

namespace solder::cli {

/// The command line. A subcommand reads the fields that it has flags for.
struct Settings {
  std::string programPath;        ///< Of a trace or a plan file.
  std::vector<std::string> sizes; ///< Each NAME=N; for `compile`, NAME=N,M or NAME=FIRST..LAST too.
  std::vector<std::string> architectures;
  std::string device;
  std::string options;

  std::string stage = "ptx";
  bool afterEachPass = false, showsLocations = false;
  std::string format = "text";
  bool listsCandidates = false;

  std::vector<std::string> inputs, outputs;
  std::vector<std::string> printed;
  bool printsAll = false;
  bool castsInputs = false;
  uint64_t seed = 0;

  bool tunes = false;
  double seconds = 0.5;
  std::string planPath;
  bool coversUnaligned = false;
};

void dump(const Settings &settings, std::ostream &out);
void explain(const Settings &settings, std::ostream &out);
void run(const Settings &settings, std::ostream &out);
void bench(const Settings &settings, std::ostream &out);
void compile(const Settings &settings, std::ostream &out);
void devices(const Settings &settings, std::ostream &out);

} // namespace solder::cli
