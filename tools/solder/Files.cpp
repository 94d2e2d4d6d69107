#include "tools/solder/Files.h"

#include <solder/error.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <vector>

#include <unistd.h>

namespace solder::cli {

namespace fs = std::filesystem;

std::string readFile(const std::string &path) {
  std::ifstream file;
  if (path != "-")
    file.open(path, std::ios::binary);
  std::istream &source = path == "-" ? std::cin : file;
  std::string bytes;
  std::vector<char> chunk(1 << 16);
  while (source.read(chunk.data(), std::ssize(chunk)) || source.gcount() > 0)
    bytes.append(chunk.data(), source.gcount());
  if (source.bad() || !source.eof())
    throw Error("cannot read " + path + ": " + std::strerror(errno));
  return bytes;
}

void writeFile(const std::string &path, std::string_view bytes) {
  std::error_code error;
  // Renaming would replace a pipe, a device or a link instead of writing to it.
  const bool isSpecial = fs::exists(path, error) && !fs::is_regular_file(path, error);
  const fs::path target = fs::is_symlink(path, error) && fs::is_regular_file(path, error)
                              ? fs::canonical(path)
                              : fs::path(path);
  const std::string draft = isSpecial ? path : target.string() + ".part" + std::to_string(getpid());

  std::ofstream file(draft, std::ios::binary);
  file.write(bytes.data(), std::ssize(bytes));
  file.close();
  if (file && (isSpecial || std::rename(draft.c_str(), target.c_str()) == 0))
    return;
  const std::string reason = std::strerror(errno);
  if (!isSpecial)
    fs::remove(draft, error);
  throw Error("cannot write " + path + ": " + reason);
}

} // namespace solder::cli
