#pragma once

#include "runtime/Plan.h"

namespace solder::runtime::test {

/// y[n] = x[n] * a, for dense f32 tensors, as one launch of "scale"(x, y, a, n).
inline Plan scalePlan() {
  using Kind = Argument::Kind;
  Formula n = Formula::symbol(0);
  Plan plan;
  plan.target.computeCapability = 80;
  plan.signature = {.symbols = {"n"},
                    .inputs = {{"x", DType::f32, {n}}, {"a", DType::f32, {}, /*isScalar=*/true}},
                    .outputs = {{"y", DType::f32, {n}}}};
  plan.arrangement = {.inputs = {{{1}, 4}, {{}, 4}}, .outputs = {{{1}, 4}}};
  plan.modules = {{Module::Format::ptx, "code"}};
  plan.launches = {
      {.entry = "scale",
       .arguments = {{Kind::input, 0}, {Kind::output, 0}, {Kind::scalar, 1}, {Kind::size, 0, n}},
       .blocks = Formula::ceilDiv(n, 128),
       .threads = 128}};
  return plan;
}

} // namespace solder::runtime::test
