#ifndef LUMINAL_LIB_TRANSFORMS_PARTITION_AXISUNIFIER_H
#define LUMINAL_LIB_TRANSFORMS_PARTITION_AXISUNIFIER_H

#include "Luminal/Dialect/Index.h"

namespace mlir::luminal {

/// A dimension of a tensor is a list of axes, most significant first. A
/// dimension of extent 1 has none.
using Dim = SmallVector<unsigned, 2>;

/// Provisional axes, which are made equal to one another or factored until a
/// region's ops agree on their names.
class AxisUnifier {
public:
  Dim fresh(int64_t extent);
  int64_t extent(unsigned axis) const { return extents[axis]; }
  /// The axes that `dim` has become.
  Dim atoms(const Dim &dim) const;
  /// The position along `dim`, in terms of its atoms.
  Index position(const Dim &dim) const;
  /// `index` in terms of atoms.
  Index resolve(const Index &index) const;

  /// Notes the dimensions of one value, which must never share an axis.
  void separate(ArrayRef<Dim> dims);
  /// Makes two dimensions of one extent the same, unless they do not factor
  /// alike or some value would get an axis twice.
  bool unify(const Dim &a, const Dim &b);
  /// Factors axes so that `index` needs as few divisions as possible. A reshape
  /// then needs none.
  void factorFor(const Index &index);

private:
  bool link(Dim a, Dim b, SmallVectorImpl<unsigned> &linked);
  bool factorOnce(const Index &index);

  SmallVector<int64_t> extents;
  /// What each axis has become; empty for an atom.
  SmallVector<Dim> links;
  SmallVector<Dim> values;
};

} // namespace mlir::luminal

#endif
