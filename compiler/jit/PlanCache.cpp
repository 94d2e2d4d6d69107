#include "compiler/jit/PlanCache.h"
#include "compiler/jit/Options.h"
#include "compiler/trace/Origins.h"
#include "runtime/file/Archive.h"

#include <bit>

namespace solder::jit {
namespace {

constexpr size_t kMaxFamilies = 1024, kMaxKeyBytes = size_t(64) << 20;

/// By its bits, so that 0.0 and -0.0 differ and a NaN equals itself.
void writeScalar(runtime::Writer &writer, const trace::Scalar &scalar) {
  writer(scalar.index());
  std::visit(
      [&]<typename T>(T value) {
        if constexpr (std::is_floating_point_v<T>)
          writer(std::bit_cast<int64_t>(value));
        else
          writer(value);
      },
      scalar);
}

void writeNode(runtime::Writer &writer, const trace::Node &node) {
  // Naming every field makes a new one an error here.
  const auto &[op, dtype, operandType, isWeak, isInCombiner, isCopy, isResize, conforms, shape,
               args, axes, start, step, dilation, padding, shifts, value, isReversed, combine,
               inAnyOrder, result, given, origin] = node;
  writer(int(op), int(dtype), int(operandType), isWeak, shape, args, axes, start, step, dilation,
         int(padding), shifts, isReversed, int(combine), inAnyOrder, result);
  writeScalar(writer, value);
}

/// Leaves out names and messages, which don't change the code.
void writeTrace(runtime::Writer &writer, const trace::Trace &trace) {
  const runtime::Signature &signature = trace.signature;
  writer(signature.symbols.size(), signature.inputs.size(), signature.outputs.size(),
         signature.checks.size(), trace.nodes.size(), trace.outputs);
  for (const auto *parameters : {&signature.inputs, &signature.outputs})
    for (const runtime::Parameter &parameter : *parameters)
      writer(int(parameter.dtype), parameter.shape, parameter.isScalar);
  for (const runtime::SizeCheck &check : signature.checks)
    writer(check.lhs, int(check.relation), check.rhs);
  for (const trace::Node &node : trace.nodes)
    writeNode(writer, node);
}

class Cache {
public:
  static Cache &instance() {
    static auto *cache = new Cache; // Never destroyed: at exit the driver may be gone.
    return *cache;
  }

  std::shared_ptr<Family> get(const runtime::Device &device, const runtime::Target &target,
                              std::string key) {
    const size_t hash = std::hash<std::string>()(key);
    std::vector<Entry> evicted; // Unloading waits for the device, so it happens after the unlock.
    std::lock_guard lock(mutex);
    if (Entry *found = families.use([&](const Entry &entry) {
          return entry.hash == hash && entry.device == &device && entry.family->key == key;
        }))
      return found->family;
    std::shared_ptr<Family> family(new Family{target, std::move(key), runtime::PlanList()});
    families.add({hash, &device, family});
    keyBytes += family->key.size();
    while (families.size() > kMaxFamilies || (keyBytes > kMaxKeyBytes && families.size() > 1))
      keyBytes -= evicted.emplace_back(families.takeIdlest()).family->key.size();
    return family;
  }

  void clear() {
    RecentList<Entry> evicted;
    std::lock_guard lock(mutex);
    std::swap(evicted, families);
    keyBytes = 0;
  }

private:
  struct Entry {
    size_t hash;
    const runtime::Device *device;
    std::shared_ptr<Family> family;
  };

  runtime::Mutex mutex;
  RecentList<Entry> families;
  size_t keyBytes = 0;
};

} // namespace

std::shared_ptr<Family> familyOf(const trace::Trace &trace, const runtime::Device &device,
                                 const runtime::Target &target, const CompileOptions &options,
                                 const std::string &variant) {
  runtime::Writer writer;
  writer(target, formatOptions(options), variant);
  writeTrace(writer, trace);
  if (options.lineInfo)
    for (const trace::Node &node : trace.nodes)
      writer(trace::placeOf(node.origin.get()));
  return Cache::instance().get(device, target, std::move(writer.bytes));
}

bool compileAlike(const trace::Node &a, const trace::Node &b) {
  runtime::Writer first, second;
  writeNode(first, a);
  writeNode(second, b);
  return first.bytes == second.bytes;
}

void forgetFamilies() { Cache::instance().clear(); }

} // namespace solder::jit
