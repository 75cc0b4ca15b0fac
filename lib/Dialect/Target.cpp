#include "Luminal/Dialect/Target.h"

#include "GpuTargets.h"
#include "Luminal/Dialect/TargetKind.h"
#include "Luminal/Runtime/OS.h"
#include "Luminal/Runtime/Plugin.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"
#include "llvm/TargetParser/X86TargetParser.h"

using namespace mlir::luminal;
using llvm::createStringError;
using llvm::Expected;
using llvm::StringRef;
namespace json = llvm::json;

static constexpr int64_t kFormatVersion = 1;
static constexpr int64_t kMaxCores = 4096;
/// The cores of a processor that is only named.
static constexpr int64_t kAssumedCores = 8;

static bool isX86Processor(StringRef name) {
  return llvm::X86::parseArchX86(name, /*Only64Bit=*/true) !=
         llvm::X86::CK_None;
}

static bool isArmProcessor(StringRef name) {
  return llvm::AArch64::parseCpu(name).has_value();
}

/// Typical numbers for a core with these features.
static Target describe(bool isX86, StringRef processor,
                       const llvm::StringMap<bool> &features) {
  std::vector<std::string> list;
  for (const auto &[name, present] : features)
    list.push_back((present ? "+" : "-") + name.str());
  llvm::sort(list);
  Target target;
  target.triple =
      isX86 ? "x86_64-unknown-linux-gnu" : "aarch64-unknown-linux-gnu";
  target.processor = processor;
  target.features = llvm::join(list, ",");
  target.cores = kAssumedCores;
  auto has = [&](StringRef name) { return features.lookup(name); };
  bool wide = has("avx512f") && has("avx512vl") && has("avx512bw");
  target.vectorBytes = wide ? 64 : has("avx") ? 32 : 16;
  target.vectorRegisters = wide || !isX86 ? 32 : 16;
  // Without a fused instruction, a multiply-add takes two units in a row.
  if (isX86 && !has("fma")) {
    target.arithmeticUnits = 1;
    target.arithmeticLatency = 8;
  }
  // These start only four instructions in a cycle for a core's two threads, so
  // what stands between the multiply-adds holds them up.
  if (llvm::is_contained<StringRef>(
          {"skylake-avx512", "skx", "cascadelake", "cooperlake"}, processor))
    target.issueWidth = 2.8;
  auto vectorBytes = static_cast<double>(target.vectorBytes);
  target.caches = {{32 << 10, vectorBytes * target.loadUnits, false},
                   {wide || !isX86 ? 1 << 20 : 512 << 10, 32, false},
                   {16 << 20, 16, true}};
  return target;
}

static Expected<Target> describeProcessor(StringRef name) {
  if (name == "aarch64")
    name = "generic";
  if (isArmProcessor(name))
    return describe(/*isX86=*/false, name, {{"neon", true}});
  if (!isX86Processor(name))
    return createStringError(
        "unknown processor '" + name +
        "': use x86-64, x86-64-v3, x86-64-v4, aarch64 or another name that "
        "LLVM has for such a processor");
  llvm::SmallVector<StringRef> names;
  llvm::X86::getFeaturesForCPU(name, names);
  llvm::StringMap<bool> features;
  for (StringRef feature : names) {
    features[feature] = true;
    llvm::X86::updateImpliedFeatures(feature, /*Enabled=*/true, features);
  }
  return describe(/*isX86=*/true, name, features);
}

