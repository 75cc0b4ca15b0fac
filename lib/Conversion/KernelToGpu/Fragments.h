// Products whose sums stay in the threads' own register tiles.

#ifndef LUMINAL_LIB_CONVERSION_KERNELTOGPU_FRAGMENTS_H
#define LUMINAL_LIB_CONVERSION_KERNELTOGPU_FRAGMENTS_H

#include "Nvidia.h"
#include "Statements.h"

namespace mlir::luminal {

class GpuFragments {
public:
  GpuFragments(GpuEmission &state, GpuStatements &statements);

  /// All the steps of a loop on the matrix unit.
  void multiply(const Loop &depth);

  /// Reads the factors of the first steps of `depth` into `ahead`.
  void prefetch(const Loop &depth);
  /// Like `multiply`, but each read is one block ahead of its product. Before
  /// the last product, `advance` moves on to the next step of the outer loop.
  void multiplyPrefetched(const Loop &depth, function_ref<void()> advance);
  SmallVector<Value> ahead;

  /// Whether the products of `depth` read nothing from registers but their
  /// sums, so that they can run on while the next are started.
  bool canOverlap(const Loop &depth) const;
  /// Keeps the arithmetic on the sums of `depth` on its side of this point.
  void pinSums(const Loop &depth);
  /// Starts all the steps of a `group_matrix`, and waits for none.
  void startInGroups(const Loop &depth);

private:
  struct Product : MatrixLoops {
    const Buffer *sums;
  };

  ArrayRef<Product> productsOf(const Loop &depth) const {
    return products.find(&depth)->second;
  }
  bool moveTo(const Loop &depth, int64_t step);
  SmallVector<Value *> sumsOf(const Product &product, int64_t row);
  void appendPair(Type element, Value first, Value second,
                  SmallVectorImpl<Value> &words);
  SmallVector<Value> takeRegisters(const Product &product, const Loop &depth);
  SmallVector<Value> readShared(const Statement &read, const Loop &own,
                                const Loop &depth, bool isLeft);
  SmallVector<Value> readFactors(const Loop &depth);
  void addProducts(const Loop &depth, ArrayRef<Value> words);
  nvidia::GroupFactor describe(const Statement &read, const Loop &own,
                               const Index &start, const Loop &depth);

  ImplicitLocOpBuilder &b;
  GpuEmission &state;
  Positions &positions;
  GpuStatements &statements;
  DenseMap<const Loop *, SmallVector<Product, 1>> products;
};

} // namespace mlir::luminal

#endif
