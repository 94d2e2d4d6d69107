#include "compiler/api/Graph.h"

#include "compiler/api/Numbers.h"
#include "compiler/trace/Promotion.h"

#include <algorithm>

namespace solder::detail {
namespace {

using trace::Op;

/// A longer graph's further numbers stay constants, since a kernel's parameters are limited.
constexpr int kMostScalarInputs = 64;

/// The dtype of an input that can stand for argument `position` of `user`, if there is one.
std::optional<DType> scalarTypeFor(const Value &user, size_t position) {
  const Value &number = *user.args()[position];
  // A known exponent turns a power into a few products.
  if (number.op != Op::constant || number.dtype == DType::boolean ||
      (user.op == Op::pow && position == 1))
    return std::nullopt;
  auto has = [&](DType dtype, bool isWeak) {
    return std::ranges::any_of(user.args(), [&](const ValueRef &arg) {
      return arg->dtype == dtype && arg->isWeak == isWeak;
    });
  };
  if (user.op == Op::astype || user.isWeak)
    return has(DType::u64, /*isWeak=*/true) ? std::nullopt : std::optional(number.dtype);
  if (!trace::isElementwise(user.op) || user.operandType == DType::boolean)
    return std::nullopt;
  // Integers that are compared in f64 for the sake of a huge number need to see that number.
  if (user.operandType == DType::f64)
    return has(DType::f64, /*isWeak=*/false) ? std::optional(DType::f64) : std::nullopt;
  if (isFloat(user.operandType))
    return DType::f32;
  bool isWidened = user.dtype != DType::boolean && user.dtype != user.operandType;
  return isWidened || !trace::holds(user.operandType, number.number())
             ? std::nullopt
             : std::optional(user.operandType);
}

/// A broadcast to the shape of its second argument, whatever its sizes are in later evaluations.
bool followsShape(const Value &value) {
  return value.op == Op::broadcast_to && value.args().size() == 2;
}

class KeyWriter {
public:
  std::string text;

  template <typename... T> void operator()(const T &...values) { (put(values), ...); }

private:
  template <typename T>
    requires std::is_scalar_v<T>
  void put(T value) {
    text.append(reinterpret_cast<const char *>(&value), sizeof value);
  }
  /// Only a traced function has symbolic sizes, and it needs no key.
  void put(const Formula &size) { put(size.constantTerm()); }
  void put(const trace::Scalar &value) {
    std::visit([&](auto number) { (*this)(uint8_t(value.index()), number); }, value);
  }
  template <typename T> void put(const std::optional<T> &value) {
    put(value.has_value());
    if (value)
      put(*value);
  }
  void put(const std::ranges::range auto &values) {
    put(uint32_t(values.size()));
    for (const auto &value : values)
      put(value);
  }
};

} // namespace

trace::NodeId addInput(trace::Builder &builder, const Stored &stored) {
  return builder.input({inputName(builder.signature().inputs.size()), stored.dtype,
                        trace::Shape(stored.shape().begin(), stored.shape().end())});
}

Graph::Graph(std::span<const ValueRef> roots, Numbers numbers) {
  constexpr size_t kTypicalValues = 32;
  entries.reserve(kTypicalValues);
  positions.reserve(kTypicalValues);
  for (const ValueRef &root : roots) {
    if (commonDevice && root->device && root->device != commonDevice)
      throw Error("cannot compute tensors on " + commonDevice->name() + " and " +
                  root->device->name() + " together");
    commonDevice = commonDevice ? commonDevice : root->device;
    rootPositions.push_back(visit(root));
    entries[rootPositions.back()].isRoot = true;
  }
  if (numbers == Numbers::inputs)
    liftNumbers();
  markNeededLater();
}

int Graph::visit(const ValueRef &root) {
  struct Step {
    const ValueRef *value;
    size_t nextArg = 0;
  };
  std::pmr::vector<Step> path(&memory);
  if (!positions.contains(root.get()))
    path.push_back({&root});
  while (!path.empty()) {
    const ValueRef &value = *path.back().value;
    if (size_t arg = path.back().nextArg++; arg < value->args().size()) {
      if (!positions.contains(value->args()[arg].get()))
        path.push_back({&value->args()[arg]});
      continue;
    }
    size_t count = value->args().size();
    int *args = std::pmr::polymorphic_allocator<int>(&memory).allocate(count);
    Entry entry{value.get(), value.use_count(), {args, count}};
    for (const ValueRef &arg : value->args())
      --entries[*args++ = positions[arg.get()]].otherHolders;
    if (value->isRead())
      addRead(entry);
    positions[value.get()] = int(entries.size());
    entries.push_back(entry);
    path.pop_back();
  }
  return positions[root.get()];
}

void Graph::addRead(Entry &entry) {
  StoredRef stored = entry.value->source();
  for (auto [same, end] = inputsByAddress.equal_range(stored->data); same != end; ++same)
    if (inputList[same->second].stored->isSameAs(*stored))
      entry.input = same->second;
  entry.holdsInput = entry.input < 0 || inputList[entry.input].stored == stored;
  if (entry.input >= 0)
    return;
  entry.input = int(inputList.size());
  inputsByAddress.emplace(stored->data, entry.input);
  inputList.push_back({std::move(stored)});
}

void Graph::liftNumbers() {
  int lifted = 0;
  for (const Entry &user : entries) {
    for (size_t i = 0; i < user.args.size() && lifted < kMostScalarInputs; ++i) {
      if (std::optional<DType> dtype = scalarTypeFor(*user.value, i)) {
        Entry &number = entries[user.args[i]];
        number.input = int(inputList.size());
        storeElement(&inputList.emplace_back(Input{.dtype = *dtype}).bits, *dtype,
                     number.value->number());
        ++lifted;
      }
    }
  }
}

void Graph::markNeededLater() {
  for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
    entry->isNeededLater = !entry->isRoot && (entry->isNeededLater || entry->otherHolders > 0);
    for (int arg : entry->args)
      entries[arg].isNeededLater |= entry->isNeededLater;
  }
}

