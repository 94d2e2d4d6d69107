#include "tools/solder/Files.h"

#include <solder/error.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <vector>

namespace solder::cli {

namespace fs = std::filesystem;

InputFile::InputFile(const std::string &path, size_t maxBytes) {
  if (std::error_code ignored; path != "-" && fs::is_regular_file(path, ignored)) {
    mapped.emplace(path, maxBytes);
    return;
  }
  std::ifstream file;
  if (path != "-")
    file.open(path, std::ios::binary);
  std::istream &source = path == "-" ? std::cin : file;
  std::vector<char> chunk(1 << 16);
  while (source.read(chunk.data(), std::ssize(chunk)) || source.gcount() > 0) {
    runtime::checkFileSize(path, streamed.size() + source.gcount(), maxBytes);
    streamed.append(chunk.data(), source.gcount());
  }
  if (source.bad() || !source.eof())
    throw Error("cannot read " + path + ": " + std::strerror(errno));
}

void writeFile(const std::string &path, std::string_view bytes) {
  std::error_code ignored;
  if (!fs::exists(path, ignored))
    return runtime::replaceFile(path, bytes);
  if (fs::is_regular_file(path))
    return runtime::replaceFile(fs::canonical(path), bytes);
  // A pipe or a device is written to, not replaced.
  if (!std::ofstream(path, std::ios::binary).write(bytes.data(), std::ssize(bytes)).flush())
    throw Error("cannot write " + path + ": " + std::strerror(errno));
}

} // namespace solder::cli
