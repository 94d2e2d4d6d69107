#include "compiler/jit/Program.h"
#include "tools/solder/Arguments.h"
#include "tools/solder/DeviceTensors.h"
#include "tools/solder/Files.h"
#include "tools/solder/Inputs.h"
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

OutputFile parseOutput(const std::string &argument, std::span<const std::string> names) {
  OutputFile file{argument, std::vector<size_t>(names.size())};
  std::iota(file.outputs.begin(), file.outputs.end(), 0);
  if (const size_t equals = argument.find('='); equals < argument.find('/'))
    file = {argument.substr(equals + 1), {indexOf(argument.substr(0, equals), names, "output")}};
  if (!file.path.ends_with(".npy") && !file.path.ends_with(".safetensors"))
    throw Error("the file's name must end in .npy or .safetensors");
  if (file.path.ends_with(".npy") && file.outputs.size() != 1)
    throw Error("a .npy file holds one output; name it, as in NAME=FILE.npy");
  return file;
}

std::vector<OutputFile> outputFilesOf(const Settings &settings,
                                      std::span<const std::string> names) {
  std::vector<OutputFile> files;
  for (const std::string &argument : settings.outputs) {
    within("--output " + argument, [&] {
      OutputFile file = parseOutput(argument, names);
      if (std::ranges::count(files, file.path, &OutputFile::path) != 0)
        throw Error("that file is named twice");
      files.push_back(std::move(file));
    });
  }
  return files;
}

void printElement(const HostTensor &tensor, int64_t index, std::ostream &out) {
  const long double value = tensor.get(index);
  if (isFloat(tensor.dtype))
    out << value;
  else if (tensor.dtype == DType::boolean)
    out << (value != 0 ? "true" : "false");
  else if (value < 0)
    out << static_cast<int64_t>(value);
  else
    out << static_cast<uint64_t>(value);
}

void printPreview(const std::string &name, const HostTensor &tensor, std::ostream &out) {
  constexpr int64_t kAtEachEnd = 4;
  out << name << ": " << describe(tensor.dtype, tensor.shape) << " = [";
  for (int64_t index = 0; index < tensor.size(); ++index) {
    if (index == kAtEachEnd && tensor.size() > 2 * kAtEachEnd) {
      out << ", ...";
      index = tensor.size() - kAtEachEnd;
    }
    out << (index ? ", " : "");
    printElement(tensor, index, out);
  }
  out << "]\n";
}

} // namespace

void run(const Settings &settings, std::ostream &out) {
  jit::Program program(loadTrace(settings), runtime::Device::named(settings.device),
                       optionsOf(settings));
  const std::vector<std::string> names = namesOf(program.signature().outputs);
  const std::vector<OutputFile> files = outputFilesOf(settings, names);
  std::vector<HostTensor> inputs = gatherInputs(program.trace(), settings);
  const DeviceTensors tensors(program.device(), program.signature(), inputs);
  program.run(tensors.inputs(), tensors.outputs());
  program.synchronize();

  std::vector<HostTensor> results;
  for (size_t index = 0; index < names.size(); ++index)
    printPreview(names[index], results.emplace_back(tensors.download(index)), out);
  for (const OutputFile &file : files) {
    NamedTensors chosen;
    for (const size_t index : file.outputs)
      chosen[names[index]] = results[index];
    writeFile(file.path, file.path.ends_with(".npy") ? writeNpy(chosen.begin()->second)
                                                     : writeSafetensors(chosen));
  }
}

} // namespace solder::cli
