#pragma once

#include <string>

namespace solder::runtime {

/// The whole of a regular file. Throws `Error`, naming the path and the cause.
std::string readFile(const std::string &path);

/// Writes a temporary file beside `path`, ending in ".tmp", and renames it, so that no reader sees
/// a part. Throws `Error`, and then leaves what was there.
void replaceFile(const std::string &path, std::string_view bytes);

/// Creates the folder and its parents, for this user alone. A failure shows when it is used.
void createFolder(const std::string &path);

} // namespace solder::runtime
