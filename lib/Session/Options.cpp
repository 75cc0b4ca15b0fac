// LLVM's parser is not used: it would take `--input @x.npy` for a response
// file, and it knows no underscores.

#include "Luminal/Session/Options.h"

#include "Luminal/Runtime/OS.h"
#include "Luminal/Session/Errors.h"
#include "llvm/ADT/SmallPtrSet.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>
#include <variant>

namespace mlir::luminal::session {
namespace {

struct Option {
  StringRef name;
  /// How the help shows the value. Empty for a flag.
  StringRef value;
  std::variant<bool Options::*, std::string Options::*,
               std::vector<std::string> Options::*, double Options::*,
               std::optional<double> Options::*, int64_t Options::*,
               uint64_t Options::*, std::optional<Emit> Options::*>
      field;
  StringRef help;
};

const Option kOptions[] = {
    {"--function", "NAME", &Options::function,
     "default: main, or the only public function"},
    {"--device", "NAME", &Options::device,
     "cpu (default), cuda[:N], vulkan[:N], metal or reference"},
    {"--input", "VALUE", &Options::inputs,
     "one per argument: \"2x2xf32=1 2 3 4\" or @x.npy"},
    {"--parameters", "FILE", &Options::parameters,
     "weights by name, from safetensors or a shard index"},
    {"--bound", "NAME=N", &Options::bounds,
     "the greatest size of a ? such as arg0.1; repeatable"},
    {"--output", "@FILE", &Options::outputs,
     "one .npy file per result; default: print"},
    {"--expected-output", "VALUE", &Options::expectedOutputs,
     "one per result; a mismatch is an error"},
    {"--tolerance", "T", &Options::tolerance,
     "the relative error that --expected-output allows"},
    {"--budget", "SECONDS", &Options::budget,
     "search time, default 10; with 0 nothing is measured"},
    {"--strategy", "NAME", &Options::strategy,
     "of the search: tree (default), beam or random"},
    {"--no-prior", "", &Options::noPrior,
     "let measurement alone choose the kernels"},
    {"--memory-limit", "BYTES", &Options::memoryLimit,
     "for intermediates; what does not fit is computed again"},
    {"--seed", "N", &Options::seed, "of the search and of random inputs"},
    {"--threads", "N", &Options::threads,
     "default: the CPUs that the process may use"},
    {"--cache-dir", "DIR", &Options::cacheDir,
     "default: luminal in the user's cache folder"},
    {"--no-cache", "", &Options::noCache, "neither read nor write a cache"},
    {"--cache-only", "", &Options::cacheOnly,
     "a region that is not in the cache is an error"},
    {"--load-plugin", "LIB", &Options::plugins,
     "add the rules or the device of a library; repeatable"},
    {"--disable-rule", "NAME", &Options::disabledRules, "repeatable"},
    {"--check-candidates", "N", &Options::checkCandidates,
     "check N random programs of each e-graph"},
    {"--benchmark", "", &Options::benchmark, "time repeated runs"},
    {"--benchmark-on-request", "", &Options::benchmarkOnRequest,
     "for each line N on standard input, time N runs"},
    {"--explain", "", &Options::explain,
     "show each kernel's derivation, schedule and speed"},
    {"--report", "FILE", &Options::report, "write statistics as JSON"},
    {"--html-report", "FILE", &Options::htmlReport,
     "write the kernels and the search as a web page"},
    {"--target", "NAME", &Options::target,
     "a device, cpu:PROCESSOR, cuda:sm_NN, rocm:gfxNNN or @FILE"},
    {"--tf32", "", &Options::tf32,
     "let tensor cores round f32 factors to 11 bits"},
    {"--emit", "FORMAT", &Options::emit,
     "only write mlir, llvm, asm, ptx, hsaco, spirv or msl"},
    {"-o", "PATH", &Options::outputPath,
     "where --emit and --print-target write"},
    {"--save", "FILE", &Options::save,
     "write the compiled program, which runs without a search"},
    {"--print-target", "", &Options::printTarget,
     "write the description that --target=@FILE reads"},
    {"--list-rules", "", &Options::listRules, "one rule per line"},
    {"--list-devices", "", &Options::listDevices, "the devices present"},
    {"--help", "", &Options::help, "this text"},
};

/// A library's caller has the tensors at hand, and functions for the lists.
constexpr StringRef kCommandLineOnly[] = {"--input",
                                          "--output",
                                          "--expected-output",
                                          "--tolerance",
                                          "--benchmark-on-request",
                                          "--emit",
                                          "-o",
                                          "--save",
                                          "--print-target",
                                          "--list-rules",
                                          "--list-devices",
                                          "--help"};

/// Stores one option's value in the field of its type.
struct Assignment {
  Options &options;
  StringRef name, value;

