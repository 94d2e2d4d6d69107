// libFuzzer's entry points. tools/fuzz.sh runs this as `fuzz-readers --reader=NAME CORPUS`.

#include "test/fuzz/Readers.h"

#include <cstdint>
#include <fstream>
#include <iostream>

static const solder::fuzz::Reader *reader = nullptr;

extern "C" int LLVMFuzzerInitialize(const int *argc, char ***argv) {
  constexpr std::string_view kFlag = "--reader="; // libFuzzer ignores flags with two dashes.
  if (*argc < 3 || !std::string_view((*argv)[1]).starts_with(kFlag)) {
    std::cerr << "usage: fuzz-readers --reader=trace|tensor|plan [FLAGS] CORPUS|FILE\n";
    std::exit(2);
  }
  reader = &solder::fuzz::readerNamed((*argv)[1] + kFlag.size());
  // Where the last argument is one file to replay, these writes fail, as they should.
  const std::string corpus = (*argv)[*argc - 1];
  int count = 0;
  for (const std::string &seed : reader->seeds())
    std::ofstream(corpus + "/seed" + std::to_string(count++), std::ios::binary) << seed;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  reader->accepts({reinterpret_cast<const char *>(data), size});
  return 0;
}
