#include "tools/solder/Arguments.h"

#include "compiler/jit/Request.h"
#include "compiler/trace/Names.h"
#include "tools/solder/HostTensor.h"

#include <solder/error.h>

#include <algorithm>
#include <charconv>
#include <sstream>

namespace solder::cli {
namespace {

int64_t parseSize(std::string_view text) {
  int64_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  if (error != std::errc() || end != text.data() + text.size() || size < 0)
    throw Error(trace::quote(text) + " is not a size");
  return size;
}

SizeRange parseRange(std::string_view text) {
  const size_t dots = text.find("..");
  const int64_t first = parseSize(text.substr(0, dots));
  const int64_t last = dots == std::string_view::npos ? first : parseSize(text.substr(dots + 2));
  if (last < first)
    throw Error("the range " + std::string(text) + " is empty");
  return {first, last};
}

} // namespace

void within(const std::string &place, const std::function<void()> &action) {
  try {
    action();
  } catch (const Error &error) {
    throw Error(place + ": " + error.what());
  }
}

jit::Options optionsOf(const Settings &settings) {
  return jit::parseOptions(settings.options, jit::defaultOptions());
}

std::vector<runtime::Target> targetsOf(const Settings &settings) {
  if (!settings.device.empty())
    return {runtime::Device::named(settings.device).target()};
  if (settings.architectures.empty())
    return {jit::targetFor("sm_90")};
  std::vector<runtime::Target> targets;
  for (const std::string &architecture : settings.architectures)
    targets.push_back(jit::targetFor(architecture));
  return targets;
}

size_t indexOf(std::string_view name, std::span<const std::string> names, const std::string &kind) {
  if (const auto found = std::ranges::find(names, name); found != names.end())
    return found - names.begin();
  const std::vector<std::string_view> choices(names.begin(), names.end());
  throw Error("the program has no " + kind + " called " + trace::quote(name) +
              trace::suggest(name, choices));
}

std::vector<std::string> namesOf(std::span<const runtime::Parameter> parameters) {
  std::vector<std::string> names;
  for (const runtime::Parameter &parameter : parameters)
    names.push_back(parameter.name);
  return names;
}

std::vector<std::vector<SizeRange>> sizeRangesOf(const Settings &settings,
                                                 const runtime::Signature &signature) {
  std::vector<std::vector<SizeRange>> ranges(signature.symbols.size());
  for (const std::string &argument : settings.sizes) {
    within("--size " + argument, [&] {
      const size_t equals = argument.rfind('=');
      if (equals == std::string::npos)
        throw Error("expected NAME=N");
      const size_t symbol = indexOf(argument.substr(0, equals), signature.symbols, "size");
      std::istringstream list(argument.substr(equals + 1) + ",");
      for (std::string item; std::getline(list, item, ',');)
        ranges[symbol].push_back(parseRange(item));
    });
  }
  return ranges;
}

PartialSizes sizesOf(const Settings &settings, const runtime::Signature &signature) {
  PartialSizes sizes;
  for (const std::vector<SizeRange> &ranges : sizeRangesOf(settings, signature)) {
    if (ranges.size() > 1 || (ranges.size() == 1 && ranges[0].first != ranges[0].last))
      throw Error("only `solder compile` takes several values for the size " +
                  trace::quote(signature.symbols[sizes.size()]));
    sizes.push_back(ranges.empty() ? std::nullopt : std::optional(ranges[0].first));
  }
  return sizes;
}

void askForSize(const std::string &symbol) {
  throw Error("the size " + trace::quote(symbol) + " needs a value: add --size " + symbol + "=N");
}

std::vector<int64_t> requireAll(const PartialSizes &sizes, const runtime::Signature &signature) {
  std::vector<int64_t> values;
  for (const std::optional<int64_t> &size : sizes) {
    if (!size)
      askForSize(signature.symbols[values.size()]);
    values.push_back(*size);
  }
  return values;
}

DescribedTensors::DescribedTensors(const runtime::Signature &signature,
                                   std::span<const int64_t> sizes, bool isAligned) {
  uintptr_t next = 256;
  const auto describe = [&](const runtime::Parameter &parameter) -> runtime::TensorView {
    const auto &shape = shapes.emplace_back(runtime::evaluateShape(parameter, sizes));
    // Only the address's low bits matter, and nothing reads through it.
    auto *data = reinterpret_cast<void *>(next + bytesOf(parameter.dtype));
    next += (byteCount(parameter.dtype, shape) / 256 + 2) * 256;
    return {isAligned || parameter.isScalar ? nullptr : data, parameter.dtype, int(shape.size()),
            shape.data()};
  };
  std::ranges::transform(signature.inputs, std::back_inserter(inputs), describe);
  std::ranges::transform(signature.outputs, std::back_inserter(outputs), describe);
}

} // namespace solder::cli
