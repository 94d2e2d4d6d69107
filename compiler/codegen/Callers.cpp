#include "compiler/codegen/Callers.h"

#include "compiler/codegen/Isolation.h"
#include "runtime/PerThread.h"

#include <llvm/DebugInfo/Symbolize/Symbolize.h>

#include <unordered_map>

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>

namespace solder::codegen {
namespace {

using llvm::symbolize::LLVMSymbolizer;

/// What a return address stands for.
struct Frame {
  /// It is in Solder or the standard library, or in their headers, so its caller is asked.
  bool isPassedOver = false;
  trace::Origin origin;
};

struct Known {
  std::shared_ptr<LLVMSymbolizer> symbolizer;
  std::unordered_map<const void *, Frame> frames;
};

const link_map *objectAt(const void *address) {
  Dl_info unused;
  void *object = nullptr;
  dladdr1(address, &unused, &object, RTLD_DL_LINKMAP);
  return static_cast<const link_map *>(object);
}

Frame symbolize(LLVMSymbolizer &symbolizer, const std::string &path, uint64_t offset) {
  auto inlined = symbolizer.symbolizeInlinedCode(path, {offset});
  if (!inlined) {
    llvm::consumeError(inlined.takeError());
    return {};
  }
  for (uint32_t depth = 0; depth < inlined->getNumberOfFrames(); ++depth) {
    const llvm::DILineInfo &line = inlined->getFrame(depth);
    const llvm::StringRef file = line.FileName;
    if (file == llvm::DILineInfo::BadString)
      return {};
    if (!file.contains("include/solder/") && !file.contains("include/c++/"))
      return {.origin = {.file = line.FileName, .line = line.Line}};
  }
  return {.isPassedOver = true};
}

Frame lookUp(Known &known, const void *address) {
  const link_map *object = objectAt(address);
  if (!object || object == objectAt(reinterpret_cast<const void *>(&findCaller)))
    return {.isPassedOver = object != nullptr};
  const std::string path = *object->l_name ? object->l_name : "/proc/self/exe";
  // The call is just before the place that it returns to.
  const uint64_t offset = reinterpret_cast<uintptr_t>(address) - object->l_addr - 1;
  // Work that is interrupted goes on with the symbolizer, so it comes back only afterwards.
  auto symbolizer =
      known.symbolizer ? std::move(known.symbolizer) : std::make_shared<LLVMSymbolizer>();
  auto frame = std::make_shared<Frame>();
  runIsolated([=] { *frame = symbolize(*symbolizer, path, offset); }, size_t(8) << 20);
  known.symbolizer = symbolizer;
  return *frame;
}

} // namespace

const trace::Origin *findCaller() {
  auto &known = runtime::perThread<Known>();
  std::array<void *, 64> addresses;
  const int depth = backtrace(addresses.data(), int(addresses.size()));
  // A sanitizer's wrapper of `backtrace` may come first.
  bool isInside = false;
  for (const void *address : std::span(addresses).first(depth)) {
    auto found = known.frames.find(address);
    if (found == known.frames.end())
      found = known.frames.emplace(address, lookUp(known, address)).first;
    const Frame &frame = found->second;
    if (isInside && !frame.isPassedOver)
      return frame.origin.file.empty() ? nullptr : &frame.origin;
    isInside |= frame.isPassedOver;
  }
  return nullptr;
}

} // namespace solder::codegen
