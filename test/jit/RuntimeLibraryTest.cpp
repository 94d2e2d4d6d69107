// libsolder-runtime.so, in a process that also holds the compiler.

#include "compiler/jit/Request.h"
#include "runtime/CBoundary.h"
#include "runtime/PlanFile.h"
#include "runtime/file/Files.h"
#include "test/jit/Support.h"

#include <solder/runtime.h>

namespace solder::jit::test {
namespace {

using testing::HasSubstr;

class RuntimeLibrary : public OnEachDevice {
protected:
  ~RuntimeLibrary() override { solder_plan_destroy(plan); }

  /// Runs a `rowSums` plan on ones. Gives nothing if that fails.
  std::vector<float> run(int64_t rows, int64_t cols, int64_t *strides = nullptr) {
    Array x(device(), rows * cols, 1.0F), y(device(), rows, 0.0F);
    std::array shape = {rows, cols};
    DLDevice place = runtime::toDLPack(device());
    DLTensor input = {x.data(), place, 2, {kDLFloat, 32, 1}, shape.data(), strides, 0};
    DLTensor output = {y.data(), place, 1, input.dtype, shape.data(), nullptr, 0};
    if (solder_plan_run(plan, &input, 1, &output, 1, nullptr) != 0 ||
        solder_plan_synchronize(plan, nullptr) != 0)
      return {};
    return y.read();
  }

  FreshCaches caches;
  SolderPlan *plan = nullptr;
};
SOLDER_ON_EACH_DEVICE(RuntimeLibrary);

TEST_P(RuntimeLibrary, RunsThePlansOfAFile) {
  Program program(rowSums(2), device());
  program.warmUp(List{{nullptr, {4, 8}}});
  program.warmUp(List{{nullptr, {2, 100000}}});
  std::string path = caches.folder + "/sums.plan";
  runtime::replaceFile(path, runtime::writePlans(program.plans()));

  ASSERT_EQ(solder_plan_load(path.c_str(), nullptr, &plan), 0) << solder_plan_last_error();
  EXPECT_EQ(run(4, 8), std::vector<float>(4, 16)) << solder_plan_last_error();
  EXPECT_THAT(solder_plan_describe(plan), HasSubstr(R"("launches": 1,)"));
  EXPECT_EQ(run(2, 100000), std::vector<float>(2, 200000)) << solder_plan_last_error();
  EXPECT_TRUE(run(4, 8, std::array<int64_t, 2>{1, 4}.data()).empty());
  EXPECT_THAT(solder_plan_last_error(), HasSubstr("no plan in the file accepts input 0 ('x')"));
}

// The file holds `rowSums(2)` for these two sizes, as sm_80 PTX and as SSE2 code. It stands for the
// files that users keep, so it must never be made again.
TEST_P(RuntimeLibrary, RunsAFileOfVersionOne) {
  int status =
      solder_plan_load(SOLDER_SOURCE_DIR "/test/jit/row-sums-v1.plan", GetParam().c_str(), &plan);
  if (GetParam() == "cuda-sim") {
    EXPECT_THAT(solder_plan_last_error(), HasSubstr("it is for cpu; it is for cuda"));
    return;
  }
#ifndef __x86_64__
  if (device().isHost())
    GTEST_SKIP() << "the file's host code is for x86-64";
#endif
  ASSERT_EQ(status, 0) << solder_plan_last_error();
  EXPECT_EQ(run(4, 8), std::vector<float>(4, 16)) << solder_plan_last_error();
  EXPECT_EQ(run(2, 100000), std::vector<float>(2, 200000)) << solder_plan_last_error();
}

TEST_P(RuntimeLibrary, BadArgumentsAreErrors) {
  auto expectRefusal = [&](int status, const char *text) {
    EXPECT_NE(status, 0);
    EXPECT_THAT(solder_plan_last_error(), HasSubstr(text));
    EXPECT_EQ(plan, nullptr);
  };
  const char *name = GetParam().c_str();
  expectRefusal(solder_plan_load((caches.folder + "/absent").c_str(), name, &plan), "No such file");
  expectRefusal(solder_plan_load(caches.folder.c_str(), name, &plan), "not a regular file");
  expectRefusal(solder_plan_load(nullptr, name, &plan), "'path' is null");
  expectRefusal(solder_plan_load_bytes("{}", 2, name, &plan), "cannot read the plan file");
  expectRefusal(solder_plan_run(nullptr, nullptr, 0, nullptr, 0, nullptr), "'plan' is null");
  EXPECT_EQ(solder_plan_describe(nullptr), nullptr);

  trace::Trace trace = rowSums();
  std::string bytes = runtime::writePlans(std::array{
      codegen::compile(makeRequest(trace, targetFor("sm_120"), std::array<int64_t, 2>{4, 8}, {}))
          .plan});
  if (device().target().computeCapability < 120)
    expectRefusal(solder_plan_load_bytes(bytes.data(), bytes.size(), name, &plan),
                  "no plan in the file runs on");
}

} // namespace
} // namespace solder::jit::test
