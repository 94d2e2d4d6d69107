#include "compiler/trace/Names.h"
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
    addBare("devices", "List the devices that are present", devices, {"solder devices"});
    app.footer(examplesText({"solder explain softmax.json", "solder run --help"}));
  }

  int execute(int argc, char **argv) {
    try {
      app.parse(argc, argv);
    } catch (const CLI::ParseError &error) {
      if (const std::string slip = error.get_exit_code() == 0 ? "" : misspelling(); !slip.empty()) {
        std::cerr << "solder: " << slip << "\n";
        return 2;
      }
      return app.exit(error) == 0 ? 0 : 2;
    }
    if (!std::cout.flush())
      throw std::runtime_error("cannot write the standard output");
    return 0;
  }

private:
  using Command = void (*)(const Settings &, std::ostream &);
  using Examples = std::initializer_list<const char *>;

  static std::string examplesText(Examples examples) {
    std::string text = examples.size() == 1 ? "Example:" : "Examples:";
    for (const char *example : examples)
      text += std::string("\n  ") + example;
    return text;
  }

  /// What to say of an unknown subcommand, or of an unknown flag that is near a known one.
  std::string misspelling() const {
    using solder::trace::quote;
    using solder::trace::suggest;
    const std::vector<CLI::App *> chosen = app.get_subcommands();
    const std::vector<std::string> unknown = app.remaining(/*recurse=*/true);
    if (unknown.empty())
      return "";
    if (chosen.empty() && !unknown[0].starts_with('-')) {
      std::vector<std::string_view> names;
      std::string list;
      for (const CLI::App *command : app.get_subcommands(nullptr)) {
        names.emplace_back(command->get_name());
        list += (list.empty() ? "" : ", ") + command->get_name();
      }
      return "unknown subcommand " + quote(unknown[0]) + " (the subcommands are " + list + ")" +
             suggest(unknown[0], names);
    }
    std::vector<std::string> flags;
    for (const CLI::Option *option : (chosen.empty() ? app : *chosen[0]).get_options())
      for (const std::string &name : option->get_lnames())
        flags.push_back("--" + name);
    const std::string flag = unknown[0].substr(0, unknown[0].find('='));
    const std::string nearest =
        suggest(flag, std::vector<std::string_view>(flags.begin(), flags.end()));
    return flag.starts_with("--") && !nearest.empty() ? "unknown flag " + quote(flag) + nearest
                                                      : "";
  }

  CLI::App *addBare(const char *name, const char *description, Command function,
                    Examples examples) {
    CLI::App *command = app.add_subcommand(name, description);
    command->callback([this, function] { function(settings, std::cout); });
    command->footer(examplesText(examples));
    return command;
  }

  /// A subcommand that takes a program.
  CLI::App *addCommand(const char *name, const char *description, Command function,
                       Examples examples) {
    CLI::App *command = addBare(name, description, function, examples);
    command
        ->add_option("program", settings.programPath,
                     function == compile
                         ? "A trace's JSON file, or - for standard input"
                         : "A trace's JSON file, a plan file, or - for standard input")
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
            "NAME=FILE, NAME=FILE:KEY, NAME=NUMBER, FILE or FILE:PREFIX; other inputs are random");
    command->add_flag("--cast", settings.castsInputs, "Convert files to their inputs' dtypes");
    command->add_option("--seed", settings.seed, "For random inputs")->capture_default_str();
  }

  void addDump() {
    CLI::App *command = addCommand("dump", "Print the program at one stage of compilation", dump,
                                   {"solder dump softmax.json --stage=kernel --size rows=4096"});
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
        "explain", "Show the kernels, their schedules and why each fusion ended", explain,
        {"solder explain softmax.json --size rows=4096",
         "solder explain softmax.json --format=json --device cpu"});
    addArchitecture(command);
    command->add_option("--format", settings.format, "dot is for Graphviz")
        ->check(CLI::IsMember({"text", "json", "dot"}))
        ->capture_default_str();
    command->add_flag("--candidates", settings.listsCandidates,
                      "Also list the schedules that the autotuner would try");
  }

  void addRun() {
    CLI::App *command =
        addCommand("run", "Run the program on files or random data", run,
                   {"solder run softmax.json --input x=scores.npy --cast --output y=weights.npy",
                    "solder run softmax.json --input x=model.safetensors:layers.0.scores --cast",
                    "solder run softmax.json --size rows=8 --print-all"});
    addInputs(command);
    addList(command, "-p,--print", settings.printed, "NAME",
            "Also print this op's result, or this input");
    command->add_flag("--print-all", settings.printsAll, "Also print every op's result");
    addList(command, "-o,--output", settings.outputs, "TARGET",
            "NAME=FILE.npy, or FILE.safetensors for all outputs");
  }

  void addBench() {
    CLI::App *command =
        addCommand("bench", "Time the program, and each kernel beside its floor", bench,
                   {"solder bench softmax.json --size rows=64",
                    "solder bench softmax.json --size rows=64 --tune"});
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
    CLI::App *command =
        addCommand("compile", "Write a plan file for libsolder-runtime", compile,
                   {"solder compile softmax.json --size rows=1..8192 --output softmax.plan",
                    "solder compile softmax.json --size rows=1,64 --arch sm_90 -o softmax.plan"});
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
