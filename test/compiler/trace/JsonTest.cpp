#include "compiler/trace/Json.h"
#include "test/compiler/Refusal.h"

namespace solder::trace {
namespace {

/// A trace of x: f32[m, n], and of ops that end in y.
std::string withOps(const std::string &ops, const std::string &dtype = "f32") {
  return R"({"version": 1, "inputs": [{"name": "x", "dtype": ")" + dtype +
         R"(", "shape": ["m", "n"]}], "ops": [)" + ops + R"(], "outputs": ["y"]})";
}

const std::string kExp = R"({"out": "y", "op": "exp", "args": ["x"]})";

TEST(Json, SavingKeepsEveryAttribute) {
  const std::string text = R"json({"version": 1,
 "inputs": [{"name": "x \"\n", "dtype": "bf16", "shape": ["m", "n"]},
            {"name": "i", "dtype": "i32", "shape": ["k"]},
            {"name": "s", "dtype": "f32", "shape": [], "scalar": true}],
 "ops": [{"out": "v3", "op": "slice", "args": ["x \"\n"], "axis": 1, "start": 1, "stop": -1, "step": 1},
         {"out": "v4", "op": "slice", "args": ["v3"], "axis": 0, "start": -3, "stop": null, "step": 2},
         {"out": "v5", "op": "pad", "args": ["v4"], "axis": 1, "before": 2, "after": "k", "value": "-inf", "mode": "constant"},
         {"out": "v6", "op": "permute_dims", "args": ["v5"], "axes": [1, 0]},
         {"out": "v7", "op": "var", "args": ["v6"], "axes": [0], "keepdims": true, "correction": 1.0},
         {"out": "y", "op": "clip", "args": ["v7", 0.1, "s"]},
         {"out": "v10", "op": "reshape", "args": ["x \"\n"], "shape": ["m*n"]},
         {"out": "v11", "op": "take", "args": ["v10", "i"], "axis": 0},
         {"out": "v12", "op": "arange", "args": [], "stop": "m", "dtype": "u8"},
         {"out": "z", "op": "add", "args": ["v11", "v12"]},
         {"out": "w", "op": "full", "args": [], "shape": [2], "value": 18446744073709551615, "dtype": "u64"}],
 "outputs": ["y", "z", "w", "y", "i"]}
)json";
  Trace trace = load(text);
  EXPECT_EQ(save(trace), text);
  EXPECT_EQ(trace.signature.checks.size(), 1);
}

TEST(Json, SavedSlicesKeepTheirMeaning) {
  for (int bounds = 0; bounds < 7 * 7 * 2; ++bounds) {
    Trace trace = load(withOps(
        R"({"out": "y", "op": "slice", "args": ["x"], "axis": 0, "start": )" +
        std::to_string(bounds % 7 - 3) + ", \"stop\": " + std::to_string(bounds / 7 % 7 - 3) +
        ", \"step\": " + std::to_string(bounds / 49 + 1) + "}"));
    Trace again = load(save(trace));
    EXPECT_TRUE(again.signature.checks.empty()) << save(trace);
    for (int64_t size = 0; size < 9; ++size) {
      std::array sizes = {size, size};
      ASSERT_EQ(again.nodes[1].shape[0].evaluate(sizes), trace.nodes[1].shape[0].evaluate(sizes))
          << save(trace);
      ASSERT_EQ(again.nodes[1].start.evaluate(sizes), trace.nodes[1].start.evaluate(sizes));
    }
  }
}

TEST(Json, APositionWithoutAnAxisIsAmongAllElements) {
  const Trace trace = load(withOps(R"({"out": "y", "op": "argmin", "args": ["x"]})"));
  EXPECT_EQ(trace.signature.outputs[0].shape, Shape{});
  EXPECT_EQ(load(save(trace)).nodes[1].axes, (std::vector{0, 1}));
}

TEST(Json, AGatherAtPointsIsSavedWithItsFirstAxis) {
  const Trace trace =
      load(withOps(R"({"out": "y", "op": "take_at", "args": ["x", 0, 0], "axis": 0})"));
  EXPECT_EQ(load(save(trace)).nodes.back().axes, (std::vector{0, 1}));
}

TEST(Json, AnOpMayHaveSeveralResultsAndASource) {
  Trace trace = load(withOps(R"({"out": ["v", "mu"], "op": "var_mean", "args": ["x"], "axes": [1],
                                 "source": "C:/net.py:7"},
                                {"out": "y", "op": "subtract", "args": ["v", "mu"]})"));
  EXPECT_EQ(trace.nodes[2].result, 1);
  EXPECT_EQ(trace.nodes[2].origin->file, "C:/net.py");
  EXPECT_EQ(trace.nodes[2].origin->line, 7);
  EXPECT_EQ(save(load(save(trace))), save(trace));
  EXPECT_EQ(load(withOps(R"({"out": [null, "y"], "op": "var_mean", "args": ["x"]})")).nodes.size(),
            2);
  EXPECT_REFUSED(load(withOps(R"({"out": "y", "op": "var_mean", "args": ["x"]})")), "out");
}

