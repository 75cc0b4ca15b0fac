#include "Luminal/Search/Checker.h"

#include "../Clock.h"
#include "Luminal/Search/Duel.h"
#include "Luminal/Target/CpuCompiler.h"

using namespace mlir;
using namespace mlir::luminal;
using runtime::ElementType;
using runtime::Tensor;

/// Samples of one result. Those of one row share most of their work.
constexpr int64_t kSamples = 512, kSamplesPerRow = 32;
/// Disagreements of one result that the reference settles in one check.
constexpr size_t kSuspects = 16;
/// Settled elements stay as samples up to this number.
constexpr size_t kMostSamples = 4096;
/// Results larger than this are not kept for comparison.
constexpr size_t kLargestKeptBytes = size_t{1} << 30;
/// The last elements of an axis, among which a tile's tail begins.
constexpr int64_t kTail = 64;

/// Calls `visit` with the poison of `element`, as an integer of its width. For
/// floats it is a NaN whose payload arithmetic does not produce.
template <typename Visit>
static auto withPoison(ElementType element, Visit visit) {
  if (element == ElementType::F16 || element == ElementType::BF16)
    return visit(uint16_t{0x7FD5});
  switch (byteWidth(element)) {
  case 1:
    return visit(uint8_t{0xA5});
  case 2:
    return visit(uint16_t{0xA5A5});
  case 4:
    return visit(uint32_t{0x7FD5A5A5});
  default:
    return visit(uint64_t{0x7FFDA5A5A5A5A5A5});
  }
}

void mlir::luminal::poison(const Tensor &tensor) {
  withPoison(tensor.element(), [&](auto bits) {
    std::ranges::fill(tensor.as<decltype(bits)>(), bits);
  });
}

/// The first element that still holds the poison, or the number of elements.
static int64_t findPoison(const Tensor &tensor) {
  return withPoison(tensor.element(), [&](auto bits) -> int64_t {
    auto elements = tensor.as<decltype(bits)>();
    return std::ranges::find(elements, bits) - elements.begin();
  });
}

static std::string describeElement(unsigned result, const Tensor &tensor,
                                   int64_t position) {
  std::vector<int64_t> subscripts = tensor.shape();
  for (int64_t &subscript : llvm::reverse(subscripts))
    position /= std::exchange(subscript, position % subscript);
  return llvm::formatv("result {0} at [{1:$[, ]}]", result,
                       llvm::make_range(subscripts.begin(), subscripts.end()));
}

static std::string describeMismatch(unsigned result, const Tensor &tensor,
                                    int64_t position, Estimate expected) {
  std::string text = describeElement(result, tensor, position);
  llvm::raw_string_ostream stream(text);
  if (isFloat(tensor.element()))
    stream << llvm::format(" is %.9g, not %.9g (to within %.2g)",
                           tensor.getFloat(position), expected.real(),
                           expected.error);
  else
    stream << " is " << tensor.getInteger(position) << ", not "
           << expected.value.integer();
  return text;
}

Checker::Output::Output(Value result)
    : type(toRuntimeType(result.getType())), precision(elementType(result)) {}

int64_t Checker::Output::getRowLength() const {
  return type.shape.empty() ? 1 : type.shape.back();
}

void Checker::Output::add(int64_t position, Estimate estimate) {
  samples[position] = estimate;
  double magnitude = std::abs(estimate.real());
  if (isFloat(type.element) && std::isfinite(magnitude + estimate.error)) {
    double &scale = rowScales[position / getRowLength()];
    scale = std::max(scale, magnitude);
  }
}

double Checker::Output::getTolerance(int64_t position,
                                     Estimate estimate) const {
  return 2 * estimate.error +
         precision.rounding * rowScales.lookup(position / getRowLength());
}

