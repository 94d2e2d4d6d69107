#pragma once

#include "compiler/jit/Program.h"
#include "compiler/trace/Json.h"
#include "test/runtime/Support.h"

#include <cstdlib>
#include <filesystem>

namespace solder::jit::test {

using namespace runtime::test;

/// y[rows] = sum(x[rows, cols] * factor, 1). A factor of its own keeps a test's plans to itself.
inline trace::Trace rowSums(double factor = 1, const std::string &input = "x") {
  return trace::load(R"({"version": 1, "inputs": [{"name": ")" + input +
                     R"(", "dtype": "f32", "shape": ["rows", "cols"]}], "ops": [
      {"out": "scaled", "op": "multiply", "args": [")" +
                     input + R"(", )" + std::to_string(factor) + R"(]},
      {"out": "y", "op": "sum", "args": ["scaled"], "axes": [1]}], "outputs": ["y"]})");
}

/// Runs a `rowSums` program on ones.
inline std::vector<float> sumOnes(Program &program, int64_t rows, int64_t cols) {
  Array x(program.device(), rows * cols, 1.0F), y(program.device(), rows, 0.0F);
  program.run(List{{x.data(), {rows, cols}}}, List{{y.data(), {rows}}});
  return y.read();
}

/// Sets an environment variable while it lives.
class Variable {
public:
  Variable(const char *name, const std::string &value) : name(name) {
    if (const char *old = std::getenv(name))
      previous = old;
    setenv(name, value.c_str(), 1);
  }
  Variable(const Variable &) = delete;
  ~Variable() { previous ? setenv(name, previous->c_str(), 1) : unsetenv(name); }

private:
  const char *name;
  std::optional<std::string> previous;
};

/// Empty caches, in memory and in a temporary folder.
class FreshCaches {
public:
  FreshCaches() { clearPlanCache(); }
  ~FreshCaches() { std::filesystem::remove_all(folder); }

  /// Those in the folder, at any depth.
  std::vector<std::filesystem::path> files() const {
    std::vector<std::filesystem::path> paths;
    for (const auto &entry : std::filesystem::recursive_directory_iterator(folder))
      if (entry.is_regular_file())
        paths.push_back(entry.path());
    return paths;
  }

  const std::string folder = mkdtemp((testing::TempDir() + "solder-XXXXXX").data());

private:
  Variable variable = {"SOLDER_CACHE_DIR", folder};
};

} // namespace solder::jit::test