  LogicalResult needs(StringRef what) const {
    return fail(name + " needs " + what + ", not '" + value + "'");
  }

  LogicalResult operator()(bool Options::*field) const {
    options.*field = value == "true";
    return value == "true" || value == "false" ? success()
                                               : needs("true or false");
  }
  LogicalResult operator()(std::string Options::*field) const {
    options.*field = value;
    return value.empty() ? fail(name + " needs a value") : success();
  }
  LogicalResult operator()(std::vector<std::string> Options::*field) const {
    (options.*field).push_back(value.str());
    return success();
  }
  LogicalResult operator()(int64_t Options::*field) const {
    if (value.getAsInteger(10, options.*field) || options.*field < 1)
      return needs("a whole number above 0");
    return success();
  }
  LogicalResult operator()(uint64_t Options::*field) const {
    if (value.getAsInteger(10, options.*field))
      return needs("a whole number from 0 to 2^64 - 1");
    return success();
  }
  template <typename Number>
    requires std::is_assignable_v<Number &, double>
  LogicalResult operator()(Number Options::*field) const {
    double number = 0;
    if (value.getAsDouble(number) || !std::isfinite(number) || number < 0)
      return needs("a number from 0 up");
    options.*field = number;
    return success();
  }
  LogicalResult operator()(std::optional<Emit> Options::*field) const {
    options.*field = llvm::StringSwitch<std::optional<Emit>>(value)
                         .Case("mlir", Emit::MLIR)
                         .Case("llvm", Emit::LLVM)
                         .Case("asm", Emit::Assembly)
                         .Case("spirv", Emit::SPIRV)
                         .Case("msl", Emit::MSL)
                         .Case("ptx", Emit::PTX)
                         .Case("hsaco", Emit::HSACO)
                         .Default(std::nullopt);
    if (options.*field)
      return success();
    return fail(
        "--emit=" + value +
        " is not available: use mlir, llvm, asm, ptx, hsaco, spirv or msl");
  }
};

FailureOr<const Option *> findOption(StringRef spelling, StringRef advice) {
  std::string name = spelling == "-h" ? "--help" : spelling.str();
  llvm::replace(name, '_', '-');
  const Option *nearest =
      llvm::min_element(kOptions, [&](const Option &a, const Option &b) {
        return a.name.edit_distance(name, true, 3) <
               b.name.edit_distance(name, true, 3);
      });
  if (nearest->name == name)
    return nearest;
  bool isClose =
      name.size() > 3 && nearest->name.edit_distance(name, true, 3) < 3;
  return fail(
      "unknown option '" + spell(spelling) + "': " +
      (isClose ? "did you mean " + spell(nearest->name) + "?" : advice.str()));
}

/// Takes one option, and perhaps its value, off the front of `arguments`.
LogicalResult takeOption(ArrayRef<const char *> &arguments, Options &options) {
  StringRef argument = arguments.consume_front();
  auto [spelling, value] = argument.split('=');
  FailureOr<const Option *> option = findOption(spelling, "see --help");
  if (failed(option))
    return failure();
  StringRef name = (*option)->name;
  if (!argument.contains('=')) {
    if ((*option)->value.empty())
      value = "true";
    else if (!arguments.empty() && !StringRef(arguments[0]).starts_with("--"))
      value = arguments.consume_front();
    else
      return fail(name + " needs a value");
  }
  return std::visit(Assignment{options, name, value}, (*option)->field);
}

/// Empty for a format that a CPU has.
StringRef usualTarget(Emit format) {
  switch (format) {
  case Emit::SPIRV:
    return "vulkan";
  case Emit::MSL:
    return "metal";
  case Emit::PTX:
    return "cuda";
  case Emit::HSACO:
    return "rocm";
  default:
    return "";
  }
}

bool isSameFile(StringRef path, StringRef other) {
  return !path.empty() && !other.empty() &&
         llvm::sys::fs::equivalent(path, other);
}

LogicalResult checkCombination(const Options &o) {
  struct Conflict {
    bool found;
    std::string message;
  };
  bool usesKernels = o.emit || o.describesKernels() || o.checkCandidates;
  const Conflict conflicts[] = {
      {o.noCache && o.cacheOnly, spell("--no-cache") + " and " +
                                     spell("--cache-only") +
                                     " exclude each other"},
      {!o.save.empty() && (o.emit || o.printTarget || o.usesReference()),
       "--save goes with none of --emit, -o, --print-target and "
       "--device=reference"},
      {o.save == "-", "--save needs a file"},
      {isSameFile(o.save, o.file) || isSameFile(o.save, o.parameters),
       "--save would replace '" + o.save + "', which the program is made from"},
      {o.emit && o.asksForRun(),
       "--emit and -o compile without running, so they take no inputs, "
       "outputs or benchmark"},
      {o.usesReference() && usesKernels,
       spell("--device") + "=reference has no kernels for " + spell("--emit") +
           ", " + spell("--explain") + ", " + spell("--html-report") + " or " +
           spell("--check-candidates")},
      {o.benchmarkOnRequest && o.file == "-",
       "--benchmark-on-request needs standard input, so the program must be "
       "a file"}};
  for (const Conflict &conflict : conflicts)
    if (conflict.found)
      return fail(conflict.message);
  return success();
}

/// Fills in what follows from the options that were given.
FailureOr<Options> complete(Options options) {
  if (!options.outputPath.empty() && !options.emit && !options.printTarget)
    options.emit = Emit::MLIR;
  if (options.emit && options.target.empty() && options.device.empty())
    options.target = usualTarget(*options.emit);
  if (options.outputPath == "-")
    options.outputPath.clear();
  if (options.noCache)
    options.cacheDir.clear();
  else if (std::string folder = runtime::os::userCacheDirectory();
           options.cacheDir.empty() && !folder.empty())
    options.cacheDir = folder + "/luminal";
  if (failed(checkCombination(options)))
    return failure();
  return options;
}

} // namespace

FailureOr<Options> parseOptions(ArrayRef<const char *> arguments) {
  Options options;
  while (!arguments.empty()) {
    StringRef argument = arguments.front();
    if (argument.starts_with("-") && argument != "-") {
      if (failed(takeOption(arguments, options)))
        return failure();
    } else if (options.file.empty()) {
      options.file = arguments.consume_front();
    } else {
      return fail("there can be only one program, but both '" + options.file +
                  "' and '" + argument + "' are given");
    }
  }
  return complete(std::move(options));
}

FailureOr<Options> parseKeywords(ArrayRef<Keyword> keywords) {
  std::string advice = "the options are";
  for (const Option &option : kOptions)
    if (!llvm::is_contained(kCommandLineOnly, option.name))
      advice += (&option == kOptions ? " " : ", ") + spell(option.name);
  Options options;
  llvm::SmallPtrSet<const Option *, 8> given;
  for (const auto &[name, value] : keywords) {
    FailureOr<const Option *> option = findOption("--" + name, advice);
    if (failed(option))
      return failure();
    if (llvm::is_contained(kCommandLineOnly, (*option)->name))
      return fail(Twine(name) +
                  " is an option of luminal-runner alone: " + advice);
    if (!value)
      continue;
    if (!given.insert(*option).second &&
        !std::holds_alternative<std::vector<std::string> Options::*>(
            (*option)->field))
      return fail(name + " takes only one value");
    if (failed(std::visit(Assignment{options, name, *value}, (*option)->field)))
      return failure();
  }
  return complete(std::move(options));
}

void printHelp(raw_ostream &out) {
  out << "usage: luminal-runner FILE [options]\n\n"
         "Compiles and runs a function of luminal, linalg or TOSA ops. FILE is "
         "MLIR text or\nbytecode, or a program from --save, and - is standard "
         "input.\n\n";
  for (const Option &option : kOptions) {
    StringRef joint = option.value.empty()            ? ""
                      : option.name.starts_with("--") ? "="
                                                      : " ";
    out << llvm::formatv("  {0,-25}{1}\n",
                         (option.name + joint + option.value).str(),
                         option.help);
  }
}

} // namespace mlir::luminal::session
