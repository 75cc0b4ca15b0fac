// The worker's side of the protocol.

#include "Luminal/Search/Worker.h"

#include "Clock.h"
#include "Luminal/Runtime/Cuda.h"
#include "Luminal/Runtime/Plugin.h"
#include "Luminal/Search/Checker.h"
#include "Luminal/Search/Duel.h"
#include "Luminal/Search/TestInputs.h"
#include "Luminal/Target/CpuCompiler.h"
#include "Luminal/Transforms/Stages.h"
#include "Protocol.h"
#include "RegionText.h"
#include "llvm/Support/Parallel.h"

using namespace mlir;
using namespace mlir::luminal;
using runtime::Tensor;
using Kind = Outcome::Kind;

/// A candidate may take this much memory, or this many times what the region's
/// tensors and its first candidate take.
constexpr size_t kFreeBytes = size_t{1} << 30, kMemoryFactor = 2;
/// Random inputs that leave fewer samples informative are tried as positive.
constexpr double kInformative = 0.75;

static Reply fail(Kind kind, std::string reason) {
  return {Outcome::failure(kind, std::move(reason)), {}};
}

namespace {

/// One set of inputs, and its reference.
struct Experiment {
  std::vector<Tensor> arguments;
  Checker checker;
};

struct LoadedCandidate {
  std::unique_ptr<runtime::Program> program;
  /// The region's argument for each input of the program.
  std::vector<unsigned> inputs;
  /// The position among the region's kernels of each launch.
  std::vector<size_t> launched;
  size_t kernelCount = 0;
};

/// All that the worker keeps for one region.
class Session {
public:
  Session(MLIRContext &context, const std::string &lastError)
      : context(context), lastError(lastError) {}
  Reply handle(const Request &request);

private:
  Reply open(const Request &request);
  Reply makeExperiment(const Request &request, bool positive,
                       std::optional<Experiment> &experiment);
  Reply sampleReference(const Request &request);
  Reply build(const Request &request);
  Reply load(const Request &request);
  bool fitsInMemory(size_t bytes);
  Reply run(const Request &request);
  Reply check(const Request &request);
  runtime::Result<runtime::Buffers> prepareRun(const Request &request,
                                               LoadedCandidate &slot);
  runtime::Status evict() const;
  Reply failOnDevice(Kind kind, const runtime::Error &error) const;

  MLIRContext &context;
  const std::string &lastError;
  OwningOpRef<RegionOp> source;
  uint64_t seed = 0;
  Products products = Products::Rounded;
  std::optional<Compiler> compiler;
  std::unique_ptr<runtime::Device> device;
  /// It can be read until the device is lost.
  std::shared_ptr<runtime::Buffer> witness;
  runtime::Buffers results;
  std::vector<Tensor> resultTensors;
  /// What pushes a candidate's data out of a CPU's caches, or out of a GPU's.
  std::vector<char> otherData;
  std::unique_ptr<runtime::Program> otherDeviceData;
  /// The arguments of `lastInputs` that are on the device, by position.
  std::map<unsigned, std::shared_ptr<runtime::Buffer>> uploaded;
  std::array<std::optional<Experiment>, kInputSets> experiments;
  int64_t lastInputs = 0;
  size_t memoryLimit = 0;
  std::map<int64_t, LoadedCandidate> slots;
};

} // namespace

/// A lost device takes all programs and buffers with it, so it counts as a
/// crash.
Reply Session::failOnDevice(Kind kind, const runtime::Error &error) const {
  return fail(witness->download() ? kind : Kind::Rejected, error.message);
}

Reply Session::open(const Request &request) {
  if (request.build != buildId())
    return fail(Kind::Unavailable, "the worker is from another build");
  llvm::Expected<Target> target = Target::fromJson(request.target);
  if (!target)
    return fail(Kind::Unavailable, toString(target.takeError()));
  source = parseRegion(request.regions.front(), &context);
  if (!source)
    return fail(Kind::Unavailable, lastError);
  for (const std::string &path : request.plugins)
    if (runtime::Status status = runtime::loadDevicePlugin(path); !status)
      return fail(Kind::Unavailable, status.error().message);
  auto opened = runtime::openDevice(request.device, target->cores);
  if (!opened)
    return fail(Kind::Unavailable, opened.error().message);
  for (Type type : source->getYielded().getTypes()) {
    auto tensor = Tensor::allocate(toRuntimeType(type));
    if (!tensor)
      return fail(Kind::Unavailable, tensor.error().message);
    resultTensors.push_back(*tensor);
  }
  device = std::move(*opened);
  auto word = device->allocate({runtime::ElementType::F32, {}});
  if (!word)
    return fail(Kind::Rejected, word.error().message);
  witness = std::move(*word);
  if (target->gpu && request.evictBytes > 0) {
    auto program =
        device->load({.arenaBytes = static_cast<size_t>(request.evictBytes)});
    if (!program)
      return failOnDevice(Kind::Unavailable, program.error());
    otherDeviceData = std::move(*program);
  } else {
    otherData.assign(request.evictBytes, 1);
  }
  compiler.emplace(*target);
  products = productsOf(*target);
  seed = request.seed;
  return {};
}

