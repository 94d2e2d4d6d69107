#include "tools/solder/Inputs.h"

#include "compiler/trace/Names.h"
#include "tools/solder/Arguments.h"
#include "tools/solder/Checkpoint.h"

#include <solder/error.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <iostream>
#include <random>

namespace solder::cli {
namespace {

using trace::quote;

/// One more than the largest random integer, where that is no index.
constexpr int64_t kOrdinary = 100;

bool exists(const std::string &path) {
  std::error_code ignored;
  return path == "-" || std::filesystem::exists(path, ignored);
}

/// FILE or FILE:KEY. Both parts may hold colons, so the longest path that exists is the file.
struct Source {
  explicit Source(const std::string &text) : path(text) {
    for (size_t end = text.size(); end != std::string::npos && end > 0;
         end = text.rfind(':', end - 1)) {
      if (!exists(text.substr(0, end)))
        continue;
      path = text.substr(0, end);
      if (end < text.size())
        key = text.substr(end + 1);
      break;
    }
  }

  std::string path;
  std::optional<std::string> key;
};

/// The nearest of a checkpoint's keys, or else any, to end a message with.
std::string hintFor(const std::string &missing, const std::vector<std::string> &keys) {
  const std::string nearest =
      trace::suggest(missing, std::vector<std::string_view>(keys.begin(), keys.end()));
  return !nearest.empty() || keys.empty() ? nearest : "; its first is " + quote(keys[0]);
}

std::optional<long double> parseNumber(const std::string &text) {
  if (text == "true" || text == "false")
    return text == "true";
  char *end = nullptr;
  const long double value = std::strtold(text.c_str(), &end);
  return !text.empty() && *end == '\0' ? std::optional(value) : std::nullopt;
}

/// The size of the axis that a node's argument holds indices for. Null if it holds none.
const Formula *extentIndexedBy(const trace::Node &node, size_t position,
                               const std::vector<trace::Node> &nodes) {
  const trace::Family family = trace::familyOf(node.op);
  if (node.op == trace::Op::bincount)
    return position == 0 ? node.shape.data() : nullptr;
  if (node.op == trace::Op::searchsorted)
    return position == 2 ? &nodes[node.args[0]].shape.back() : nullptr;
  if ((family == trace::Family::gather || family == trace::Family::scatter) && position >= 1 &&
      position <= node.axes.size())
    return &nodes[node.args[0]].shape[node.axes[position - 1]];
  return nullptr;
}

/// For each input, one more than its largest random integer: small enough to be a valid index
/// wherever the input may serve as one.
std::vector<int64_t> integerLimits(const trace::Trace &trace, std::span<const int64_t> sizes) {
  constexpr int64_t kNone = INT64_MAX;
  std::vector<int64_t> ofNodes(trace.nodes.size(), kNone), ofInputs(trace.signature.inputs.size());
  for (size_t id = trace.nodes.size(); id-- > 0;) {
    const trace::Node &node = trace.nodes[id];
    if (node.op == trace::Op::input)
      ofInputs[std::get<int64_t>(node.value)] = ofNodes[id] == kNone ? kOrdinary : ofNodes[id];
    for (size_t position = 0; position < node.args.size(); ++position) {
      const Formula *extent = extentIndexedBy(node, position, trace.nodes);
      int64_t &limit = ofNodes[node.args[position]];
      limit = std::min(limit, extent ? extent->evaluate(sizes).value_or(1) : ofNodes[id]);
    }
  }
  return ofInputs;
}

void fillRandomly(HostTensor &tensor, int64_t integerLimit, std::mt19937_64 &random) {
  // A large tensor repeats its start, which keeps a benchmark's set-up short. The period is a
  // prime, so that rows differ.
  constexpr int64_t kPeriod = 1'000'003;
  std::normal_distribution<double> normal;
  std::uniform_int_distribution<int64_t> integer(
      0, tensor.dtype == DType::boolean ? 1 : std::max<int64_t>(integerLimit - 1, 0));
  for (int64_t index = 0; index < std::min(tensor.size(), kPeriod); ++index)
    tensor.set(index, isFloat(tensor.dtype) ? normal(random) : double(integer(random)));
  const size_t period = kPeriod * bytesOf(tensor.dtype);
  for (size_t at = period; at < tensor.bytes.size(); at += period)
    std::copy_n(tensor.bytes.begin(), std::min(period, tensor.bytes.size() - at),
                &tensor.bytes[at]);
}

class Gatherer {
public:
  /// From the sizes to one more than each input's largest random integer.
  using Limits = std::function<std::vector<int64_t>(std::span<const int64_t>)>;

  Gatherer(const runtime::Signature &signature, const Settings &settings)
      : signature(signature), inputs(signature.inputs), settings(settings), names(namesOf(inputs)),
        sizes(sizesOf(settings, signature)), files(inputs.size()), numbers(inputs.size()) {}

  std::vector<HostTensor> gather(const Limits &limitsFor) {
    for (const std::string &argument : settings.inputs)
      within("--input " + argument, [&] { take(argument); });
    const std::vector<int64_t> values = requireAll(sizes, signature);
    const std::vector<int64_t> limits = limitsFor(values);
    std::vector<HostTensor> tensors;
    for (size_t index = 0; index < inputs.size(); ++index)
      tensors.push_back(files[index] ? std::move(*files[index])
                                     : make(index, values, limits[index]));
    return tensors;
  }

private:
  void take(const std::string &argument) {
    const size_t equals = argument.find('=');
    if (const Source whole(argument); equals == std::string::npos || exists(whole.path))
      return takeAll(whole);
    const size_t index = indexOf(argument.substr(0, equals), names, "input");
    const std::string source = argument.substr(equals + 1);
    if (const std::optional<long double> number = parseNumber(source))
      return takeNumber(index, *number);
    takeOne(names[index], Source(source));
  }