/// It uses no timing, so that the description can key a cache.
static Expected<Target> describeHost() {
  llvm::Triple triple(llvm::sys::getProcessTriple());
  bool isX86 = triple.getArch() == llvm::Triple::x86_64;
  if (!isX86 && triple.getArch() != llvm::Triple::aarch64)
    return createStringError("this machine is neither x86-64 nor AArch64");
  StringRef processor = llvm::sys::getHostCPUName();
  if (!(isX86 ? isX86Processor(processor) : isArmProcessor(processor)))
    processor = isX86 ? "x86-64" : "generic";

  // A virtual machine may lack features of the processor that it is named for.
  Target target = describe(isX86, processor, llvm::sys::getHostCPUFeatures());
  if (!triple.isOSLinux())
    target.triple = triple.str();
  target.cores = std::min(runtime::os::usableCpus(), kMaxCores);
  std::vector<runtime::os::CacheInfo> caches = runtime::os::dataCaches();
  for (auto [level, found] : llvm::zip(target.caches, caches))
    level.bytes = found.bytes;
  if (!caches.empty() && llvm::isPowerOf2_64(caches.front().lineBytes))
    target.lineBytes = caches.front().lineBytes;
  return target;
}

static Expected<Target> readTarget(StringRef path) {
  runtime::Result<runtime::os::MappedFile> file =
      runtime::os::mapFile(path.str());
  if (!file)
    return createStringError(llvm::Twine(file.error().message));
  Expected<Target> target = Target::fromJson(file->text());
  if (!target)
    return createStringError("'" + path + "': " + toString(target.takeError()));
  return target;
}

/// A small CPU of one core, but for the numbers that the plugin gives.
static Expected<Target> describePlugin(const LuminalDevicePlugin &plugin) {
  auto refuse = [&](const llvm::Twine &reason) {
    return createStringError("the plugin of device '" + StringRef(plugin.name) +
                             "' is faulty: " + reason);
  };
  Target defaults{.name = plugin.name,
                  .triple = kPluginTriple.str(),
                  .processor = plugin.name,
                  .vectorBytes = 16,
                  .caches = {{32 << 10, 32, false}}};
  Expected<json::Value> own = json::parse(plugin.target ? plugin.target : "{}");
  if (!own)
    return refuse("its target is not JSON: " + toString(own.takeError()));
  if (!own->getAsObject())
    return refuse("its target is not a JSON object");
  json::Value merged = cantFail(json::parse(defaults.toJson()));
  for (auto &[key, value] : *own->getAsObject()) {
    if (key == "gpu" || merged.getAsObject()->getString(key))
      return refuse("its target may not set '" + StringRef(key) + "'");
    (*merged.getAsObject())[key] = value;
  }
  Expected<Target> target =
      Target::fromJson(llvm::formatv("{0}", merged).str());
  if (!target)
    return refuse(toString(target.takeError()));
  return target;
}

static Expected<Target> describeByName(StringRef name) {
  StringRef rest = name;
  if (rest.consume_front("@"))
    return readTarget(rest);
  if (const LuminalDevicePlugin *plugin = runtime::findDevicePlugin(name))
    return describePlugin(*plugin);
  StringRef kind = name.split(':').first;
  if (kind == "vulkan" || kind == "metal")
    return describeGpu(name);
  if (kind == "cuda" || kind == "rocm")
    return describeLlvmGpu(name);
  if (name != "cpu" && !rest.consume_front("cpu:"))
    return createStringError(
        "target '" + name +
        "' is not available: use cpu, cpu:PROCESSOR, cuda, cuda:sm_NN, "
        "rocm:gfxNNN, vulkan, metal or @FILE");
  Expected<Target> target =
      name == "cpu" ? describeHost() : describeProcessor(rest);
  if (target)
    target->name = name;
  return target;
}

Expected<Target> Target::lookup(StringRef name, int64_t threads) {
  if (threads < 0 || threads > kMaxCores)
    return createStringError("the number of threads must be from 1 to " +
                             llvm::Twine(kMaxCores));
  bool wantsTf32 = !name.starts_with("@") && name.consume_back(kTf32Suffix);
  Expected<Target> target = describeByName(name);
  if (target && wantsTf32)
    if (llvm::Error error = allowTf32(*target))
      return error;
  if (target && threads && kindOf(*target) == TargetKind::Cpu)
    target->cores = threads;
  return target;
}