TEST(Json, FilesAsPeopleSaveThem) {
  const std::string plain = save(load(withOps(kExp)));
  EXPECT_EQ(
      save(load("\xEF\xBB\xBF// Made by hand.\r\n" + withOps("/* one op */\r\n" + kExp) + "\r\n")),
      plain);
  for (const char *spelling : {"float32", "F32", "fp32", "torch.float32", "np.float32"})
    EXPECT_EQ(save(load(withOps(kExp, spelling))), plain) << spelling;
  EXPECT_REFUSED(load(withOps(kExp, "float")), "say how many bits");
  EXPECT_REFUSED(load(withOps(kExp, "bfloat")), "did you mean 'bfloat16'?");
}

TEST(Json, SizesMayBeFormulas) {
  Trace trace = load(
      withOps(R"({"out": "y", "op": "full", "value": 0, "shape": ["2*m*n + (n + 1)//2", 3.0]})"));
  Formula m = Formula::symbol(0), n = Formula::symbol(1);
  EXPECT_EQ(trace.signature.outputs[0].shape, (Shape{m * n * 2 + (n + 1) / 2, 3}));
}

TEST(Json, ErrorsNameThePlaceAndTheNearestName) {
  const std::pair<std::string, std::string> cases[] = {
      {R"("op": "expo", "args": ["x"])", "ops[0] ('y'): unknown op 'expo'; did you mean 'exp'?"},
      {R"("op": "mul", "args": ["x", 2])", "did you mean 'multiply'?"},
      {R"("op": "exp", "args": ["xx"])",
       "no input or earlier op is called 'xx'; did you mean 'x'?"},
      {R"("op": "exp", "args": ["y"])", "no input or earlier op is called 'y'"},
      {R"("op": "exp", "args": ["x", "x"])", "exp: takes 1 argument, not 2"},
      {R"("op": "exp", "args": [null])", "not null"},
      {R"("op": "exp", "args": ["x"], "args": [1])", "has the key 'args' twice"},
      {R"("op": "add", "args": ["x", NaN])", R"(write infinities and NaN as "inf")"},
      {R"("op": "add", "args": ["x", 99999999999999999999])", "doesn't fit 64 bits"},
      {R"("op": "sum", "args": ["x"], "axis": 0)", "did you mean 'axes'?"},
      {R"("op": "sum", "args": ["x"], "keepdim": true)", "did you mean 'keepdims'?"},
      {R"("op": "sum", "args": ["x"], "axes": [0.5])", "sum: 'axes': expected an integer, not 0.5"},
      {R"("op": "slice", "args": ["x"])", "slice: 'axis' is missing"},
      {R"("op": "arange", "stop": "rows")", "no input has a size called 'rows'"},
      {R"("op": "arange", "stop": "m +")", "cannot read the size 'm +'"},
      {R"("op": "concat", "args": [], "axis": 0)", "needs at least one tensor"},
      {R"("op": "\u001b[2J", "args": [])", R"('\x1b[2J')"}};
  for (const auto &test : cases)
    EXPECT_REFUSED(load(withOps(R"({"out": "y", )" + test.first + "}")), test.second);
  EXPECT_REFUSED(load(withOps(kExp + "," + kExp)), "ops[1] ('y'): the name 'y' is already taken");
  EXPECT_REFUSED(load(withOps("")), "outputs[0]: no input or earlier op is called 'y'");
}

TEST(Json, MalformedFilesAreRefused) {
  EXPECT_REFUSED(load(""), "not valid JSON");
  EXPECT_REFUSED(load("{\n\"version\": 1,\n}"), "line 3");
  EXPECT_REFUSED(load("[]"), "expected an object, not a list");
  EXPECT_REFUSED(load(R"({"version": 2})"), "has version 2");
  EXPECT_REFUSED(load(R"({"version": 1, "inputs": [], "ops": [], "outputs": []})"),
                 "at least one output");
  EXPECT_REFUSED(load(std::string(1000000, '[')), "nests deeper than the limit of 32");
  const std::string whole = withOps(kExp);
  for (size_t length = 0; length < whole.size(); ++length)
    EXPECT_THROW(load(whole.substr(0, length)), Error);
}

} // namespace
} // namespace solder::trace