double Checker::Output::getTypicalTolerance() const {
  std::vector<double> tolerances;
  for (auto [position, estimate] : samples)
    if (!estimate.isUndecided())
      tolerances.push_back(getTolerance(position, estimate));
  return tolerances.empty() ? 0 : median(tolerances);
}

bool Checker::Output::agrees(const Tensor &tensor, int64_t position,
                             Estimate estimate) const {
  if (estimate.isUndecided())
    return true;
  if (!isFloat(type.element))
    return tensor.getInteger(position) == estimate.value.integer();
  double value = tensor.getFloat(position), expected = estimate.real();
  if (!std::isfinite(expected))
    return value == expected || (std::isnan(value) && std::isnan(expected));
  return std::abs(value - expected) <= getTolerance(position, estimate);
}

Checker::Checker(RegionOp region, Evaluator evaluator, uint64_t seed)
    : evaluator(std::move(evaluator)), random(seed) {
  for (Value result : region.getYielded())
    outputs.emplace_back(result);
  // What lies beyond a size need not be written.
  mayHoldPoison = llvm::any_of(region.getAxes().getAxes(),
                               [](const Axis &axis) { return axis.dynamic; });
  region.walk([&](CallOp call) {
    mayHoldPoison |= call.getCallee() == Function::Bitcast;
  });
}

int64_t Checker::drawCoordinate(int64_t extent) {
  uint64_t span = random() % 3 ? extent : std::min(extent, kTail);
  return extent - 1 - static_cast<int64_t>(random() % span);
}

/// The position of the sample with this `number`: the last row, the first and
/// then random ones, and in each row the last element, the first and others.
int64_t Checker::choosePosition(const Output &output, int64_t number) {
  int64_t elements = output.type.numElements();
  if (elements <= kSamples)
    return elements - 1 - number;
  int64_t length = output.getRowLength(), rows = elements / length;
  int64_t perRow = std::min(length, kSamplesPerRow);
  int64_t group = number / perRow, member = number % perRow;
  // One generator for each group gives its members the same row.
  auto row = static_cast<int64_t>(std::mt19937_64(group)() % rows);
  if (group < 2)
    row = group == 0 ? rows - 1 : 0;
  int64_t column = member == 0   ? length - 1
                   : member == 1 ? 0
                                 : drawCoordinate(length);
  return row * length + column;
}

LogicalResult Checker::sample(double seconds, double limit) {
  double start = now();
  for (int64_t number = 0; number < kSamples; ++number) {
    for (auto [index, output] : llvm::enumerate(outputs)) {
      if (number >= output.type.numElements())
        continue;
      // The first sample may pay for much that the others then share.
      double left = start + (number ? seconds : limit) - now();
      int64_t position = choosePosition(output, number);
      std::optional<Estimate> estimate =
          left > 0 ? evaluator.evaluate(index, position, left) : std::nullopt;
      if (!estimate)
        return success(number > 0);
      output.add(position, *estimate);
    }
    if (number == 0)
      start = now();
  }
  return success();
}

double Checker::getInformativeShare() const {
  double informative = 0, all = 0;
  for (const Output &output : outputs) {
    for (Estimate estimate : llvm::make_second_range(output.samples)) {
      informative +=
          !estimate.isUndecided() &&
          (!isFloat(output.type.element) || std::isfinite(estimate.real()));
      ++all;
    }
  }
  return all > 0 ? informative / all : 1;
}

