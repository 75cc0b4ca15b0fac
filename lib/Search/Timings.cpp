#include "Timings.h"

#include "Luminal/Runtime/OS.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"

using namespace mlir;
using namespace mlir::luminal;
using llvm::createStringError;

constexpr StringLiteral kFormat = "luminal-timings 1";
/// In the order of `Step` and of `Outcome::Kind`.
constexpr std::array<StringLiteral, 3> kSteps = {"first", "hostile", "final"};
constexpr std::array<StringLiteral, 4> kKinds = {"passed", "cut-off",
                                                 "rejected", "unavailable"};

template <typename Enum>
static std::optional<Enum> parseWord(ArrayRef<StringLiteral> words,
                                     StringRef word) {
  const auto *found = llvm::find(words, word);
  if (found == words.end())
    return std::nullopt;
  return static_cast<Enum>(found - words.begin());
}

llvm::Error Timings::parseLine(StringRef line) {
  SmallVector<StringRef> words;
  llvm::SplitString(line.split('#').first, words);
  if (words.empty())
    return llvm::Error::success();
  int64_t ordinal = 0;
  if (words.size() < 4 || words[1].getAsInteger(10, ordinal) || ordinal < 0)
    return createStringError("expected REGION CANDIDATE STEP OUTCOME");
  auto step = parseWord<Step>(kSteps, words[2]);
  if (!step)
    return createStringError("the step must be one of " +
                             llvm::join(kSteps, ", "));
  auto kind = parseWord<Outcome::Kind>(kKinds, words[3]);
  if (!kind)
    return createStringError("the outcome must be one of " +
                             llvm::join(kKinds, ", "));

  std::vector<double> numbers;
  for (StringRef word : llvm::drop_begin(words, 4)) {
    double &seconds = numbers.emplace_back();
    if (!llvm::to_float(word, seconds) || !std::isfinite(seconds) ||
        seconds < 0)
      return createStringError("'" + word + "' is not a time in seconds");
  }
  Outcome outcome{.kind = *kind};
  if (*kind == Outcome::Kind::Rejected)
    outcome.reason = "the timings say so";
  if (outcome.passed() && *step != Step::Hostile) {
    if (numbers.empty() || numbers.front() == 0)
      return createStringError("a candidate that passed needs a time above 0");
    outcome.seconds = numbers.front();
    outcome.kernelSeconds.assign(numbers.begin() + 1, numbers.end());
  }
  if (!regions[words[0].str()].try_emplace({ordinal, *step}, outcome).second)
    return createStringError("this step is given twice");
  return llvm::Error::success();
}

llvm::Expected<Timings> Timings::read(StringRef path) {
  auto file = runtime::os::mapFile(path.str());
  if (!file)
    return createStringError(file.error().message);
  SmallVector<StringRef> lines;
  StringRef(file->text()).split(lines, '\n');
  if (lines.front().trim() != kFormat)
    return createStringError(path + ":1: expected '" + kFormat + "'");
  Timings timings;
  for (size_t i = 1; i < lines.size(); ++i)
    if (llvm::Error error = timings.parseLine(lines[i]))
      return createStringError(path + ":" + Twine(i + 1) + ": " +
                               toString(std::move(error)));
  return timings;
}

llvm::Error Timings::write(StringRef path) const {
  std::string text;
  llvm::raw_string_ostream stream(text);
  stream << kFormat
         << "\n# region candidate step outcome [seconds [of each kernel]]\n";
  for (const auto &[region, table] : regions) {
    for (const auto &[key, outcome] : table) {
      stream << region << ' ' << key.first << ' '
             << kSteps[llvm::to_underlying(key.second)] << ' '
             << kKinds[llvm::to_underlying(outcome.kind)];
      // Every digit counts, since a replay must draw the same candidates.
      if (outcome.seconds > 0)
        stream << llvm::format(" %.17g", outcome.seconds);
      for (double seconds : outcome.kernelSeconds)
        stream << llvm::format(" %.17g", seconds);
      stream << '\n';
    }
  }
  runtime::Status status = runtime::os::writeFileAtomically(path.str(), text);
  return status ? llvm::Error::success()
                : createStringError(status.error().message);
}

void Timings::record(StringRef region, int64_t ordinal, Step step,
                     const Outcome &outcome) {
  regions[region.str()][{ordinal, step}] = outcome;
}

namespace {

class ReplayBench : public Bench {
public:
  explicit ReplayBench(const Timings::Table *table) : table(table) {}

  Outcome run(Step step, const Trial &trial, const Trial *) override {
    if (table)
      if (auto found = table->find({trial.ordinal, step});
          found != table->end())
        return found->second;
    if (step == Step::Hostile)
      return {};
    return Outcome::failure(step == Step::First ? Outcome::Kind::Unavailable
                                                : Outcome::Kind::CutOff);
  }

private:
  const Timings::Table *table;
};

} // namespace

std::unique_ptr<Bench> Timings::replay(StringRef region) const {
  auto found = regions.find(region);
  return std::make_unique<ReplayBench>(found == regions.end() ? nullptr
                                                              : &found->second);
}