  /// False, with nothing taken, unless it is a .npy file.
  bool takeArray(const Checkpoint &file, const Source &source,
                 std::span<const std::string> wanted) {
    std::optional<HostTensor> array = file.array();
    if (!array)
      return false;
    if (source.key)
      throw Error("a .npy file holds one tensor, which has no key");
    if (wanted.size() != 1)
      throw Error("say which input it is, as in NAME=FILE.npy");
    takeTensor(wanted[0], std::move(*array));
    return true;
  }

  void takeOne(const std::string &name, const Source &source) {
    const Checkpoint file(source.path);
    if (takeArray(file, source, {&name, 1}))
      return;
    const std::string key = source.key.value_or(name);
    NamedTensors tensors = file.read({&key, 1});
    if (tensors.empty())
      throw Error("the file has no tensor called " + quote(key) +
                  (source.key ? "" : " (NAME=FILE:KEY takes another)") + hintFor(key, file.keys()));
    takeTensor(name, std::move(tensors.begin()->second));
  }

  /// Here the source's key is what the file's keys have before the inputs' names.
  void takeAll(const Source &source) {
    const Checkpoint file(source.path);
    if (takeArray(file, source, names))
      return;
    const std::string prefix = source.key.value_or("");
    std::vector<std::string> keys;
    for (const std::string &name : names)
      keys.push_back(prefix + name);
    NamedTensors tensors = file.read(keys);
    if (tensors.empty())
      throw Error("the file has no tensor with an input's name" +
                  (prefix.empty() ? "" : " after " + quote(prefix)) +
                  hintFor(keys.empty() ? prefix : keys[0], file.keys()));
    for (auto &[key, tensor] : tensors)
      takeTensor(key.substr(prefix.size()), std::move(tensor));
  }

  void claim(size_t index) const {
    if (files[index] || numbers[index])
      throw Error("the input " + quote(names[index]) + " is given twice");
  }

  void takeNumber(size_t index, long double number) {
    claim(index);
    HostTensor stored = HostTensor::zeros(inputs[index].dtype, {});
    stored.set(0, number);
    if (!isFloat(stored.dtype) && stored.get(0) != number)
      throw Error("that number is not a " + std::string(nameOf(stored.dtype)));
    numbers[index] = number;
  }

  void takeTensor(const std::string &name, HostTensor tensor) {
    const size_t index = indexOf(name, names, "input");
    const runtime::Parameter &input = inputs[index];
    claim(index);
    if (tensor.dtype != input.dtype && !settings.castsInputs)
      throw Error("the file holds " + describe(tensor.dtype, tensor.shape) + ", but " +
                  quote(name) + " is " + std::string(nameOf(input.dtype)) + "; --cast converts it");
    if (tensor.shape.size() != input.shape.size())
      throw Error("the file holds " + describe(tensor.dtype, tensor.shape) + ", but " +
                  quote(name) + " has rank " + std::to_string(input.shape.size()));
    for (size_t axis = 0; axis < input.shape.size(); ++axis)
      if (const Atom *symbol = input.shape[axis].asAtom())
        bindSize(symbol->id, tensor.shape[axis]);
    files[index] =
        tensor.dtype == input.dtype ? std::move(tensor) : tensor.convertedTo(input.dtype);
  }

  void bindSize(int symbol, int64_t value) {
    if (sizes[symbol] && *sizes[symbol] != value)
      throw Error("the file makes the size " + quote(signature.symbols[symbol]) + " " +
                  std::to_string(value) + ", but it is already " + std::to_string(*sizes[symbol]));
    sizes[symbol] = value;
  }

  HostTensor make(size_t index, std::span<const int64_t> values, int64_t integerLimit) const {
    const runtime::Parameter &input = inputs[index];
    HostTensor tensor = HostTensor::zeros(input.dtype, runtime::evaluateShape(input, values));
    if (const std::optional<long double> &number = numbers[index]) {
      for (int64_t at = 0; at < tensor.size(); ++at)
        tensor.set(at, *number);
      return tensor;
    }
    if (!settings.inputs.empty())
      std::cerr << "solder: the input " << quote(input.name) << " is random\n";
    // Seeded by position, so that giving one input doesn't change the others.
    std::seed_seq seed{settings.seed, settings.seed >> 32, uint64_t{index}};
    std::mt19937_64 random(seed);
    fillRandomly(tensor, integerLimit, random);
    return tensor;
  }

  const runtime::Signature &signature;
  const std::vector<runtime::Parameter> &inputs;
  const Settings &settings;
  std::vector<std::string> names;
  PartialSizes sizes;
  std::vector<std::optional<HostTensor>> files;
  std::vector<std::optional<long double>> numbers;
};

} // namespace

std::vector<HostTensor> gatherInputs(const trace::Trace &trace, const Settings &settings) {
  return Gatherer(trace.signature, settings).gather([&](std::span<const int64_t> sizes) {
    return integerLimits(trace, sizes);
  });
}

std::vector<HostTensor> gatherInputs(const runtime::Signature &signature, bool takesIndices,
                                     const Settings &settings) {
  return Gatherer(signature, settings).gather([&](std::span<const int64_t> /*sizes*/) {
    return std::vector<int64_t>(signature.inputs.size(), takesIndices ? 2 : kOrdinary);
  });
}

} // namespace solder::cli
