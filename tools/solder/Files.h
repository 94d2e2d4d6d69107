#pragma once

#include <string>

namespace solder::cli {

/// Also reads pipes, and standard input for "-". Throws `Error` with the system's reason.
std::string readFile(const std::string &path);
/// A regular file is replaced only once all of `bytes` is written, so a failure loses nothing.
void writeFile(const std::string &path, std::string_view bytes);

} // namespace solder::cli
