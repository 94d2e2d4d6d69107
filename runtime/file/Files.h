#pragma once

#include <cstdint>
#include <string>

namespace solder::runtime {

/// The whole of a regular file. Throws `Error`, naming the path and the cause. A file of more than
/// `maxBytes` is refused unread.
std::string readFile(const std::string &path, size_t maxBytes = SIZE_MAX);

/// The same without a copy, for a file that may be large: only the pages that are used are read.
class MappedFile {
public:
  explicit MappedFile(const std::string &path, size_t maxBytes = SIZE_MAX);
  MappedFile(const MappedFile &) = delete;
  MappedFile &operator=(const MappedFile &) = delete;
  ~MappedFile();

  std::string_view bytes() const { return contents; }

private:
  std::string_view contents;
};

/// Throws `Error`, naming the path and the limit, if there are more than `maxBytes`.
void checkFileSize(const std::string &path, size_t bytes, size_t maxBytes);

/// Writes a temporary file beside `path`, ending in ".tmp", and renames it, so that no reader sees
/// a part. Until `commit` has succeeded, what was there stays. Failures throw `Error`.
class FileReplacement {
public:
  explicit FileReplacement(std::string target);
  FileReplacement(const FileReplacement &) = delete;
  FileReplacement &operator=(const FileReplacement &) = delete;
  ~FileReplacement();

  void write(std::string_view bytes);
  void commit();

private:
  std::string path, temporary;
  int file;
};

/// The same in one step.
void replaceFile(const std::string &path, std::string_view bytes);

/// Creates the folder and its parents, for this user alone. A failure shows when it is used.
void createFolder(const std::string &path);

} // namespace solder::runtime
