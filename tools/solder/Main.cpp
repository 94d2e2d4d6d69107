#include "tools/solder/Commands.h"

#include <CLI/CLI.hpp>

#include <iostream>

using namespace solder::cli;

namespace {

class CommandLine {
public:
  CommandLine() {
    app.set_version_flag("--version", SOLDER_VERSION);
    app.require_subcommand(1);
    app.failure_message(CLI::FailureMessage::help);
    addDump();
    addExplain();
    addRun();
    addBench();
    addCompile();
  }

  int execute(int argc, char **argv) {
    try {
      app.parse(argc, argv);
    } catch (const CLI::ParseError &error) {
      return app.exit(error) == 0 ? 0 : 2;
    }
    if (!std::cout.flush())
      throw std::runtime_error("cannot write the standard output");
    return 0;
  }

private:
  CLI::App *addCommand(const char *name, const char *description,
                       void (*function)(const Settings &, std::ostream &)) {
    CLI::App *command = app.add_subcommand(name, description);
    command->callback([this, function] { function(settings, std::cout); });
    command->add_option("trace", settings.tracePath, "A trace's JSON file, or - for standard input")
        ->required();
    addList(command, "-s,--size", settings.sizes, "NAME=N", "The value of a symbolic size");
    command->add_option("-d,--device", settings.device, "cuda, cuda:N, cpu or cuda-sim");
    command->add_option("--options", settings.options, "Such as fusion=off,write_block=never");
    return command;
  }

  /// A flag that takes one value, and may be repeated.
  static CLI::Option *addList(CLI::App *command, const char *flag, std::vector<std::string> &values,
                              const char *form, const char *description) {
    return command->add_option(flag, values, description)->type_name(form)->allow_extra_args(false);
  }

  void addArchitecture(CLI::App *command) {
    addList(command, "--arch", settings.architectures, "sm_NN",
            "Compile for this architecture, without a GPU")
        ->excludes("--device");
  }

  void addInputs(CLI::App *command) {
    addList(command, "-i,--input", settings.inputs, "SOURCE",
            "NAME=FILE.npy, NAME=NUMBER or FILE.safetensors; other inputs are random");
    command->add_flag("--cast", settings.castsInputs, "Convert files to their inputs' dtypes");
    command->add_option("--seed", settings.seed, "For random inputs")->capture_default_str();
  }

  void addDump() {
    CLI::App *command = addCommand("dump", "Print the program at one stage of compilation", dump);
    addArchitecture(command);
    command->add_option("--stage", settings.stage)
        ->check(CLI::IsMember({"trace", "expr", "fused", "kernel", "llvm", "ptx"}))
        ->capture_default_str();
    command->add_flag("--after-each-pass", settings.afterEachPass,
                      "First print the IR after each pass that leads there");
    command->add_flag("--locations", settings.showsLocations,
                      "Give each MLIR op the name and source of its op in the trace");
  }

  void addExplain() {
    CLI::App *command = addCommand(
        "explain", "Show the kernels, their schedules and why each fusion ended", explain);
    addArchitecture(command);
    command->add_option("--format", settings.format, "dot is for Graphviz")
        ->check(CLI::IsMember({"text", "dot"}))
        ->capture_default_str();
    command->add_flag("--candidates", settings.listsCandidates,
                      "Also list the schedules that the autotuner would try");
  }

  void addRun() {
    CLI::App *command = addCommand("run", "Run the program on files or random data", run);
    addInputs(command);
    addList(command, "-o,--output", settings.outputs, "TARGET",
            "NAME=FILE.npy, or FILE.safetensors for all outputs");
  }

  void addBench() {
    CLI::App *command = addCommand("bench", "Time the program", bench);
    addInputs(command);
    command->add_flag("--tune", settings.tunes, "Time the candidate schedules and keep the best");
    command->add_option("--seconds", settings.seconds, "How long to measure for")
        ->check(CLI::Range(0.0, 3600.0))
        ->check([](const std::string &text) {
          return std::isnan(std::strtod(text.c_str(), nullptr)) ? "must be a number" : "";
        })
        ->capture_default_str();
  }

  void addCompile() {
    CLI::App *command = addCommand("compile", "Write a plan file for libsolder-runtime", compile);
    addArchitecture(command);
    command->get_option("--size")->description("Sizes to cover: N, a list N,M or a range N..M");
    command->add_flag("--unaligned", settings.coversUnaligned,
                      "Also cover tensors that aren't aligned to 16 bytes");
    command->add_option("-o,--output", settings.planPath, "The plan file")->required();
  }

  CLI::App app{"Inspects, runs, times and compiles Solder traces.", "solder"};
  Settings settings;
};

} // namespace

int main(int argc, char **argv) {
  try {
    return CommandLine().execute(argc, argv);
  } catch (const std::bad_alloc &) {
    std::cerr << "solder: out of memory\n";
  } catch (const std::exception &error) {
    std::cerr << "solder: " << error.what() << "\n";
  }
  return 1;
}