Reply Session::makeExperiment(const Request &request, bool positive,
                              std::optional<Experiment> &experiment) {
  auto set = static_cast<InputSet>(request.inputs);
  bool isRandom = set == InputSet::Random;
  double start = now();
  auto arguments =
      isRandom ? makeRandomInputs(*source, seed, positive)
               : makeHostileInputs(*source, experiments[0]->arguments, set);
  if (!arguments)
    return fail(Kind::Unavailable, arguments.error().message);
  llvm::Expected<Evaluator> evaluator = Evaluator::create(
      *source, *arguments, isRandom ? Errors::Independent : Errors::Correlated,
      products);
  if (!evaluator)
    return fail(Kind::Unavailable, toString(evaluator.takeError()));
  Checker checker(*source, std::move(*evaluator), seed + request.inputs);
  if (failed(checker.sample(request.seconds, start + request.limit - now())))
    return fail(Kind::CutOff, "the reference takes too long");
  experiment = Experiment{std::move(*arguments), std::move(checker)};
  return {};
}

Reply Session::sampleReference(const Request &request) {
  std::optional<Experiment> &experiment = experiments[request.inputs];
  if (request.inputs == lastInputs)
    uploaded.clear();
  Reply reply = makeExperiment(request, /*positive=*/false, experiment);
  if (!experiment || request.inputs != 0)
    return reply;
  double share = experiment->checker.getInformativeShare();
  std::optional<Experiment> positive;
  if (share < kInformative)
    makeExperiment(request, /*positive=*/true, positive);
  if (positive && positive->checker.getInformativeShare() > share)
    experiment = std::move(positive);
  return reply;
}

/// Compiles a function that launches every region, since the compiler and the
/// device's driver build the kernels of one function side by side.
Reply Session::build(const Request &request) {
  Location loc = UnknownLoc::get(&context);
  OwningOpRef<ModuleOp> module = ModuleOp::create(loc);
  SymbolTable symbols(*module);
  OpBuilder builder(module->getBodyRegion());
  auto arguments = llvm::to_vector(source->getBody()->getArgumentTypes());
  auto function = func::FuncOp::create(builder, loc, "batch",
                                       builder.getFunctionType(arguments, {}));
  for (int64_t position : source->getConstants())
    function.setArgAttr(position, kParameterAttr, builder.getUnitAttr());
  builder.setInsertionPointToStart(function.addEntryBlock());

  SmallVector<Value> outputs;
  SmallVector<Attribute> updated;
  for (const std::string &text : request.regions) {
    OwningOpRef<RegionOp> region = parseRegion(text, &context);
    if (!region || !region->isScheduled() ||
        !haveSameSignature(*region, *source))
      continue;
    auto launch =
        LaunchOp::create(builder, loc, source->getYielded().getTypes(),
                         symbols.insert(region.release()).getValue(),
                         function.getArguments().take_front(arguments.size()));
    // Each candidate updates an argument of its own.
    if (source->getUpdates()) {
      updated.push_back(builder.getDictionaryAttr(builder.getNamedAttr(
          kUpdatesAttr,
          builder.getI64IntegerAttr(function.getNumArguments()))));
      (void)function.insertArgument(function.getNumArguments(), arguments[0],
                                    nullptr, loc);
      launch->setOperand(0, function.getArguments().back());
    }
    llvm::append_range(outputs, launch.getResults());
  }
  func::ReturnOp::create(builder, loc, outputs);
  function.setType(builder.getFunctionType(function.getArgumentTypes(),
                                           ValueRange(outputs).getTypes()));
  if (!updated.empty())
    function.setAllResultAttrs(updated);
  FailureOr<Executable> executable = compiler->compile(function);
  if (failed(executable))
    return fail(Kind::Rejected, lastError);
  device->compileAhead(executable->plan);
  return {};
}

