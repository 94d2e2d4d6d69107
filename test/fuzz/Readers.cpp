#include "test/fuzz/Readers.h"

#include "compiler/trace/Json.h"
#include "runtime/PlanFile.h"
#include "test/property/Case.h"
#include "tools/solder/TensorFormats.h"

#include <solder/error.h>

#include <algorithm>

namespace solder::fuzz {
namespace {

template <typename Read> auto unlessRefused(Read read) -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const Error &) {
    return std::nullopt;
  }
}

void require(bool holds, const char *property) {
  if (!holds)
    throw std::logic_error(std::string("writing and reading again changed ") + property);
}

bool acceptsTrace(std::string_view bytes) {
  const auto loaded = unlessRefused([&] { return trace::load(bytes); });
  if (!loaded)
    return false;
  const auto haveSameType = [](const runtime::Parameter &a, const runtime::Parameter &b) {
    return a.dtype == b.dtype && a.shape.size() == b.shape.size();
  };
  const trace::Trace again = trace::load(trace::save(*loaded));
  require(std::ranges::equal(loaded->signature.outputs, again.signature.outputs, haveSameType),
          "the outputs");
  return true;
}

std::vector<std::string> traceSeeds() {
  std::vector<std::string> seeds = {
      "\xef\xbb\xbf// As people save it.\r\n"
      R"json({"version": 1, "inputs": [{"name": "x", "dtype": "float32", "shape": ["m", "n"]}],
          "ops": [{"out": "y", "op": "reshape", "args": ["x"], "shape": ["m*n"]},
                  {"out": "z", "op": "arange", "args": [], "dtype": "i32",
                   "stop": "2*m*n + (n + 1)/2 - min(m, 4)"}], /* both */ "outputs": ["y", "z"]})json"};
  for (uint64_t seed = 0; seed < 40; ++seed)
    seeds.push_back(reference::randomCase(seed).trace.dump());
  return seeds;
}

bool acceptsTensors(std::string_view bytes) {
  if (unlessRefused([&] { return files::parseShardIndex(bytes); }))
    return true;
  const auto tensors = unlessRefused([&]() -> cli::NamedTensors {
    if (cli::isNpy(bytes))
      return {{"x", cli::readNpy(bytes)}};
    return cli::readSafetensors(bytes, cli::listSafetensors(bytes));
  });
  if (!tensors)
    return false;
  const std::string written = cli::writeSafetensors(*tensors);
  require(cli::readSafetensors(written, cli::listSafetensors(written)) == *tensors, "a tensor");
  for (const auto &[name, tensor] : *tensors) {
    require(isByteFloat(tensor.dtype) || cli::readNpy(cli::writeNpy(tensor)) == tensor, "an array");
    require(tensor.convertedTo(DType::bf16).size() == tensor.size(), "an element count");
  }
  return true;
}

std::vector<std::string> tensorSeeds() {
  const cli::NamedTensors tensors = {{"matrix", cli::HostTensor::zeros(DType::f16, {2, 3})},
                                     {"scalar", cli::HostTensor::zeros(DType::i64, {})},
                                     {"empty", cli::HostTensor::zeros(DType::boolean, {4, 0})}};
  std::vector<std::string> seeds = {cli::writeSafetensors(tensors)};
  for (const auto &[name, tensor] : tensors)
    seeds.push_back(cli::writeNpy(tensor));
  std::string odd = cli::writeNpy(tensors.at("matrix"));
  odd.replace(odd.find("False"), 5, "True ").replace(odd.find('<'), 1, ">");
  seeds.push_back(odd);
  seeds.emplace_back(R"({"metadata": {}, "weight_map": {"a": "1.safetensors", "b": "./2"}})");
  return seeds;
}

bool acceptsPlans(std::string_view bytes) {
  // No mutation would get past the checksum, so the bytes are also tried under a fresh one.
  auto plans = unlessRefused([&] { return runtime::readPlans(bytes); });
  if (!plans)
    plans = unlessRefused([&] { return runtime::readPlans(runtime::sealPlans(bytes)); });
  if (!plans)
    return false;
  require(runtime::readPlans(runtime::writePlans(*plans)).size() == plans->size(), "the plans");
  return true;
}

std::vector<std::string> planSeeds() {
  using Kind = runtime::Argument::Kind;
  const Formula rows = Formula::symbol(0), pitch = Formula::symbol(1);
  runtime::Plan plan;
  plan.signature = {{"rows"},
                    {{"x", DType::bf16, {rows, 64}}, {"scale", DType::f32, {}, true}},
                    {{"y", DType::f32, {rows}}},
                    {{rows, runtime::SizeCheck::Relation::atLeast, 1, "max: no rows"}}};
  plan.arrangement = {{{{pitch * 8, 1}}, {}}, {{{1}, 4}}, {{0, 0}}};
  plan.guards = {Formula::min(rows, 4096) - 2, Formula::max(pitch, rows) % 3};
  plan.modules = {{runtime::Module::Format::ptx, ".version 8.0"}};
  plan.workspaces = {{rows * pitch * 4}, {4, true}};
  plan.launches = {{0,
                    "kernel",
                    {{Kind::input},
                     {Kind::output},
                     {Kind::workspace},
                     {Kind::errorFlag},
                     {Kind::scalar, 1},
                     {Kind::size, 0, rows}},
                    Formula::ceilDiv(rows, 8),
                    256}};
  const std::string file = runtime::writePlans({{plan, plan}});
  return {file, file.substr(runtime::sealPlans("").size())};
}

} // namespace

const Reader &readerNamed(std::string_view name) {
  static const std::map<std::string_view, Reader> kReaders = {
      {"trace", {acceptsTrace, traceSeeds}},
      {"tensor", {acceptsTensors, tensorSeeds}},
      {"plan", {acceptsPlans, planSeeds}}};
  return kReaders.at(name);
}

} // namespace solder::fuzz
