// DEFINE: %{opt} = luminal-opt --load-pass-plugin=%autodiff %s

// RUN: %{opt} --luminal-autodiff | FileCheck %s --check-prefix=ALL
// ALL: @main({{[^)]*}}) -> (tensor<2xf32>, tensor<2xf32>, tensor<2xi32>, tensor<2xf32>, tensor<2xf32>)

// RUN: %{opt} --luminal-autodiff="wrt=1,0 of=0,1 seeds" -o %t.mlir
// RUN: luminal-runner %t.mlir --budget=0 --input="2xf32=2 3" --input="2xf32=5 7" \
// RUN:   --input=2xi32=0 --input="2xf32=1 10" --input="2xf32=100 1000" \
// RUN:   | FileCheck %s --check-prefix=SEEDED
// SEEDED: 2xi32=0 0
// SEEDED-NEXT: 2xf32=102 1030
// SEEDED-NEXT: 2xf32=105 1070

// RUN: not %{opt} --luminal-autodiff=function=other 2>&1 | FileCheck %s --check-prefix=FUNCTION
// FUNCTION: error: there is no public function 'other' to differentiate
// RUN: not %{opt} --luminal-autodiff=wrt=3 2>&1 | FileCheck %s --check-prefix=POSITION
// POSITION: error: @main has no argument 3
// RUN: not %{opt} --luminal-autodiff=of=2 2>&1 | FileCheck %s --check-prefix=INTEGER
// INTEGER: error: result 2 of @main is a 'tensor<2xi32>', and only floats have gradients
// RUN: not %{opt} --convert-linalg-to-luminal --luminal-partition --luminal-autodiff 2>&1 \
// RUN:   | FileCheck %s --check-prefix=LATE
// LATE: error: cannot differentiate a function that is already partitioned
// RUN: sed 's/<2x/<?x/g' %s | not luminal-opt --load-pass-plugin=%autodiff --luminal-autodiff 2>&1 \
// RUN:   | FileCheck %s --check-prefix=DYNAMIC
// DYNAMIC: error: cannot differentiate a function with dynamic dimensions

func.func @main(%x: tensor<2xf32>, %y: tensor<2xf32>, %n: tensor<2xi32>)
    -> (tensor<2xf32>, tensor<2xf32>, tensor<2xi32>) {
  %product = arith.mulf %x, %y : tensor<2xf32>
  %sum = arith.addf %x, %y : tensor<2xf32>
  return %product, %sum, %n : tensor<2xf32>, tensor<2xf32>, tensor<2xi32>
}
