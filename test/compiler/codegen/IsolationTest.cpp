#include "compiler/codegen/Isolation.h"
#include "test/compiler/Refusal.h"

#include <llvm/Support/ErrorHandling.h>

namespace solder::codegen {
namespace {

TEST(Isolation, AFatalErrorInLlvmBecomesAnException) {
  EXPECT_REFUSED(runIsolated([] { llvm::report_fatal_error("no such register"); }),
                 "the compiler had to stop: no such register");
  bool hasRun = false;
  runIsolated([&] { hasRun = true; });
  EXPECT_TRUE(hasRun);
}

TEST(Isolation, SoDoesAFailedMallocButOnlyWhileCompiling) {
  void *volatile memory = nullptr;
  auto allocate = [&] { memory = std::malloc(size_t(1) << 60); };
  EXPECT_THROW(runIsolated(allocate), std::bad_alloc);
  allocate();
  EXPECT_EQ(memory, nullptr);
  std::free(memory);
}

} // namespace
} // namespace solder::codegen