std::vector<bool> Graph::rootsReading(Tensors tensors) const {
  std::vector<bool> reads;
  for (const Entry &entry : entries) {
    const Stored *source = entry.input < 0 ? nullptr : inputList[entry.input].stored.get();
    reads.push_back(
        source ? std::ranges::any_of(tensors,
                                     [&](const Tensor &tensor) {
                                       return handleOf(tensor).stored->extent().meets(
                                           source->extent());
                                     })
               : std::ranges::any_of(entry.args, [&](int arg) { return bool(reads[arg]); }));
  }
  std::vector<bool> roots;
  for (int position : rootPositions)
    roots.push_back(reads[position]);
  return roots;
}

bool Graph::isNeededLater(const Value &read) const {
  auto found = positions.find(&read);
  return found == positions.end() || entries[found->second].isNeededLater;
}

StoredRef Graph::deadBuffer() const {
  if (rootPositions.size() != 1)
    return nullptr;
  // The references to each input that will go with the graph: its own, and those of dying reads.
  std::vector<long> dying(inputList.size(), 1);
  for (const Entry &entry : entries) {
    if (entry.value->op > Op::arange)
      return nullptr;
    if (entry.holdsInput && !entry.isNeededLater)
      ++dying[entry.input];
  }
  const Value &result = *entries[rootPositions[0]].value;
  for (size_t i = 0; i < inputList.size(); ++i) {
    const StoredRef &stored = inputList[i].stored;
    if (stored && stored.use_count() == dying[i] && stored->owner.use_count() == 1 &&
        stored->home == &Access::state(currentStream(*stored->device)) &&
        stored->dtype == result.dtype && hasSizes(result.shape(), stored->shape()))
      return stored;
  }
  return nullptr;
}

std::string Graph::key() const {
  KeyWriter write;
  write.text.reserve(32 * entries.size());
  write(rootPositions);
  for (const Entry &entry : entries) {
    const Value &value = *entry.value;
    write(value.op, entry.input, entry.args);
    if (value.op == Op::constant && entry.input < 0)
      write(value.number());
    if (const trace::Attributes *a = followsShape(value) ? nullptr : value.attributes.get())
      write(a->axes, a->keepdims, a->shape, a->start, a->stop, a->step, a->before, a->after,
            a->value, a->dtype);
  }
  return std::move(write.text);
}

void Graph::replay(trace::Builder &builder, std::span<const trace::NodeId> inputs,
                   std::span<const trace::NodeId> parameters) const {
  const trace::Attributes none;
  std::vector<trace::NodeId> ids;
  ids.reserve(entries.size());
  for (const Entry &entry : entries) {
    const Value &value = *entry.value;
    std::vector<trace::NodeId> args(entry.args.size());
    std::ranges::transform(entry.args, args.begin(), [&](int arg) { return ids[arg]; });
    if (entry.input >= 0)
      ids.push_back(inputs[entry.input]);
    else if (value.op == Op::input)
      ids.push_back(parameters[std::get<int64_t>(value.number())]);
    else if (value.op == Op::constant)
      ids.push_back(builder.constant(value.number()));
    else if (followsShape(value))
      ids.push_back(builder.add(value.op, {args[0]}, {.shape = builder.node(args[1]).shape}));
    else
      ids.push_back(
          builder.add(value.op, std::move(args), value.attributes ? *value.attributes : none));
  }
  for (size_t i = 0; i < rootPositions.size(); ++i)
    builder.output(ids[rootPositions[i]], "y" + std::to_string(i));
}

} // namespace solder::detail