/// The arena, the packed constants and one thread's scratch memory.
static size_t countOwnBytes(const runtime::Plan &plan) {
  size_t bytes = 0;
  for (const runtime::Kernel &kernel : plan.kernels)
    bytes = std::max(bytes, kernel.scratchBytes);
  for (const runtime::Constant &constant : plan.constants)
    if (constant.source == runtime::Constant::Source::Computed)
      bytes += constant.type.bytes();
  return bytes + plan.arenaBytes;
}

bool Session::fitsInMemory(size_t bytes) {
  if (memoryLimit == 0) {
    size_t first = bytes;
    for (const Tensor &tensor :
         llvm::concat<const Tensor>(experiments[0]->arguments, resultTensors))
      first += tensor.bytes();
    memoryLimit = std::max(kFreeBytes, kMemoryFactor * first);
  }
  return bytes <= memoryLimit;
}

Reply Session::load(const Request &request) {
  std::erase_if(slots, [&](auto &slot) { return slot.first != request.keep; });
  OwningOpRef<RegionOp> region = parseRegion(request.regions.front(), &context);
  if (!region)
    return fail(Kind::Rejected, "it is not valid: " + lastError);
  if (!region->isScheduled() || !haveSameSignature(*region, *source))
    return fail(Kind::Rejected, "it is not a schedule of this region");
  FailureOr<Executable> executable = compiler->compile(*region);
  if (failed(executable))
    return fail(Kind::Rejected, "it does not compile: " + lastError);
  const runtime::Plan &plan = executable->plan;
  if (!fitsInMemory(countOwnBytes(plan)))
    return fail(Kind::CutOff, "it needs too much memory");
  std::vector<Tensor> parameters;
  for (unsigned position : executable->parameters)
    parameters.push_back(experiments[0]->arguments[position]);
  auto program = device->load(plan, parameters);
  if (!program)
    return failOnDevice(runtime::isRefusedPtx(program.error()) ? Kind::Rejected
                                                               : Kind::CutOff,
                        program.error());

  LoadedCandidate &slot = slots[request.slot];
  slot = {std::move(*program), executable->inputs};
  DenseMap<Operation *, size_t> positions;
  for (KernelOp kernel : region->getOps<KernelOp>())
    positions[kernel] = slot.kernelCount++;
  Reply reply;
  reply.ownBytes = static_cast<int64_t>(countOwnBytes(plan));
  reply.kernels.resize(slot.kernelCount);
  for (auto [kernel, launch] : llvm::zip(executable->launched, plan.launches)) {
    slot.launched.push_back(positions.lookup(kernel));
    reply.kernels[slot.launched.back()] =
        reinterpret_cast<intptr_t>(plan.kernels[launch.kernel].code.get());
  }
  return reply;
}

runtime::Status Session::evict() const {
  const volatile char *data = otherData.data();
  for (size_t i = 0; i < otherData.size(); i += runtime::kAlignment)
    (void)data[i];
  return otherDeviceData ? otherDeviceData->poisonArena() : runtime::Status();
}

/// Gives the candidate's inputs, and for `Run` poisons all that it writes.
runtime::Result<runtime::Buffers> Session::prepareRun(const Request &request,
                                                      LoadedCandidate &slot) {
  if (std::exchange(lastInputs, request.inputs) != request.inputs)
    uploaded.clear();
  runtime::Buffers inputs;
  for (unsigned position : slot.inputs) {
    if (!uploaded.contains(position)) {
      auto buffer =
          device->upload(experiments[lastInputs]->arguments[position]);
      if (!buffer)
        return buffer.error();
      uploaded[position] = std::move(*buffer);
    }
    inputs.push_back(uploaded[position]);
  }
  if (request.kind != Request::Kind::Run && !results.empty())
    return inputs;
  llvm::for_each(resultTensors, poison);
  if (source->getUpdates())
    llvm::copy(experiments[lastInputs]->arguments[0].as<std::byte>(),
               resultTensors[0].data());
  results.clear();
  auto poisoned = uploadAll(*device, resultTensors);
  if (!poisoned)
    return poisoned.error();
  results = std::move(*poisoned);
  if (runtime::Status status = slot.program->poisonArena(); !status)
    return status.error();
  return inputs;
}