/// Calls `visit` with each position at which `tensor` is further from `other`
/// than `tolerance`, and with that distance. Without `other`, these are the
/// elements that are not finite.
static void forEachDifference(const Tensor &tensor, const Tensor *other,
                              double tolerance,
                              function_ref<void(int64_t, double)> visit) {
  if (other && !std::memcmp(tensor.data(), other->data(), tensor.bytes()))
    return;
  int64_t count = tensor.numElements();
  auto scan = [&](auto read) {
    for (int64_t i = 0; i < count; ++i) {
      double a = read(tensor, i), b = other ? read(*other, i) : a;
      double distance = std::abs(a - b);
      if (distance <= tolerance ||
          (other && (a == b || (std::isnan(a) && std::isnan(b)))))
        continue;
      visit(i, std::isnan(distance) ? INFINITY : distance);
    }
  };
  if (tensor.element() == ElementType::F32) {
    scan([](const Tensor &from, int64_t i) -> double {
      return reinterpret_cast<const float *>(from.data())[i];
    });
  } else if (tensor.element() == ElementType::BF16) {
    scan([](const Tensor &from, int64_t i) -> double {
      return std::bit_cast<float>(
          reinterpret_cast<const uint16_t *>(from.data())[i] << 16);
    });
  } else if (isFloat(tensor.element())) {
    scan([](const Tensor &from, int64_t i) { return from.getFloat(i); });
  } else if (other) {
    for (int64_t i = 0; i < count; ++i)
      if (tensor.getInteger(i) != other->getInteger(i))
        visit(i, 1);
  }
}

/// The worst difference first, and then a fair draw from all, since the worst
/// may lie where the reference is undecided.
std::vector<int64_t> Checker::findSuspects(const Output &output,
                                           const Tensor &tensor) {
  std::vector<int64_t> suspects;
  uint64_t seen = 0;
  int64_t worst = 0;
  double worstDistance = 0;
  auto note = [&](int64_t position, double distance) {
    if (++seen <= kSuspects)
      suspects.push_back(position);
    else if (uint64_t slot = random() % seen; slot < kSuspects)
      suspects[slot] = position;
    if (distance > worstDistance) {
      worst = position;
      worstDistance = distance;
    }
  };
  forEachDifference(tensor, output.passed ? &*output.passed : nullptr,
                    output.getTypicalTolerance(), note);
  if (seen)
    suspects.insert(suspects.begin(), worst);
  return suspects;
}

std::optional<std::string>
Checker::checkOutput(unsigned index, const Tensor &tensor, double seconds) {
  Output &output = outputs[index];
  int64_t unwritten = findPoison(tensor);
  bool isPoisoned = unwritten < tensor.numElements();
  if (isPoisoned && !mayHoldPoison &&
      (isFloat(tensor.element()) || tensor.element() == ElementType::I1))
    return describeElement(index, tensor, unwritten) + " was never written";
  for (auto [position, estimate] : output.samples)
    if (!output.agrees(tensor, position, estimate))
      return describeMismatch(index, tensor, position, estimate);

  std::vector<int64_t> suspects = findSuspects(output, tensor);
  if (isPoisoned)
    suspects.push_back(unwritten);
  double end = now() + seconds;
  for (int64_t position : suspects) {
    // The worst difference gets more time than all others.
    double left = position == suspects.front() ? 10 * seconds : end - now();
    std::optional<Estimate> estimate =
        left > 0 ? evaluator.evaluate(index, position, left) : std::nullopt;
    if (!estimate || estimate->isUndecided())
      continue;
    bool passedWasWrong =
        output.passed && !output.agrees(*output.passed, position, *estimate);
    if (passedWasWrong)
      output.passed.reset();
    if (passedWasWrong || output.samples.size() < kMostSamples)
      output.add(position, *estimate);
    if (!output.agrees(tensor, position, *estimate))
      return describeMismatch(index, tensor, position, *estimate);
  }
  return std::nullopt;
}

std::optional<std::string> Checker::check(ArrayRef<Tensor> results,
                                          double seconds) {
  for (auto [index, tensor] : llvm::enumerate(results))
    if (std::optional<std::string> problem =
            checkOutput(index, tensor, seconds))
      return problem;
  for (auto [output, tensor] : llvm::zip(outputs, results))
    if (!output.passed && tensor.bytes() <= kLargestKeptBytes)
      if (runtime::Result<Tensor> copy = tensor.clone())
        output.passed = *copy;
  return std::nullopt;
}
