#include "Cache.h"

#include "Luminal/Runtime/OS.h"
#include "Luminal/Transforms/RuleRegistry.h"
#include "RegionText.h"
#include "Strategy.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace mlir::luminal;
namespace json = llvm::json;

constexpr StringLiteral kScheduleFormat = "luminal-schedule 1";
constexpr StringLiteral kTreeFormat = "luminal-tree 1";
constexpr StringLiteral kBordersFormat = "luminal-borders 1";

/// The contents of a regular file. It is copied, since a mapped file that
/// someone truncates would end the process.
static std::optional<std::string> readFile(const std::string &path) {
  if (!llvm::sys::fs::is_regular_file(path))
    return std::nullopt;
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                          /*RequiresNullTerminator=*/true,
                                          /*IsVolatile=*/true);
  if (!file)
    return std::nullopt;
  return (*file)->getBuffer().str();
}

static runtime::Status writeFile(const std::string &path, StringRef contents) {
  StringRef parent = llvm::sys::path::parent_path(path);
  if (std::error_code error = llvm::sys::fs::create_directories(parent))
    return runtime::Error{parent.str() + ": " + error.message()};
  return runtime::os::writeFileAtomically(path, std::string_view(contents));
}

/// What follows the format line and the checksum, if both are right.
static std::optional<std::string> readChecked(const std::string &path,
                                              StringRef expected) {
  std::optional<std::string> contents = readFile(path);
  if (!contents)
    return std::nullopt;
  auto [format, rest] = StringRef(*contents).split('\n');
  auto [checksum, body] = rest.split('\n');
  if (format != expected || checksum != hashText(body))
    return std::nullopt;
  return body.str();
}

/// A schedule without its region, and the region's text.
static std::optional<std::pair<Schedule, std::string>>
readSchedule(const std::string &path, StringRef key) {
  std::optional<std::string> body = readChecked(path, kScheduleFormat);
  if (!body)
    return std::nullopt;

  auto [line, text] = StringRef(*body).split('\n');
  std::optional<json::Value> header =
      llvm::expectedToOptional(json::parse(line));
  if (!header)
    return std::nullopt;

  Schedule schedule;
  std::string storedKey;
  std::map<std::string, int64_t> choices;
  json::Path::Root root;
  json::ObjectMapper fields(*header, root);
  if (!fields || !fields.map("key", storedKey) || storedKey != key ||
      !fields.map("build", schedule.build) || !fields.map("choices", choices) ||
      !fields.map("weight", schedule.weight) || !(schedule.weight > 0) ||
      !fields.map("allowance", schedule.allowance) ||
      !fields.map("seconds", schedule.seconds) ||
      !fields.map("pick_seconds", schedule.pickSeconds))
    return std::nullopt;
  schedule.choices.insert(choices.begin(), choices.end());
  return std::pair(std::move(schedule), text.str());
}

std::string mlir::luminal::scheduleKey(StringRef regionText,
                                       const SearchOptions &options) {
  std::string text =
      llvm::join_items('\n', regionText, options.target.toJson(),
                       llvm::join(options.rules.getDisabled(), ","));
  text += fingerprintRulePlugins();
  return hashText(options.usesPrior ? text : text + "\nno prior");
}

std::string ScheduleCache::pathOf(StringRef key) const {
  return (folder + "/schedules/" + key + ".schedule").str();
}

std::string ScheduleCache::treePathOf(StringRef key) const {
  return (folder + "/trees/" + key + ".tree").str();
}

std::string ScheduleCache::bordersPathOf(StringRef key) const {
  return (folder + "/borders/" + key + ".borders").str();
}

void ScheduleCache::write(const std::string &path, StringRef format,
                          StringRef body) {
  if (folder.empty())
    return;
  runtime::Status status =
      writeFile(path, llvm::join_items('\n', format, hashText(body), body));
  if (!status && !std::exchange(warned, true))
    emitWarning(UnknownLoc::get(context))
        << "cannot write to the cache: " << status.error().message;
}

