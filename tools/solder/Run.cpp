#include "tools/solder/Arguments.h"
#include "tools/solder/Files.h"
#include "tools/solder/Intermediates.h"
#include "tools/solder/Runner.h"
#include "tools/solder/Summary.h"
#include "tools/solder/TensorFormats.h"

#include <solder/error.h>

#include <algorithm>
#include <numeric>
#include <ostream>

namespace solder::cli {
namespace {

struct OutputFile {
  std::string path;
  std::vector<size_t> outputs;
};

/// The first `own` of the names are the program's own outputs, and the rest are printed values.
OutputFile parseOutput(const std::string &argument, std::span<const std::string> names,
                       size_t own) {
  OutputFile file{argument, std::vector<size_t>(argument.ends_with(".npy") ? own : names.size())};
  std::iota(file.outputs.begin(), file.outputs.end(), 0);
  if (const size_t equals = argument.find('='); equals < argument.find('/'))
    file = {argument.substr(equals + 1), {indexOf(argument.substr(0, equals), names, "output")}};
  if (!file.path.ends_with(".npy") && !file.path.ends_with(".safetensors"))
    throw Error("the file's name must end in .npy or .safetensors");
  if (file.path.ends_with(".npy") && file.outputs.size() != 1)
    throw Error("a .npy file holds one output; name it, as in NAME=FILE.npy");
  return file;
}

std::vector<OutputFile> outputFilesOf(const Settings &settings, std::span<const std::string> names,
                                      size_t own) {
  std::vector<OutputFile> files;
  for (const std::string &argument : settings.outputs) {
    within("--output " + argument, [&] {
      OutputFile file = parseOutput(argument, names, own);
      if (std::ranges::count(files, file.path, &OutputFile::path) != 0)
        throw Error("that file is named twice");
      files.push_back(std::move(file));
    });
  }
  return files;
}

} // namespace

void run(const Settings &settings, std::ostream &out) {
  ProgramFile source(settings);
  const size_t own =
      (source.trace ? source.trace->signature : source.plans[0].signature).outputs.size();
  if (settings.printsAll || !settings.printed.empty())
    addPrintedValues(source.traceFor(settings.printsAll ? "--print-all" : "--print"), settings);
  const Runner runner(std::move(source), settings, optionsOf(settings));
  const std::vector<std::string> names = namesOf(runner.signature().outputs);
  const std::vector<OutputFile> files = outputFilesOf(settings, names, own);
  std::vector<HostTensor> inputs = runner.inputs(settings);
  const DeviceTensors tensors(runner.device(), runner.signature(), inputs);
  runner.run(tensors);
  runner.synchronize();

  std::vector<HostTensor> results(names.size());
  for (size_t line = 0; line < names.size(); ++line) {
    const size_t index = (own + line) % names.size(); // The program's own outputs come last.
    results[index] = tensors.download(index);
    printSummary(names[index], results[index], out);
  }
  for (const OutputFile &file : files) {
    NamedTensors chosen;
    for (const size_t index : file.outputs)
      chosen[names[index]] = results[index];
    writeFile(file.path, file.path.ends_with(".npy") ? writeNpy(chosen.begin()->second)
                                                     : writeSafetensors(chosen));
  }
}

} // namespace solder::cli
