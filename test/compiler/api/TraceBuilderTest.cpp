#include "test/compiler/Refusal.h"

#include <solder/solder.h>

namespace solder {
namespace {

using Tensors = std::vector<Tensor>;

TEST(TraceBuilder, GivesATraceThatRunsAtAnySize) {
  std::string trace = TraceBuilder::build([](const TraceBuilder &builder) {
    Tensor x = builder.input(DType::f32, {builder.symbol("n", 5)});
    Tensor scale = builder.input(DType::f32, {}, /*is_scalar=*/true);
    return Tensors{slice(x, 0, 0, builder.size("n/2")) * scale};
  });
  Tensor x = Tensor::from(std::vector<float>{1, 2, 3, 4, 5, 6, 7}, {7}, "cpu");
  EXPECT_EQ(Function::load(trace, "cpu").run({x, 2.0F})[0].to_vector<float>(),
            (std::vector<float>{2, 4, 6}));
}

TEST(TraceBuilder, RefusesWhatATraceCannotHold) {
  auto build = [](auto output) {
    TraceBuilder::build([&](const TraceBuilder &builder) { return Tensors{output(builder)}; });
  };
  using Builder = const TraceBuilder &;
  Tensor stored = Tensor::from(std::vector<float>{1}, {1}, "cpu");
  EXPECT_REFUSED(build([&](Builder) { return stored + 1; }), "can't hold a stored tensor");
  EXPECT_REFUSED(build([](Builder b) { return arange(b.symbol("n", 2)); }), "no input's size");
  EXPECT_REFUSED(build([](Builder b) { return arange(b.symbol("2n", 2)); }), "needs a name");
  EXPECT_REFUSED(build([](Builder b) { return b.input(DType::f32, {b.symbol("n", 2) + 1}); }),
                 "fixed or a symbol");
  EXPECT_REFUSED(build([](Builder b) {
                   Tensor x = b.input(DType::f32, {b.symbol("n", 2)});
                   return x.size(0) > 1 ? x : -x;
                 }),
                 "turned into a number");
}

} // namespace
} // namespace solder
