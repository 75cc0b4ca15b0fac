#include "Luminal/Session/Dynamic.h"

#include "Luminal/Session/Arguments.h"
#include "Luminal/Session/Errors.h"
#include "Luminal/Transforms/Stages.h"

namespace mlir::luminal::session {

/// Up to this size a dimension gets kernels of its own.
static constexpr int64_t kShort = 32;
/// So many bounded dimensions have a variant for the size 1.
static constexpr unsigned kMaxSingles = 3;

FailureOr<std::vector<unsigned>>
findInputs(func::FuncOp function, const runtime::NamedTensors &parameters) {
  std::vector<unsigned> inputs;
  for (auto [position, type] : llvm::enumerate(function.getArgumentTypes())) {
    if (!function.getArgAttr(position, kParameterAttr) &&
        llvm::none_of(namesOf(function, position), [&](std::string_view name) {
          return parameters.contains(name);
        }))
      inputs.push_back(position);
    else if (auto tensor = dyn_cast<TensorType>(type);
             tensor && !tensor.hasStaticShape())
      return fail(describeArgument(function, position) +
                  " is a parameter, so it cannot have a '?'");
  }
  return inputs;
}

static std::pair<int64_t, int64_t> widestRange(std::optional<int64_t> bound,
                                               int64_t size) {
  if (size == 0 || (size == 1 && !bound))
    return {size, size};
  if (bound)
    return {1, *bound};
  return {size <= kShort ? 2 : kShort + 1, int64_t(llvm::PowerOf2Ceil(size))};
}

SizeRanges variantFor(const Dimensions &dimensions, ArrayRef<int64_t> sizes) {
  SizeRanges full;
  SmallVector<size_t> declared;
  for (auto [i, dimension, size] : llvm::enumerate(dimensions.all, sizes)) {
    full.push_back(widestRange(dimension.bound, size));
    if (dimension.bound && full[i].first < full[i].second)
      declared.push_back(i);
  }
  for (size_t i : ArrayRef(declared).take_front(kMaxSingles)) {
    if (sizes[i] == 1) {
      full[i] = {1, 1};
      return full;
    }
    full[i].first = 2;
  }
  if (declared.size() < kMaxSingles &&
      llvm::all_of(declared, [&](size_t i) { return sizes[i] <= kShort; }))
    for (size_t i : declared)
      full[i].second = std::min(full[i].second, kShort);
  return full;
}

} // namespace mlir::luminal::session
