#include "runtime/file/Files.h"

#include <solder/error.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <random>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace solder::runtime {
namespace {

[[noreturn]] void refuse(const char *action, const std::string &path, int code) {
  throw Error(std::string("cannot ") + action + " " + path + ": " +
              std::generic_category().message(code));
}

struct OpenFile {
  std::unique_ptr<FILE, int (*)(FILE *)> stream;
  size_t bytes;
};

OpenFile openRegularFile(const std::string &path, size_t maxBytes) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0)
    refuse("read", path, errno);
  if (!S_ISREG(status.st_mode))
    throw Error("cannot read " + path + ": it is not a regular file");
  OpenFile file{{std::fopen(path.c_str(), "rbe"), std::fclose}, 0};
  if (!file.stream || fstat(fileno(file.stream.get()), &status) != 0)
    refuse("read", path, errno);
  file.bytes = status.st_size;
  checkFileSize(path, file.bytes, maxBytes);
  return file;
}

} // namespace

void checkFileSize(const std::string &path, size_t bytes, size_t maxBytes) {
  if (bytes > maxBytes)
    throw Error("cannot read " + path + ": it is larger than the limit of " +
                std::to_string(maxBytes >> 20) + " MiB");
}

std::string readFile(const std::string &path, size_t maxBytes) {
  const OpenFile file = openRegularFile(path, maxBytes);
  std::string bytes(file.bytes, '\0');
  bytes.resize(std::fread(bytes.data(), 1, bytes.size(), file.stream.get()));
  if (std::ferror(file.stream.get()))
    refuse("read", path, errno);
  return bytes;
}

MappedFile::MappedFile(const std::string &path, size_t maxBytes) {
  const OpenFile file = openRegularFile(path, maxBytes);
  if (file.bytes == 0)
    return;
  void *start = mmap(nullptr, file.bytes, PROT_READ, MAP_PRIVATE, fileno(file.stream.get()), 0);
  if (start == MAP_FAILED)
    refuse("map", path, errno);
  contents = {static_cast<const char *>(start), file.bytes};
}

MappedFile::~MappedFile() {
  if (!contents.empty())
    munmap(const_cast<char *>(contents.data()), contents.size());
}

FileReplacement::FileReplacement(std::string target)
    : path(std::move(target)),
      // Unlike `mkstemp`, this leaves the mode to the umask.
      temporary(path + "." + std::to_string(std::random_device()()) + ".tmp"),
      file(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) {
  if (file < 0)
    refuse("write", path, errno);
  if (struct stat old = {}; stat(path.c_str(), &old) == 0)
    fchmod(file, old.st_mode & 0777);
}

FileReplacement::~FileReplacement() {
  if (file >= 0)
    close(file);
  if (!temporary.empty())
    unlink(temporary.c_str());
}

void FileReplacement::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(file, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR)
      refuse("write", path, errno);
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

void FileReplacement::commit() {
  if (close(std::exchange(file, -1)) != 0 || std::rename(temporary.c_str(), path.c_str()) != 0)
    refuse("write", path, errno);
  temporary.clear();
}

void replaceFile(const std::string &path, std::string_view bytes) {
  FileReplacement file(path);
  file.write(bytes);
  file.commit();
}

void createFolder(const std::string &path) {
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    mkdir(path.substr(0, end).c_str(), 0700);
  }
}

} // namespace solder::runtime