/// Serves `Run`, and `Time`, which gives a typical time for each kernel.
Reply Session::run(const Request &request) {
  auto found = slots.find(request.slot);
  if (found == slots.end() || !experiments[request.inputs])
    return fail(Kind::Unavailable, "the candidate or its inputs are missing");
  LoadedCandidate &slot = found->second;
  runtime::Result<runtime::Buffers> inputs = prepareRun(request, slot);
  if (!inputs)
    return failOnDevice(Kind::Unavailable, inputs.error());

  std::vector<double> seconds(slot.launched.size());
  std::vector<std::vector<double>> samples(seconds.size());
  for (int64_t i = -request.warmUps; i < request.runs; ++i) {
    if (request.kind == Request::Kind::Time)
      if (runtime::Status status = evict(); !status)
        return failOnDevice(Kind::Unavailable, status.error());
    if (runtime::Status status = slot.program->run(*inputs, results, seconds);
        !status)
      return fail(Kind::Rejected, status.error().message);
    if (i >= 0)
      for (auto [times, time] : llvm::zip(samples, seconds))
        times.push_back(time);
  }
  Reply reply;
  reply.outcome.kernelSeconds.resize(slot.kernelCount);
  for (auto [position, times] : llvm::zip(slot.launched, samples)) {
    reply.outcome.kernelSeconds[position] =
        std::max(interquartileMean(times), 1e-9);
    reply.outcome.seconds += reply.outcome.kernelSeconds[position];
  }
  return reply;
}

Reply Session::check(const Request &request) {
  runtime::Result<std::vector<Tensor>> written = downloadAll(results);
  if (!written)
    return fail(Kind::Rejected, written.error().message);
  std::optional<std::string> problem =
      experiments[lastInputs]->checker.check(*written, request.seconds);
  if (!problem)
    return {};
  constexpr std::array<StringLiteral, kInputSets> kNames = {
      "random", "scaled", "rising", "falling", "spiked", "constant", "offset"};
  return fail(Kind::Rejected, llvm::formatv("on {0} inputs, {1}",
                                            kNames[lastInputs], *problem));
}

Reply Session::handle(const Request &request) {
  using enum Request::Kind;
  bool needsRegion = request.kind == Open || request.kind == Load;
  bool isFirstReference = request.kind == Reference && request.inputs == 0;
  bool isInOrder =
      request.kind == Open || experiments[0] || (compiler && isFirstReference);
  if (!isInOrder || (needsRegion && request.regions.empty()) ||
      request.inputs < 0 || request.inputs >= kInputSets || request.runs < 1)
    return fail(Kind::Unavailable, "the worker got a request it cannot serve");
  switch (request.kind) {
  case Open:
    return open(request);
  case Reference:
    return sampleReference(request);
  case Build:
    return build(request);
  case Load:
    return load(request);
  case Run:
  case Time:
    return run(request);
  case Check:
    return check(request);
  }
  llvm_unreachable("every kind is handled");
}

void mlir::luminal::serveSearch(const runtime::os::Channel &channel) {
  DialectRegistry registry;
  registry.insert<LuminalDialect, func::FuncDialect>();
  registerCpuTargetDialects(registry);
  MLIRContext context(registry);
  context.loadDialect<LuminalDialect, func::FuncDialect>();
  std::string lastError;
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error)
      lastError = diagnostic.str();
  });

  std::optional<Session> session;
  using enum runtime::os::Channel::Outcome;
  for (std::string text; channel.receive(text) == Done;) {
    llvm::Expected<Request> request = Request::decode(text);
    if (!session || (request && request->kind == Request::Kind::Open))
      session.emplace(context, lastError);
    Reply reply = request
                      ? session->handle(*request)
                      : fail(Kind::Unavailable, toString(request.takeError()));
    if (channel.send(reply.encode()) != Done)
      return;
  }
}

int mlir::luminal::runWorker() {
  auto channel = runtime::os::Channel::toParent();
  if (!channel) {
    llvm::errs() << "luminal-worker is started by the search, not by hand\n";
    return 1;
  }
  // LLVM's own count of the CPUs knows nothing of a cgroup's quota.
  llvm::parallel::strategy =
      llvm::hardware_concurrency(runtime::os::usableCpus());
  serveSearch(*channel);
  return 0;
}
