#pragma once

// Turns the command line's text into what the compiler takes.

#include "compiler/jit/Options.h"
#include "runtime/Call.h"
#include "tools/solder/Commands.h"

namespace solder::cli {

/// Runs `action`, and puts "`place`: " before the message of an `Error` from it.
void within(const std::string &place, const std::function<void()> &action);

jit::Options optionsOf(const Settings &settings);
/// That of --device, or one for each --arch, or else an H100.
std::vector<runtime::Target> targetsOf(const Settings &settings);

/// The position of `name` among `names`, which are the program's `kind`s.
size_t indexOf(std::string_view name, std::span<const std::string> names, const std::string &kind);
std::vector<std::string> namesOf(std::span<const runtime::Parameter> parameters);

struct SizeRange {
  int64_t first = 0, last = 0;
};
/// What --size says of each size symbol, which may be nothing.
std::vector<std::vector<SizeRange>> sizeRangesOf(const Settings &settings,
                                                 const runtime::Signature &signature);

using PartialSizes = std::vector<std::optional<int64_t>>;
/// The same, where each symbol may have only one value.
PartialSizes sizesOf(const Settings &settings, const runtime::Signature &signature);
/// Throws, naming the flag, if a size has no value.
std::vector<int64_t> requireAll(const PartialSizes &sizes, const runtime::Signature &signature);
[[noreturn]] void askForSize(const std::string &symbol);

/// The dense tensors of a run with given sizes, apart from each other and without data.
struct DescribedTensors {
  /// Unless `isAligned`, each is aligned only to its element.
  DescribedTensors(const runtime::Signature &signature, std::span<const int64_t> sizes,
                   bool isAligned = true);
  DescribedTensors(const DescribedTensors &) = delete;

  std::vector<std::vector<int64_t>> shapes;
  std::vector<runtime::TensorView> inputs, outputs;
};

} // namespace solder::cli
