#include "compiler/files/Folders.h"

#include <solder/error.h>

#include <vector>

namespace solder::files {

namespace fs = std::filesystem;

fs::path checkpointIn(const fs::path &folder) {
  std::error_code error;
  for (const char *usual : {"model.safetensors", "model.safetensors.index.json"})
    if (fs::exists(folder / usual, error))
      return folder / usual;
  for (std::string_view ending : {kIndexEnding, std::string_view(".safetensors")}) {
    std::vector<fs::path> found;
    for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error))
      if (entry->path().string().ends_with(ending))
        found.push_back(entry->path());
    if (error)
      throw Error("cannot read " + folder.string() + ": " + error.message());
    if (found.size() > 1)
      throw Error(folder.string() + " has several " + std::string(ending) + " files; name one");
    if (!found.empty())
      return found[0];
  }
  throw Error(folder.string() + " has no .safetensors file");
}

} // namespace solder::files
