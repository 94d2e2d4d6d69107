#include "runtime/cpu/PerfMap.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace solder::runtime::cpu {

void nameForPerf(std::span<const char> code, std::string label) {
  // perf looks nowhere else. Others can write to that folder, so the file must be this user's own.
  const std::string path = "/tmp/perf-" + std::to_string(getpid()) + ".map";
  const int file =
      open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
  if (file < 0)
    return;
  std::ranges::replace(label, '\n', '?');
  struct stat status = {};
  if (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
      status.st_nlink == 1)
    dprintf(file, "%" PRIxPTR " %zx %s\n", reinterpret_cast<uintptr_t>(code.data()), code.size(),
            label.c_str());
  close(file);
}

} // namespace solder::runtime::cpu