std::string ScheduleCache::loadTree(StringRef key) const {
  if (folder.empty())
    return {};
  std::string body = readChecked(treePathOf(key), kTreeFormat).value_or("");
  auto [build, tree] = StringRef(body).split('\n');
  return build == buildId() ? tree.str() : "";
}

void ScheduleCache::storeTree(StringRef key, const Strategy &strategy) {
  if (std::string tree = folder.empty() ? "" : strategy.save(); !tree.empty())
    write(treePathOf(key), kTreeFormat,
          llvm::join_items('\n', buildId(), tree));
}

std::optional<int64_t> ScheduleCache::loadBorders(StringRef key) const {
  if (folder.empty())
    return std::nullopt;
  std::string body =
      readChecked(bordersPathOf(key), kBordersFormat).value_or("");
  int64_t percent = 0;
  if (StringRef(body).trim().getAsInteger(10, percent))
    return std::nullopt;
  return percent;
}

void ScheduleCache::storeBorders(StringRef key, int64_t percent) {
  write(bordersPathOf(key), kBordersFormat, std::to_string(percent) + '\n');
}

std::optional<Schedule> ScheduleCache::load(StringRef key,
                                            RegionOp source) const {
  auto stored = folder.empty() ? std::nullopt : readSchedule(pathOf(key), key);
  if (!stored)
    return std::nullopt;
  auto &[schedule, text] = *stored;
  // Another build may have written syntax that this one cannot read.
  ScopedDiagnosticHandler quiet(source.getContext(), [](Diagnostic &) {});
  schedule.region = parseRegion(text, source.getContext());
  if (!schedule.region || !schedule.region->isScheduled() ||
      !haveSameSignature(*schedule.region, source))
    return std::nullopt;
  schedule.region->walk([&](Operation *op) {
    op->setLoc(source.getLoc());
    for (Region &body : op->getRegions())
      for (BlockArgument argument : body.getArguments())
        argument.setLoc(source.getLoc());
  });
  return std::move(schedule);
}

void ScheduleCache::store(StringRef key, const Schedule &schedule) {
  if (folder.empty())
    return;
  std::string path = pathOf(key);
  if (auto other = readSchedule(path, key))
    if (other->first.build == schedule.build && other->first.isMeasured() &&
        (other->first.allowance > schedule.allowance || !schedule.isMeasured()))
      return;

  json::Object choices;
  for (const auto &[question, answer] : schedule.choices)
    choices[question] = answer;
  json::Value header = json::Object{{"key", key},
                                    {"build", schedule.build},
                                    {"choices", std::move(choices)},
                                    {"weight", schedule.weight},
                                    {"allowance", schedule.allowance},
                                    {"seconds", schedule.seconds},
                                    {"pick_seconds", schedule.pickSeconds}};
  write(path, kScheduleFormat,
        llvm::formatv("{0}\n{1}\n", header, printRegion(schedule.region.get()))
            .str());
}

void ScheduleCache::remove(StringRef key) const {
  // A file that stays is only checked and dropped again.
  if (!folder.empty())
    std::ignore = llvm::sys::fs::remove(pathOf(key));
}

namespace {

/// One file for each kernel. The compiler checks their contents.
class FolderObjectStore : public ObjectStore {
public:
  explicit FolderObjectStore(StringRef cacheDir)
      : folder((cacheDir + "/code/" + buildId() + "/").str()) {}

  std::optional<std::string> load(StringRef key) override {
    return readFile(folder + key.str());
  }
  void store(StringRef key, StringRef contents) override {
    // Code that cannot be kept is only compiled again.
    (void)writeFile(folder + key.str(), contents);
  }

private:
  std::string folder;
};

} // namespace

std::unique_ptr<ObjectStore>
mlir::luminal::openObjectStore(StringRef cacheDir) {
  if (cacheDir.empty())
    return nullptr;
  return std::make_unique<FolderObjectStore>(cacheDir);
}