/// Calls `visit(key, field, least, most)` for each number of a description.
template <typename Visitor>
static void visitNumbers(Target &target, Visitor visit) {
  visit("cores", target.cores, 1, kMaxCores);
  visit("vector_bytes", target.vectorBytes, 16, 256);
  visit("vector_registers", target.vectorRegisters, 4, 256);
  visit("arithmetic_units", target.arithmeticUnits, 0.01, 64);
  visit("load_units", target.loadUnits, 0.01, 64);
  visit("issue_width", target.issueWidth, 0.01, 64);
  visit("arithmetic_latency", target.arithmeticLatency, 1, 1000);
  visit("gigahertz", target.gigahertz, 0.001, 100);
  visit("line_bytes", target.lineBytes, 16, 4096);
  visit("memory_bytes_per_cycle", target.memoryBytesPerCycle, 0.001, 1e6);
  visit("launch_cycles", target.launchCycles, 0, 1e9);
}

template <typename Visitor>
static void visitNumbers(CacheLevel &level, Visitor visit) {
  visit("bytes", level.bytes, 1024, 1e12);
  visit("bytes_per_cycle", level.bytesPerCycle, 0.001, 1e6);
}

/// The same for a GPU. A flag has no range.
template <typename Visitor>
static void visitNumbers(Gpu &gpu, Visitor visit) {
  visit("subgroup_size", gpu.subgroupSize, kLeastSubgroupSize, 128);
  visit("group_threads", gpu.groupThreads, 1, 1024);
  visit("group_shared_bytes", gpu.groupSharedBytes, 0, 1 << 24);
  visit("grid_groups_x", gpu.gridGroups[0], 1, INT32_MAX);
  visit("grid_groups_y", gpu.gridGroups[1], 1, INT32_MAX);
  visit("grid_groups_z", gpu.gridGroups[2], 1, INT32_MAX);
  visit("buffer_bytes", gpu.bufferBytes, 1024, kMostBufferBytes);
  visit("buffers", gpu.buffers, 4, INT32_MAX);
  visit("has_f64", gpu.hasF64);
  visit("has_i64", gpu.hasI64);
  visit("preserves_specials", gpu.preservesSpecials);
  visit("rounds_to_nearest", gpu.roundsToNearest);
  visit("core_threads", gpu.coreThreads, 1, 1 << 16);
  visit("core_groups", gpu.coreGroups, 1, 1024);
  visit("core_registers", gpu.coreRegisters, 1024, 1 << 24);
  visit("core_shared_bytes", gpu.coreSharedBytes, 0, 1 << 24);
  visit("banks", gpu.banks, 1, 128);
  visit("sector_bytes", gpu.sectorBytes, 4, 4096);
  visit("memory_latency", gpu.memoryLatency, 0, 1e6);
  visit("barrier_cycles", gpu.barrierCycles, 0, 1e6);
  visit("lane_access_cycles", gpu.laneAccessCycles, 0, 1e6);
  visit("matrix_products_per_cycle", gpu.matrixProductsPerCycle, 0.01, 1e6);
}

/// What only a GPU with a triple has. Each may be left out.
template <typename Visitor>
static void visitExtensions(Gpu &gpu, Visitor visit) {
  visit("fragment_depth", gpu.fragmentDepth, 0, 16);
  visit("bf16_fragments", gpu.bf16Fragments);
  visit("tf32_fragments", gpu.tf32Fragments);
  visit("group_matrix_products_per_cycle", gpu.groupMatrixProductsPerCycle, 0,
        1e6);
  visit("async_copies", gpu.asyncCopies);
  visit("bulk_copies", gpu.bulkCopies);
  visit("exact_arithmetic", gpu.exactArithmetic);
}

template <typename Visitor>
static void visitNumbers(MatrixShape &shape, Visitor visit) {
  visit("m", shape.m, 8, 64);
  visit("n", shape.n, 8, 64);
  visit("k", shape.k, 8, 64);
}

