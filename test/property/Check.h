#pragma once

#include "passes/Options.h"
#include "test/property/Case.h"

#include <gtest/gtest.h>

namespace solder::reference {

/// A test that is run for "cpu", "cuda-sim" and "cuda", and skipped where that device is absent.
class DeviceTest : public testing::TestWithParam<std::string> {
protected:
  void SetUp() override;

  /// What the compiler makes of the case's first run.
  std::vector<KernelReport> explain(const Case &subject, const CompileOptions &options) const;
  /// Runs each of the case's runs twice, with random layouts if there is a seed. The outputs must
  /// be right and have the same bits both times, and no other byte may change. A failure names the
  /// shortest start of the program that fails too.
  testing::AssertionResult agrees(const Case &subject, CompileOptions options,
                                  std::optional<uint64_t> layoutSeed = {}) const;
  /// The elements of each output of the case's first run, by name.
  std::map<std::string, std::vector<Number>> outputsOf(const Case &subject,
                                                       const CompileOptions &options) const;
};

std::string nameOfDevice(const testing::TestParamInfo<std::string> &info);

#define SOLDER_ON_EVERY_DEVICE(Suite)                                                              \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values("cpu", "cuda-sim", "cuda"), nameOfDevice)

} // namespace solder::reference
