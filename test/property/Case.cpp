#include "test/property/Case.h"

#include <set>

namespace solder::reference {
namespace {

std::function<Number()> floatStyle(Random &random) {
  const auto bell = [&random] { return 2 * (random.uniform() + random.uniform() - 1); };
  switch (random.between(0, 5)) {
  case 0:
    return [&random] { return Number(random.between(-6, 6)) / 2; };
  case 1:
    return [&random] { return 0.5 + random.uniform(); };
  case 2:
    return [bell] { return 20 + 4 * bell(); };
  default:
    return bell;
  }
}

std::function<Number()> integerStyle(DType dtype, Random &random) {
  if (dtype == DType::boolean)
    return [&random, share = random.pick({0.01, 0.5, 0.5, 0.99})] { return random.chance(share); };
  if (random.chance(0.3))
    return [&random, dtype] { return wrapped(random.bits(), dtype); };
  return [&random, dtype] { return random.between(isSignedInteger(dtype) ? -9 : 0, 9); };
}

} // namespace

std::string resultOf(const Json &op) {
  const Json &out = op["out"];
  return out.is_array() ? out[out[0].is_null() ? 1 : 0] : out;
}

Array randomArray(DType dtype, const Index &shape, Random &random) {
  const std::function<Number()> draw =
      isFloat(dtype) ? floatStyle(random) : integerStyle(dtype, random);
  Index distinct = shape;
  if (!shape.empty() && random.chance(0.08))
    distinct[random.between(0, std::ssize(shape) - 1)] = 1;
  Array values =
      Array::build(dtype, distinct, [&](const Index &) { return Cell{stored(draw(), dtype)}; });
  // In an integer these become the lowest value, the highest and 0.
  if (!values.cells.empty() && random.chance(0.15))
    for (int64_t left = random.between(1, 3); left > 0; --left)
      values.cells[random.between(0, std::ssize(values.cells) - 1)].value =
          stored(random.pick({-INFINITY, INFINITY, NAN}), dtype);
  return Array::build(dtype, shape, [&](const Index &index) { return values.at(index); });
}

std::string Case::input(DType dtype, const Json &shape,
                        const std::function<Array(const Index &)> &draw, bool isScalar) {
  std::string name = "x" + std::to_string(trace["inputs"].size());
  for (Evaluation &run : runs) {
    Index sizes;
    for (const Json &size : shape)
      sizes.push_back(size.is_string() ? run.sizes.at(size) : size.get<int64_t>());
    (run.values[name] = draw(sizes)).isWeak = isScalar;
  }
  trace["inputs"].push_back({{"name", name}, {"dtype", nameOf(dtype)}, {"shape", shape}});
  if (isScalar)
    trace["inputs"].back()["scalar"] = true;
  return name;
}

std::string Case::add(const std::string &op, std::vector<Json> args, const Json &attributes) {
  std::string name = "v" + std::to_string(trace["ops"].size());
  Json entry = {{"out", name}, {"op", op}, {"args", std::move(args)}};
  if (!attributes.is_null())
    entry.update(attributes);
  if (entry.contains("result")) {
    entry["out"] = {nullptr, nullptr};
    entry["out"][entry["result"].get<int>()] = name;
    entry.erase("result");
  }
  std::vector<Array> results;
  for (const Evaluation &run : runs)
    results.push_back(run.evaluate(entry));
  for (size_t run = 0; run < runs.size(); ++run) {
    runs[run].values[name] = std::move(results[run]);
    runs[run].ops[name] = entry;
  }
  trace["ops"].push_back(entry);
  return name;
}

Case Case::narrowedTo(const std::vector<std::string> &outputs) const {
  Case narrow = *this;
  narrow.trace["outputs"] = outputs;
  std::set<Json> needed(outputs.begin(), outputs.end());
  Json &ops = narrow.trace["ops"];
  for (size_t position = ops.size(); position-- > 0;) {
    if (needed.contains(resultOf(ops[position])))
      needed.insert(ops[position]["args"].begin(), ops[position]["args"].end());
    else
      ops.erase(position);
  }
  return narrow; // Unused inputs stay, since they may be what binds a size.
}

std::string Case::describe() const {
  std::string text = "{\"version\": 1,";
  for (const char *key : {"inputs", "ops"}) {
    text += std::string("\n \"") + key + "\": [";
    for (const Json &entry : trace[key])
      text += (text.back() == '[' ? "\n  " : ",\n  ") + entry.dump();
    text += "],";
  }
  text += "\n \"outputs\": " + trace["outputs"].dump() + "}\n";
  for (const Evaluation &run : runs)
    if (!run.sizes.empty())
      text += "sizes of run " + std::to_string(&run - runs.data()) + ": " + Json(run.sizes).dump() +
              "\n";
  return text;
}

} // namespace solder::reference
