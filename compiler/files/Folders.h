#pragma once

// Checkpoints as Hugging Face's libraries leave them in a folder.

#include <filesystem>
#include <string_view>

namespace solder::files {

inline constexpr std::string_view kIndexEnding = ".safetensors.index.json";

/// The file or the index that stands for a folder. The order is that of transformers. Throws
/// `Error` if there is none, or no telling which.
std::filesystem::path checkpointIn(const std::filesystem::path &folder);

} // namespace solder::files
