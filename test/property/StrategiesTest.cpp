// Forces each way of reducing, staging, scanning, scattering and sorting, and checks that it was
// used and is right. These are also the kernels to put under compute-sanitizer.

#include "compiler/jit/Options.h"
#include "runtime/Device.h"
#include "test/property/Check.h"

namespace solder::reference {
namespace {

struct Strategy {
  Index shape;
  int axis;
  std::string options;
  /// What the kernels' schedules or mechanisms must mention.
  std::vector<std::string> evidence;
};

using Name = std::string;
using Program = std::vector<Name> (*)(Case &subject, const Name &x, int axis);

/// Every kind of combiner, as siblings.
std::vector<Name> folds(Case &subject, const Name &x, int axis) {
  const Json over = {{"axes", {axis}}};
  const Name whole = subject.add("astype", {subject.add("multiply", {x, 16})}, {{"dtype", "i32"}});
  return {subject.add("sum", {x}, over), subject.add("argmax", {x}, {{"axis", axis}}),
          subject.add("var", {x}, over), subject.add("logsumexp", {x}, over),
          subject.add("sum", {whole}, over)};
}

std::vector<Name> total(Case &subject, const Name &x, int axis) {
  return {subject.add("sum", {x}, {{"axes", {axis}}})};
}

std::vector<Name> softmax(Case &subject, const Name &x, int axis) {
  const Json over = {{"axes", {axis}}, {"keepdims", true}};
  const Name e = subject.add("exp", {subject.add("subtract", {x, subject.add("max", {x}, over)})});
  return {subject.add("divide", {e, subject.add("sum", {e}, over)})};
}

/// Sums along both axes, as in a norm's backward pass.
std::vector<Name> bothWays(Case &subject, const Name &x, int axis) {
  const Name mean = subject.add("mean", {x}, {{"axes", {axis}}, {"keepdims", true}});
  return {subject.add("subtract", {x, mean}), subject.add("sum", {x}, {{"axes", {1 - axis}}})};
}

std::vector<Name> transpose(Case &subject, const Name &x, int /*axis*/) {
  return {subject.add("permute_dims", {x}, {{"axes", {1, 0}}})};
}

std::vector<Name> bothLayouts(Case &subject, const Name &x, int axis) {
  const Name whole = subject.add("astype", {subject.add("multiply", {x, 16})}, {{"dtype", "i8"}});
  return {transpose(subject, whole, axis).front(), subject.add("negative", {x}),
          transpose(subject, x, axis).front()};
}

std::vector<Name> transposedSoftmax(Case &subject, const Name &x, int axis) {
  return transpose(subject, softmax(subject, x, axis).front(), axis);
}

std::vector<Name> stencil(Case &subject, const Name &x, int /*axis*/) {
  auto shifted = [&](int down, int right) {
    auto cut = [&](const Name &from, int axis, int start) {
      const Json stop = start == 2 ? Json() : Json(start - 2);
      return subject.add("slice", {from},
                         {{"axis", axis}, {"start", start}, {"stop", stop}, {"step", 1}});
    };
    return cut(cut(x, 0, down), 1, right);
  };
  const Name across = subject.add("subtract", {shifted(1, 0), shifted(1, 2)});
  return {subject.add("clip", {across, shifted(0, 1), shifted(2, 1)})};
}

/// A matrix times its own first three rows.
std::vector<Name> fewVectors(Case &subject, const Name &x, int /*axis*/) {
  const Name first =
      subject.add("slice", {x}, {{"axis", 0}, {"start", 0}, {"stop", 3}, {"step", 1}});
  const Name vectors = subject.add("reshape", {first}, {{"shape", {3, 1, -1}}});
  return total(subject, subject.add("multiply", {x, vectors}), 2);
}

/// Reductions and maps of several sizes, none of which waits for another.
std::vector<Name> unrelated(Case &subject, const Name &x, int axis) {
  std::vector<Name> outputs;
  for (int stop : {-1, -2, -3}) {
    const Name part =
        subject.add("slice", {x}, {{"axis", 0}, {"start", 0}, {"stop", stop}, {"step", 1}});
    outputs.push_back(total(subject, part, axis).front());
    outputs.push_back(subject.add(
        "abs", {subject.add("slice", {part},
                            {{"axis", 1}, {"start", 5}, {"stop", nullptr}, {"step", 1}})}));
  }
  return outputs;
}

/// Integers from 0 to below `end`, a power of two, since x lies between -2 and 4.
Name wholeNumbers(Case &subject, const Name &x, int end, const std::string &dtype = "i64") {
  const Name scaled = subject.add("multiply", {subject.add("abs", {x}), end / 4.0});
  return subject.add("astype", {scaled}, {{"dtype", dtype}});
}

/// Scans of one word, of two, and of less than one.
std::vector<Name> scans(Case &subject, const Name &x, int axis) {
  const Json along = {{"axis", axis}};
  return {subject.add("cumulative_sum", {x}, along),
          subject.add("cumulative_sum", {wholeNumbers(subject, x, 1 << 30)}, along),
          subject.add("cumulative_max", {wholeNumbers(subject, x, 128, "i8")}, along)};
}

std::vector<Name> distribution(Case &subject, const Name &x, int axis) {
  return {subject.add("cumulative_sum", {softmax(subject, x, axis).front()}, {{"axis", axis}})};
}

std::vector<Name> foldOfScan(Case &subject, const Name &x, int axis) {
  const Name steps = subject.add("subtract", {wholeNumbers(subject, x, 128), 53});
  const Json along = {{"axis", axis}};
  return {subject.add("argmax", {subject.add("cumulative_sum", {steps}, along)}, along)};
}

std::vector<Name> sorted(Case &subject, const Name &x, int axis) {
  const Json along = {{"axis", axis}, {"descending", false}};
  return {subject.add("sort", {x}, along), subject.add("argsort", {x}, along)};
}

template <int kCount> std::vector<Name> best(Case &subject, const Name &x, int axis) {
  return {subject.add("top_k", {x},
                      {{"axis", axis}, {"k", kCount}, {"mode", "largest"}, {"result", 1}})};
}

/// Whole numbers add up to the same bits in any order.
template <bool kInAnyOrder>
std::vector<Name> addedRows(Case &subject, const Name &x, int /*axis*/) {
  const Name first =
      subject.add("slice", {x}, {{"axis", 1}, {"start", 0}, {"stop", 1}, {"step", 1}});
  const Name rows = wholeNumbers(subject, subject.add("reshape", {first}, {{"shape", {-1}}}), 4);
  return {subject.add("scatter_at", {subject.add("floor", {x}), rows, subject.add("ceil", {x})},
                      {{"axes", {0}}, {"combine", "add"}, {"any_order", kInAnyOrder}})};
}

/// Each element goes to three neighbouring places.
template <int kPlaces> std::vector<Name> deposit(Case &subject, const Name &x, int /*axis*/) {
  const Name place = wholeNumbers(subject, x, kPlaces), whole = subject.add("floor", {x});
  Name grid = subject.add("slice", {whole},
                          {{"axis", 0}, {"start", 0}, {"stop", kPlaces + 2}, {"step", 1}});
  for (int corner = 0; corner < 3; ++corner)
    grid = subject.add(
        "scatter_at",
        {grid, subject.add("add", {place, corner}), subject.add("add", {whole, corner})},
        {{"axes", {0}}, {"combine", "add"}, {"any_order", true}});
  return {grid};
}

Case caseOf(Program program, DType dtype, const Strategy &strategy) {
  Random random(elementsOf(strategy.shape));
  Case subject{.runs = std::vector<Evaluation>(1)};
  const Name x = subject.input(dtype, strategy.shape, [&](const Index &shape) {
    return Array::build(
        dtype, shape, [&](const Index &) { return Cell{stored(6 * random.uniform() - 2, dtype)}; });
  });
  return subject.narrowedTo(program(subject, x, strategy.axis));
}

class Strategies : public DeviceTest {
protected:
  void check(Program program, DType dtype, const std::vector<Strategy> &strategies) {
    for (const Strategy &strategy : strategies) {
      SCOPED_TRACE(strategy.options);
      const Case subject = caseOf(program, dtype, strategy);
      const CompileOptions options = jit::parseOptions(strategy.options, {}).compile;
      std::string used;
      for (const KernelReport &kernel : explain(subject, options)) {
        used += kernel.schedule + " \n";
        for (const std::string &mechanism : kernel.mechanisms)
          used += mechanism + "\n";
      }
      for (const std::string &text : strategy.evidence)
        EXPECT_NE(used.find(text), used.npos) << "no '" << text << "' in:\n" << used;
      EXPECT_TRUE(agrees(subject, options));
    }
  }
};

// clang-format off
const std::vector<Strategy> kWithinABlock = {
    {{70, 20}, 1, "schedule=threads:1 groups:64 parts:1 stage:0", {"threads:1 "}},
    {{70, 40}, 1, "schedule=threads:8 groups:16 parts:1 stage:0", {"threads:8 "}},
    {{9, 1000}, 1, "schedule=threads:32 groups:4 parts:1", {"threads:32 "}},
    {{5, 3000}, 1, "warp_sharing=slots,schedule=threads:128 groups:2 parts:1", {"slot per warp"}},
    {{5, 3000}, 1, "warp_sharing=cyclic,schedule=threads:96 groups:2 parts:1", {"cyclic"}},
    {{5, 1001}, 1, "schedule=threads:64 groups:2 columns:4 peel:1 parts:1", {"peel:1"}},
    {{300, 7}, 1, "schedule=threads:1 groups:64 rows:1 peel:0 stage:1 parts:1", {"short rows through"}},
    {{90, 200}, 0, "warp_sharing=cyclic,schedule=lanes:rows threads:8 groups:32 parts:1", {"cyclic"}},
    {{90, 200}, 0, "warp_sharing=slots,schedule=lanes:rows threads:32 groups:8 parts:1", {"slot per warp"}},
    {{90, 200}, 0, "schedule=lanes:rows threads:1 groups:64 parts:1", {"lanes:rows", "threads:1 "}},
};

const std::vector<Strategy> kClusters = {
    {{3, 9000}, 1, "schedule=threads:64 groups:1 parts:2 join:cluster", {"cluster reduction"}},
    {{3, 9001}, 1, "schedule=threads:32 groups:1 parts:16 join:cluster", {"parts:16"}},
    {{500, 72}, 0, "schedule=lanes:rows threads:8 groups:8 parts:4 join:cluster", {"cluster reduction"}},
};

std::vector<Strategy> grids(const std::string &form) {
  return {
    {{3, 9000}, 1, "schedule=threads:64 groups:1 parts:5 join:grid", {form}},
    {{40000}, 0, "schedule=threads:64 groups:1 parts:0 join:grid", {form}},
    {{500, 72}, 0, "warp_sharing=cyclic,schedule=lanes:rows threads:8 groups:16 parts:3 join:grid", {form, "cyclic"}},
  };
}

const std::vector<Strategy> kKeeping = {
    {{5, 2000}, 1, "schedule=threads:128 groups:1 parts:1 keep:registers", {"keep:registers"}},
    {{5, 2000}, 1, "schedule=threads:64 groups:2 parts:1 keep:shared", {"kept in shared", "asynchronous"}},
    {{5, 2001}, 1, "merge_copies=off,schedule=threads:64 groups:2 parts:1 keep:shared", {"kept in shared"}},
    {{5, 2000}, 1, "schedule=threads:64 groups:1 parts:1 keep:none", {"keep:none"}},
    {{5, 2000}, 1, "one_pass=off,schedule=threads:64 groups:1 parts:1 keep:none", {"keep:none"}},
    {{3, 9000}, 1, "schedule=threads:64 groups:1 parts:4 join:cluster keep:shared", {"kept in shared", "cluster reduction"}},
    {{3, 9000}, 1, "schedule=threads:64 groups:1 parts:4 join:grid keep:shared", {"kept in shared", "grid barrier"}},
    {{5, 2000}, 1, "schedule=unfused", {}},
};

const std::vector<Strategy> kScans = {
    {{70, 14}, 1, "schedule=threads:8 groups:16 unroll:1 parts:1", {"threads:8 ", "keep:registers"}},
    {{5, 3000}, 1, "schedule=threads:64 groups:2 unroll:2 parts:1 ahead:1", {"keep:none", "ahead:1"}},
    {{3, 9001}, 1, "schedule=threads:64 groups:2 unroll:1 parts:0 pause:500", {"look-back", "pause:500"}},
    {{300, 72}, 0, "schedule=lanes:rows threads:8 groups:16 parts:1", {"lanes:rows", "parts:1 "}},
    {{900, 72}, 0, "schedule=lanes:rows columns:1 threads:8 groups:16 unroll:4 parts:0", {"lanes:rows", "look-back"}},
};

const std::vector<Strategy> kScansInClusters = {
    {{3, 3001}, 1, "schedule=threads:64 groups:2 unroll:3 parts:2", {"scan across a cluster", "parts:16"}},
    {{120, 72}, 0, "schedule=lanes:rows columns:1 threads:8 groups:16 unroll:4 parts:2", {"scan across a cluster", "parts:4"}},
};
// clang-format on

TEST_P(Strategies, ThreadsWarpsAndBlocks) {
  check(folds, DType::f32, kWithinABlock);
  check(softmax, DType::bf16, kWithinABlock);
}

TEST_P(Strategies, Clusters) {
  if (runtime::Device::named(GetParam()).target().maxClusterBlocks < 16)
    GTEST_SKIP() << "the GPU has no large clusters";
  check(folds, DType::f32, kClusters);
  check(softmax, DType::bf16, kClusters);
}

TEST_P(Strategies, Grids) {
  check(folds, DType::f32, grids("last block"));
  check(total, DType::f64, grids("last block"));
  check(softmax, DType::f32, grids("grid barrier"));
}

TEST_P(Strategies, KeptRows) { check(softmax, DType::f32, kKeeping); }

TEST_P(Strategies, RowAndColumnSumsTogether) {
  check(bothWays, DType::f32, {{{300, 4104}, 1, "", {"column sums"}}});
}

TEST_P(Strategies, TiledTranspose) {
  check(transpose, DType::bf16, {{{136, 200}, 0, "schedule=stage:1", {"shared tile", "merged"}}});
  check(transpose, DType::f64, {{{67, 131}, 0, "schedule=stage:1", {"shared tile"}}});
  check(bothLayouts, DType::bf16,
        {{{136, 200}, 0, "", {"shared tile"}}, {{67, 131}, 0, "", {"shared tile"}}});
}

TEST_P(Strategies, ReductionsThatTranspose) {
  check(transposedSoftmax, DType::f16,
        {{{72, 200}, 1, "", {"lanes:rows rows:4 columns:8"}},
         {{200, 72}, 0, "", {"lanes:rows rows:4 columns:8"}},
         {{37, 131}, 1, "", {"lanes:rows rows:1 columns:1"}}});
  check(transposedSoftmax, DType::f32, {{{34, 2500}, 1, "", {"lanes:rows rows:2 columns:4"}}});
}

TEST_P(Strategies, ChunksThatShareLoads) {
  check(stencil, DType::bf16,
        {{{42, 74}, 0, "", {"depth:2"}},
         {{8, 35}, 0, "", {"depth:2"}},
         {{9, 34}, 0, "", {"depth:1"}}});
  check(fewVectors, DType::f32, {{{50, 700}, 1, "", {"lanes:columns rows:3"}}});
  check(softmax, DType::f32, {{{5, 301, 3}, 1, "", {"lanes:columns rows:3"}}});
  check(total, DType::f32, {{{5, 301, 6}, 1, "", {"lanes:columns rows:6"}}});
}

TEST_P(Strategies, KernelsThatShareALaunch) {
  check(unrelated, DType::f32,
        {{{9, 3000}, 1, "", {"in one launch"}},
         {{9, 3000},
          1,
          "schedule=threads:256 groups:1 parts:3 join:grid",
          {"in one launch", "last block"}}});
}

TEST_P(Strategies, Scans) {
  check(scans, DType::f32, kScans);
  check(distribution, DType::f32, {kScans[0], kScans[1], kScans[3]});
}

TEST_P(Strategies, ScansInClusters) {
  if (runtime::Device::named(GetParam()).target().maxClusterBlocks < 16)
    GTEST_SKIP() << "the GPU has no large clusters";
  for (Program program : {scans, distribution, foldOfScan})
    check(program, DType::f32, kScansInClusters);
}

TEST_P(Strategies, Sorts) {
  for (DType dtype : {DType::bf16, DType::f32, DType::f64})
    check(sorted, dtype, {{{9, 50}, 1, "", {"network"}}, {{2, 1500}, 1, "", {"network"}}});
  check(sorted, DType::f32, {{{2, 5001}, 1, "", {"by a digit", "bins"}}});
  check(sorted, DType::bf16, {{{4200, 3}, 0, "schedule=threads:512", {"by a digit"}}});
}

TEST_P(Strategies, TheBestFew) {
  check(best<3>, DType::f32, {{{9, 300}, 1, "", {}}});
  check(best<40>, DType::f32, {{{2, 9000}, 1, "", {"network"}}});
}

TEST_P(Strategies, ScattersOfRows) {
  check(addedRows<false>, DType::f32,
        {{{300, 24}, 0, "", {"network"}}, {{4200, 8}, 0, "", {"by a digit"}}});
  check(addedRows<true>, DType::f32,
        {{{64, 24}, 0, "", {"atomic", "runs of one position"}},
         {{71, 200}, 0, "schedule=depth:8", {"depth:8", "runs of one position"}},
         {{5, 7}, 0, "schedule=depth:8", {"depth:8"}}});
}

TEST_P(Strategies, ScattersOfElements) {
  for (DType dtype : {DType::f32, DType::f64}) {
    check(deposit<4>, dtype, {{{1001}, 0, "", {"spread over lanes", "runs of one position"}}});
    check(deposit<512>, dtype,
          {{{3000}, 0, "schedule=rows:1 unroll:1", {"spread over lanes"}},
           {{70000}, 0, "", {"bins"}}});
  }
}

INSTANTIATE_TEST_SUITE_P(, Strategies, testing::Values("cuda-sim", "cuda"), nameOfDevice);

} // namespace
} // namespace solder::reference
