// The `?` of a signature: their names, their bounds, and which are equal.

#include "Bounder.h"

#include "Luminal/Transforms/Stages.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::bounding;

/// While equations are collected, each dimension must vary, and must not be 1,
/// for which frontends broadcast.
constexpr int64_t kLeastProbed = 2, kUnboundedProbed = 1024;

namespace {

/// The bounds that are declared for one axis.
struct Declared {
  std::optional<int64_t> byAttribute, byArgument, byAxis;
};

} // namespace

static bool isBound(int64_t number) {
  return number >= 1 && number <= INT32_MAX;
}

static Location locationOf(func::FuncOp function, unsigned argument) {
  Location loc = function.getArgument(argument).getLoc();
  return isa<UnknownLoc>(loc) ? function.getLoc() : loc;
}

/// Empty if the argument has none.
static StringRef nameOf(func::FuncOp function, unsigned argument) {
  for (StringRef key : {"luminal.name", "jax.arg_info"})
    if (auto name = function.getArgAttrOfType<StringAttr>(argument, key))
      return name;
  auto loc = dyn_cast<NameLoc>(function.getArgument(argument).getLoc());
  return loc ? loc.getName().strref() : StringRef();
}

static std::vector<Dimensions::Axis> listAxes(func::FuncOp function) {
  std::vector<Dimensions::Axis> axes;
  llvm::StringSet<> taken;
  for (unsigned argument = 0; argument < function.getNumArguments(); ++argument)
    taken.insert("arg" + std::to_string(argument));
  for (auto [argument, type] : llvm::enumerate(function.getArgumentTypes())) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    std::string name = nameOf(function, argument).str();
    if (name.empty() || !taken.insert(name).second)
      name = "arg" + std::to_string(argument);
    for (unsigned axis = 0; tensor && axis < tensor.getRank(); ++axis)
      if (tensor.isDynamicDim(axis))
        axes.push_back({unsigned(argument), axis,
                        name + "." + std::to_string(axis), axes.size()});
  }
  return axes;
}

/// Leaves `bound` empty if the argument has no attribute.
static LogicalResult readAttribute(func::FuncOp function,
                                   const Dimensions::Axis &axis,
                                   std::optional<int64_t> &bound) {
  Attribute given = function.getArgAttr(axis.argument, kBoundAttr);
  if (!given)
    return success();
  auto type = cast<ShapedType>(function.getArgumentTypes()[axis.argument]);
  auto read = [](Attribute entry) {
    auto number = dyn_cast<IntegerAttr>(entry);
    return number ? number.getValue().trySExtValue().value_or(0) : 0;
  };
  SmallVector<int64_t> list(type.getRank(), read(given));
  if (auto dense = dyn_cast<DenseI64ArrayAttr>(given))
    list = llvm::to_vector(dense.asArrayRef());
  else if (auto array = dyn_cast<ArrayAttr>(given))
    list = llvm::map_to_vector(array, read);
  if (std::ssize(list) == type.getRank())
    bound = list[axis.position];
  else if (list.size() == type.getNumDynamicDims())
    bound = list[type.getDynamicDimIndex(axis.position)];
  if (isBound(bound.value_or(0)))
    return success();
  return emitError(locationOf(function, axis.argument))
         << kBoundAttr << " of argument " << axis.argument
         << " must be an integer from 1 to " << INT32_MAX
         << ", or an array with one for each '?' or for each axis";
}

static LogicalResult readOption(MLIRContext *context, StringRef option,
                                ArrayRef<Dimensions::Axis> axes,
                                MutableArrayRef<Declared> declared) {
  auto report = [&] { return emitError(UnknownLoc::get(context)); };
  auto [name, digits] = option.rsplit('=');
  int64_t bound = 0;
  if (digits.getAsInteger(10, bound) || !isBound(bound))
    return report() << "a bound should be NAME=N, with N from 1 to "
                    << INT32_MAX << ", not '" << option << "'";
  bool isKnown = false;
  SmallVector<std::string> names;
  for (auto [axis, own] : llvm::zip_equal(axes, declared)) {
    names.push_back("'" + axis.name + "'");
    std::string numbered =
        llvm::formatv("arg{0}.{1}", axis.argument, axis.position);
    for (StringRef full : {StringRef(axis.name), StringRef(numbered)}) {
      if (name != full && name != full.rsplit('.').first)
        continue;
      std::optional<int64_t> &slot = name == full ? own.byAxis : own.byArgument;
      if (slot.value_or(bound) != bound)
        return report() << "the dimension '" << axis.name << "' has two bounds";
      slot = bound;
      isKnown = true;
    }
  }
  if (isKnown)
    return success();
  return report() << "'" << name
                  << "' has a bound, but is no dynamic dimension: "
                  << (names.empty() ? "there are none"
                                    : "they are " + llvm::join(names, ", "));
}

/// Numbers the dimensions that the axes have, and gives each the least bound of
/// its axes. Attributes count only for one that no option names.
static void collect(Dimensions &dimensions, ArrayRef<Declared> declared) {
  std::map<unsigned, unsigned> numbers;
  std::vector<std::optional<int64_t>> attributes;
  auto lower = [](std::optional<int64_t> &least, std::optional<int64_t> next) {
    if (next)
      least = std::min(least.value_or(*next), *next);
  };
  dimensions.all.clear();
  for (auto [axis, own] : llvm::zip_equal(dimensions.axes, declared)) {
    if (!axis.dimension)
      continue;
    auto [entry, isNew] = numbers.emplace(*axis.dimension, numbers.size());
    if (isNew) {
      dimensions.all.push_back({axis.name, std::nullopt});
      attributes.emplace_back();
    }
    axis.dimension = entry->second;
    lower(dimensions.all[entry->second].bound,
          own.byAxis ? own.byAxis : own.byArgument);
    lower(attributes[entry->second], own.byAttribute);
  }
  for (auto [dimension, bound] : llvm::zip_equal(dimensions.all, attributes))
    if (!dimension.bound)
      dimension.bound = bound;
}

