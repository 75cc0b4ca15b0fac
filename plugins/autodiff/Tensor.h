// A tensor with its builder, so that derivatives read as formulas.

#ifndef LUMINAL_PLUGINS_AUTODIFF_TENSOR_H
#define LUMINAL_PLUGINS_AUTODIFF_TENSOR_H

#include "Luminal/Dialect/Index.h"
#include "Luminal/Dialect/Ops.h"

namespace mlir::luminal::autodiff {

/// A test of a position: `index` is 0, or at least 0.
struct Condition {
  Index index;
  bool isEquality = false;
};

class Tensor {
public:
  Tensor() = default;
  Tensor(ImplicitLocOpBuilder &builder, Value value)
      : builder(&builder), value(value) {}

  explicit operator bool() const { return value != nullptr; }
  Value get() const { return value; }
  RankedTensorType type() const {
    return llvm::cast<RankedTensorType>(value.getType());
  }
  ArrayRef<int64_t> shape() const { return type().getShape(); }

  Tensor with(Value other) const { return {*builder, other}; }
  /// A constant of this type.
  Tensor filled(double number) const;
  /// The position along `dim` of each element, as `i64`.
  Tensor position(unsigned dim) const;

  template <typename Op, typename... Arguments>
  Tensor make(Arguments &&...arguments) const {
    return with(
        builder->createOrFold<Op>(std::forward<Arguments>(arguments)...));
  }
  Tensor call(Function function) const {
    return make<CallOp>(function, ValueRange{value});
  }
  Tensor call(Function function, const Tensor &y) const {
    return make<CallOp>(function, ValueRange{value, y.value});
  }
  Tensor choose(const Tensor &yes, const Tensor &no) const {
    return make<CallOp>(Function::Select,
                        ValueRange{value, yes.value, no.value});
  }
  Tensor cast(Type element) const {
    return make<CastOp>(type().clone(element), value);
  }
  Tensor sum(ArrayRef<int64_t> dims) const {
    return dims.empty() ? *this : make<SumReduceOp>(value, dims);
  }
  /// This tensor at `subscripts` of each position in `extents`. It is 0 outside
  /// and where a condition fails.
  Tensor view(ArrayRef<int64_t> extents, ArrayRef<Index> subscripts,
              ArrayRef<Condition> conditions = {}) const;
  /// Repeated along the `dims` of `extents`, which it lacks.
  Tensor spread(ArrayRef<int64_t> extents, ArrayRef<int64_t> dims) const;

  Tensor operator+(const Tensor &y) const {
    return make<AddOp>(value, y.value);
  }
  Tensor operator*(const Tensor &y) const {
    return make<MulOp>(value, y.value);
  }
  Tensor operator<(const Tensor &y) const {
    return make<LessThanOp>(value, y.value);
  }
  Tensor operator-(const Tensor &y) const { return call(Function::Sub, y); }
  Tensor operator/(const Tensor &y) const { return call(Function::Div, y); }
  Tensor operator&(const Tensor &y) const { return call(Function::And, y); }
  Tensor operator|(const Tensor &y) const { return call(Function::Or, y); }
  Tensor equals(const Tensor &y) const { return call(Function::Equal, y); }
  Tensor operator-() const { return call(Function::Neg); }
  Tensor operator~() const { return call(Function::Not); }
  Tensor operator+(double y) const { return *this + filled(y); }
  Tensor operator*(double y) const { return *this * filled(y); }
  Tensor equals(double y) const { return equals(filled(y)); }

private:
  ImplicitLocOpBuilder *builder = nullptr;
  Value value;
};

inline bool holdsFloats(Value tensor) {
  return isa<FloatType>(elementType(tensor));
}

/// The number that fills a constant tensor of floats.
std::optional<double> splatOf(Value tensor);

/// Variable n for each dimension n.
SmallVector<Index> positions(ArrayRef<int64_t> shape);
/// What a view reads at each of its positions.
SmallVector<Index> subscriptsOf(ViewOp view);
/// `index` with `values[n]` in place of each variable n.
Index substituted(const Index &index, ArrayRef<Index> values);

} // namespace mlir::luminal::autodiff

#endif
