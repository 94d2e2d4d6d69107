// The driver hands out a cubin only through its linker, which compiles PTX as relocatable code. In
// that mode a kernel's stated block size counts as a request for one resident block, and the kernel
// gets up to 80% more registers than if its PTX were loaded directly. Without the statement the two
// agree, so it is removed wherever it isn't needed to make the block fit.

#include "runtime/cuda/Assembler.h"
#include "runtime/cuda/Modules.h"

#include <solder/error.h>

#include <algorithm>
#include <charconv>

namespace solder::runtime::cuda {
namespace {

/// A block of this size fits with the most registers that a thread can have.
constexpr int kThreadsThatAlwaysFit = 256;

std::string link(PrimaryContext &context, const std::string &ptx) {
  SetupScope scope(context.get());
  ErrorLog log;
  CUlinkState state = nullptr;
  check(driver().cuLinkCreate(log.options.size(), log.options.data(), log.values.data(), &state),
        "start the driver's linker");
  std::unique_ptr<CUlinkState_st, decltype(Driver::cuLinkDestroy)> owner(state,
                                                                         driver().cuLinkDestroy);
  log.check(driver().cuLinkAddData(state, CU_JIT_INPUT_PTX, const_cast<char *>(ptx.c_str()),
                                   ptx.size() + 1, "solder", 0, nullptr, nullptr),
            "assemble PTX");
  void *cubin = nullptr;
  size_t bytes = 0;
  log.check(driver().cuLinkComplete(state, &cubin, &bytes), "link a cubin");
  return {static_cast<const char *>(cubin), bytes};
}

bool blocksFit(PrimaryContext &context, const std::string &cubin,
               std::span<const Launch> launches) {
  if (std::ranges::all_of(
          launches, [](const Launch &launch) { return launch.threads <= kThreadsThatAlwaysFit; }))
    return true;
  std::unique_ptr<LoadedModule> module = loadModule(context, {Module::Format::cubin, cubin});
  try {
    for (const Launch &launch : launches)
      module->kernel(launch);
    return true;
  } catch (const Error &) {
    return false;
  }
}

} // namespace

std::string assemblePtx(PrimaryContext &context, const std::string &ptx) {
  std::string relaxed = ptx;
  std::vector<Launch> launches = removeLoneBlockSizes(relaxed);
  std::string cubin = link(context, relaxed);
  return blocksFit(context, cubin, launches) ? cubin : link(context, ptx);
}

std::vector<Launch> removeLoneBlockSizes(std::string &ptx) {
  constexpr std::string_view kEntry = ".entry ", kBlockSize = ".reqntid ";
  std::vector<Launch> launches;
  for (size_t at = 0; (at = ptx.find(kEntry, at)) != std::string::npos;) {
    at += kEntry.size();
    std::string_view header = std::string_view(ptx).substr(at, ptx.find('{', at) - at);
    size_t directive = header.find(kBlockSize);
    if (directive == std::string::npos || header.find(".minnctapersm") != std::string::npos)
      continue;
    Launch launch = {.entry = std::string(header.substr(0, header.find_first_of("( \n")))};
    auto [end, error] = std::from_chars(header.begin() + directive + kBlockSize.size(),
                                        header.end(), launch.threads);
    if (error != std::errc() || *end == ',')
      continue;
    std::fill_n(ptx.data() + at + directive, end - (header.begin() + directive), ' ');
    launches.push_back(std::move(launch));
  }
  return launches;
}

} // namespace solder::runtime::cuda