template <typename Visitor>
static void visitTexts(Target &target, bool hasTriple, Visitor visit) {
  visit("name", target.name);
  if (!target.gpu || hasTriple) {
    visit("triple", target.triple);
    visit("processor", target.processor);
  }
  if (!target.gpu)
    visit("features", target.features);
}

std::string Target::toJson() const {
  Target copy = *this;
  std::string text;
  llvm::raw_string_ostream stream(text);
  json::OStream out(stream, /*IndentSize=*/2);
  auto write = [&](StringRef key, const auto &value, auto...) {
    out.attribute(key, value);
  };
  out.object([&] {
    out.attribute("version", kFormatVersion);
    visitTexts(copy, !triple.empty(), write);
    visitNumbers(copy, write);
    out.attributeArray("caches", [&] {
      for (CacheLevel &level : copy.caches)
        out.object([&] {
          visitNumbers(level, write);
          out.attribute("shared", level.shared);
        });
    });
    if (copy.gpu)
      out.attributeObject("gpu", [&] {
        visitNumbers(*copy.gpu, write);
        if (!triple.empty())
          visitExtensions(*copy.gpu, write);
        out.attributeArray("matrices", [&] {
          for (MatrixShape &shape : copy.gpu->matrices)
            out.object([&] { visitNumbers(shape, write); });
        });
      });
  });
  return text + "\n";
}

namespace {

/// Takes the members out of a JSON object, and notes the first fault.
class MemberReader {
public:
  MemberReader(json::Object &object, std::string &fault)
      : object(object), fault(fault) {}

  template <typename T>
  void operator()(StringRef key, T &field) {
    json::Path::Root root;
    json::Value *value = object.get(key);
    if (!value)
      fail("lacks '" + key + "'");
    else if (!fromJSON(*value, field, root))
      fail("has a value of the wrong type for '" + key + "'");
    object.erase(key);
  }

  template <typename T>
  void operator()(StringRef key, T &field, double least, double most) {
    (*this)(key, field);
    auto value = static_cast<double>(field);
    if (!(value >= least && value <= most))
      fail("needs '" + key + "' from " + compact(least) + " to " +
           compact(most));
  }

  /// Calls `read` on each object of the list at `key`.
  void eachOf(StringRef key, size_t least, size_t most, StringRef what,
              llvm::function_ref<void(MemberReader &)> read) {
    json::Array *list = object.getArray(key);
    if (!list || list->size() < least || list->size() > most ||
        !llvm::all_of(*list, [](json::Value &v) { return v.getAsObject(); }))
      return fail("needs '" + key + "' to list from " + llvm::Twine(least) +
                  " to " + llvm::Twine(most) + " " + what);
    for (json::Value &entry : *list) {
      MemberReader reader(*entry.getAsObject(), fault);
      read(reader);
      reader.finish();
    }
    object.erase(key);
  }

  void finish() {
    if (!object.empty())
      fail("has the unknown key '" + StringRef(object.begin()->first) + "'");
  }

  void fail(const llvm::Twine &message) {
    if (fault.empty())
      fault = message.str();
  }

private:
  static std::string compact(double value) {
    return llvm::formatv("{0}", llvm::format("%.10g", value));
  }

  json::Object &object;
  std::string &fault;
};

} // namespace

/// What is wrong with the parts that LLVM reads.
static StringRef findCpuFault(const Target &target) {
  if (kindOf(target) == TargetKind::Plugin)
    return "";
  llvm::Triple triple(target.triple);
  bool isX86 = triple.getArch() == llvm::Triple::x86_64;
  if ((!isX86 && triple.getArch() != llvm::Triple::aarch64) ||
      (!triple.isOSLinux() && !triple.isMacOSX()) || triple.isX32())
    return "needs a 'triple' of x86_64 or aarch64, on Linux or macOS";
  if (!(isX86 ? isX86Processor : isArmProcessor)(target.processor))
    return "names a 'processor' that LLVM does not have for its triple";
  if (!target.features.empty())
    for (StringRef feature : llvm::split(target.features, ','))
      if (feature.size() < 2 || (feature[0] != '+' && feature[0] != '-'))
        return "needs 'features' in the form +a,-b";
  return "";
}