/// Bounds a copy, as far as that goes. An equation that is missed becomes a
/// condition of each call, and an error comes up again in `boundFunction`.
static std::vector<Equation> findEquations(func::FuncOp function,
                                           const Dimensions &dimensions) {
  SizeRanges ranges;
  for (const Dimensions::Dimension &dimension : dimensions.all)
    ranges.emplace_back(
        kLeastProbed,
        std::max(dimension.bound.value_or(kUnboundedProbed), kLeastProbed + 1));
  ScopedDiagnosticHandler quiet(function.getContext(),
                                [](Diagnostic &) { return success(); });
  OwningOpRef<func::FuncOp> copy = function.clone();
  std::vector<Equation> equations;
  (void)Bounder(*copy, function, &equations).run(dimensions, ranges);
  return equations;
}

static void solve(Dimensions &dimensions, ArrayRef<Equation> equations) {
  // An axis stays with its dimension as that is merged or fixed.
  std::vector<const Dimensions::Axis *> members(dimensions.all.size());
  for (const Dimensions::Axis &axis : dimensions.axes)
    if (axis.dimension)
      members[*axis.dimension] = &axis;
  for (const Equation &equation : equations) {
    std::optional<unsigned> old = members[equation.dimension]->dimension;
    std::optional<unsigned> next =
        equation.other ? members[*equation.other]->dimension : std::nullopt;
    if (!old || (equation.other && !next))
      continue;
    for (Dimensions::Axis &axis : dimensions.axes) {
      if (axis.dimension == old) {
        axis.dimension = next;
        axis.fixed = equation.fixed;
      }
    }
  }
}

bool luminal::hasDynamicArguments(func::FuncOp function) {
  return !function.isExternal() &&
         llvm::any_of(function.getArgumentTypes(), [](Type type) {
           return isa<RankedTensorType>(type) && isDynamic(type);
         });
}

FailureOr<Dimensions> luminal::findDimensions(func::FuncOp function,
                                              ArrayRef<std::string> bounds) {
  Dimensions dimensions{{}, listAxes(function)};
  std::vector<Declared> declared(dimensions.axes.size());
  for (auto [axis, own] : llvm::zip_equal(dimensions.axes, declared)) {
    if (function.getArgAttr(axis.argument, kParameterAttr))
      return emitError(locationOf(function, axis.argument))
             << "argument " << axis.argument
             << " is a parameter, so it cannot have a '?'";
    if (failed(readAttribute(function, axis, own.byAttribute)))
      return failure();
  }
  for (StringRef option : bounds)
    if (failed(readOption(function.getContext(), option, dimensions.axes,
                          declared)))
      return failure();
  collect(dimensions, declared);
  for (size_t before = 0; before != dimensions.all.size();) {
    before = dimensions.all.size();
    solve(dimensions, findEquations(function, dimensions));
    collect(dimensions, declared);
  }
  return dimensions;
}

FailureOr<SizeRanges> luminal::declaredRanges(func::FuncOp function,
                                              const Dimensions &dimensions) {
  SizeRanges ranges(dimensions.all.size());
  for (const Dimensions::Axis &axis : dimensions.axes) {
    if (!axis.dimension)
      continue;
    std::optional<int64_t> bound = dimensions.all[*axis.dimension].bound;
    if (!bound)
      return emitError(locationOf(function, axis.argument))
             << "cannot convert argument " << axis.argument << " of @"
             << function.getName() << ": "
             << function.getArgumentTypes()[axis.argument]
             << " has a dynamic size, and '" << axis.name << "' has no bound";
    ranges[*axis.dimension] = {1, *bound};
  }
  return ranges;
}

FailureOr<BoundedSignature> luminal::boundFunction(func::FuncOp function,
                                                   const Dimensions &dimensions,
                                                   const SizeRanges &ranges) {
  return Bounder(function, function).run(dimensions, ranges);
}

llvm::Expected<Extents>
Dimensions::measure(const std::map<unsigned, Extents> &shapes) const {
  auto error = [](const char *format, auto &&...words) {
    return llvm::createStringError(llvm::formatv(format, words...).str());
  };
  Extents sizes(all.size(), -1);
  for (const Axis &axis : axes) {
    int64_t size = shapes.at(axis.argument)[axis.position];
    if (!axis.dimension) {
      if (size != axis.fixed)
        return error("the dimension '{0}' has the size {1}, and the function "
                     "needs {2}",
                     axis.name, size, axis.fixed);
      continue;
    }
    const Dimension &dimension = all[*axis.dimension];
    int64_t &known = sizes[*axis.dimension];
    if (known >= 0 && known != size)
      return error("the dimensions '{0}' and '{1}' must be equal, but have the "
                   "sizes {2} and {3}",
                   dimension.name, axis.name, known, size);
    if (int64_t bound = dimension.bound.value_or(INT32_MAX); size > bound)
      return error("the dimension '{0}' has the size {1}, and its bound is {2}",
                   axis.name, size, bound);
    known = size;
  }
  return sizes;
}