static StringRef findGpuFault(const Target &target, const Gpu &gpu) {
  auto arePowers = [](std::initializer_list<int64_t> numbers) {
    return llvm::all_of(numbers, llvm::isPowerOf2_64);
  };
  if (target.vectorBytes != 16)
    return "needs 'vector_bytes' of 16 for a GPU";
  if (!arePowers(
          {gpu.subgroupSize, gpu.groupThreads, gpu.banks, gpu.sectorBytes}))
    return "needs powers of two for 'subgroup_size', 'group_threads', 'banks' "
           "and 'sector_bytes'";
  if (gpu.subgroupSize > gpu.groupThreads || gpu.groupThreads > gpu.coreThreads)
    return "needs 'subgroup_size', 'group_threads' and 'core_threads' in "
           "rising order";
  if (gpu.groupSharedBytes > gpu.coreSharedBytes)
    return "has more 'group_shared_bytes' than 'core_shared_bytes'";
  if (gpu.sectorBytes > target.lineBytes)
    return "has more 'sector_bytes' than 'line_bytes'";
  for (auto [m, n, k] : gpu.matrices)
    if (!arePowers({m, n, k}) || m * n < gpu.subgroupSize)
      return "needs 'matrices' whose sizes are powers of two, with an element "
             "for each lane";
  return "";
}

static void readGpu(json::Value &value, Gpu &gpu, std::string &fault) {
  json::Object none;
  json::Object *object = value.getAsObject();
  MemberReader read(object ? *object : none, fault);
  if (!object)
    return read.fail("has a value of the wrong type for 'gpu'");
  visitNumbers(gpu, read);
  visitExtensions(gpu, [&](StringRef key, auto &field, auto... range) {
    if (object->get(key))
      read(key, field, range...);
  });
  read.eachOf("matrices", 0, 16, "shapes", [&](MemberReader &readShape) {
    visitNumbers(gpu.matrices.emplace_back(), readShape);
  });
  read.finish();
}

static void readMembers(json::Object &object, Target &target,
                        std::string &fault) {
  MemberReader read(object, fault);
  int64_t version = 0;
  read("version", version);
  if (version != kFormatVersion)
    read.fail("has version " + llvm::Twine(version) +
              ", and this build reads " + llvm::Twine(kFormatVersion));
  if (json::Value *gpu = object.get("gpu"))
    readGpu(*gpu, target.gpu.emplace(), fault);
  object.erase("gpu");
  visitTexts(target, object.get("triple") != nullptr, read);
  visitNumbers(target, read);
  read.eachOf("caches", 1, 8, "levels", [&](MemberReader &readLevel) {
    visitNumbers(target.caches.emplace_back(), readLevel);
    readLevel("shared", target.caches.back().shared);
  });
  read.finish();
  if (!fault.empty())
    return;
  read.fail(target.gpu ? findGpuFault(target, *target.gpu)
                       : findCpuFault(target));
  if (target.gpu)
    read.fail(findBackEndFault(target));
  if (!llvm::isPowerOf2_64(target.vectorBytes) ||
      !llvm::isPowerOf2_64(target.lineBytes))
    read.fail("needs powers of two for 'vector_bytes' and 'line_bytes'");
}

Expected<Target> Target::fromJson(StringRef text) {
  text.consume_front("\xef\xbb\xbf");
  // The parser recurses once for each open bracket.
  if (text.size() > 1 << 16 || text.count('[') + text.count('{') > 64)
    return createStringError("the target description is too large");
  Expected<json::Value> value = json::parse(text);
  if (!value)
    return createStringError("the target description is not JSON: " +
                             toString(value.takeError()));
  Target target;
  std::string fault;
  if (json::Object *object = value->getAsObject())
    readMembers(*object, target, fault);
  else
    fault = "is not a JSON object";
  if (!fault.empty())
    return createStringError("the target description " + fault);
  return target;
}
