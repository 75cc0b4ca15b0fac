#map = affine_map<(d0, d1) -> (d1)>
#map1 = affine_map<(d0, d1) -> (d0, d1)>
#map2 = affine_map<(d0, d1) -> (0, d1)>
#map3 = affine_map<(d0, d1) -> ()>
#map4 = affine_map<(d0, d1) -> (d0)>
#map5 = affine_map<(d0) -> ()>
#map6 = affine_map<(d0) -> (d0)>
#map7 = affine_map<(d0, d1) -> (d0, 0)>
#map8 = affine_map<() -> ()>
module @jit_network attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<64x256xf32>, %arg1: tensor<256x512xf32>, %arg2: tensor<512xf32>, %arg3: tensor<512x256xf32>, %arg4: tensor<256x10xf32>) -> (tensor<64x10xf32> {jax.result_info = "result"}) {
    %cst = arith.constant 0xFF800000 : f32
    %cst_0 = arith.constant 0.000000e+00 : f32
    %cst_1 = arith.constant dense<0xFF800000> : tensor<f32>
    %cst_2 = arith.constant dense<5.000000e-01> : tensor<f32>
    %cst_3 = arith.constant dense<1.000000e+00> : tensor<f32>
    %cst_4 = arith.constant dense<0.797884583> : tensor<f32>
    %cst_5 = arith.constant dense<4.471500e-02> : tensor<f32>
    %0 = call @standardize(%arg0) : (tensor<64x256xf32>) -> tensor<64x256xf32>
    %1 = tensor.empty() : tensor<64x512xf32>
    %2 = linalg.fill ins(%cst_0 : f32) outs(%1 : tensor<64x512xf32>) -> tensor<64x512xf32>
    %3 = linalg.matmul ins(%0, %arg1 : tensor<64x256xf32>, tensor<256x512xf32>) outs(%2 : tensor<64x512xf32>) -> tensor<64x512xf32>
    %4 = tensor.empty() : tensor<1x512xf32>
    %5 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel"]} ins(%arg2 : tensor<512xf32>) outs(%4 : tensor<1x512xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<1x512xf32>
    %6 = tensor.empty() : tensor<64x512xf32>
    %7 = linalg.generic {indexing_maps = [#map2, #map1], iterator_types = ["parallel", "parallel"]} ins(%5 : tensor<1x512xf32>) outs(%6 : tensor<64x512xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<64x512xf32>
    %8 = tensor.empty() : tensor<64x512xf32>
    %9 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%3, %7 : tensor<64x512xf32>, tensor<64x512xf32>) outs(%8 : tensor<64x512xf32>) {
    ^bb0(%in: f32, %in_6: f32, %out: f32):
      %68 = arith.addf %in, %in_6 : f32
      linalg.yield %68 : f32
    } -> tensor<64x512xf32>
    %10 = tensor.empty() : tensor<64x512xf32>
    %11 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%9, %9 : tensor<64x512xf32>, tensor<64x512xf32>) outs(%10 : tensor<64x512xf32>) {
    ^bb0(%in: f32, %in_6: f32, %out: f32):
      %68 = arith.mulf %in, %in_6 : f32
      linalg.yield %68 : f32
    } -> tensor<64x512xf32>
    %12 = tensor.empty() : tensor<64x512xf32>
    %13 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%11, %9 : tensor<64x512xf32>, tensor<64x512xf32>) outs(%12 : tensor<64x512xf32>) {
    ^bb0(%in: f32, %in_6: f32, %out: f32):
      %68 = arith.mulf %in, %in_6 : f32
      linalg.yield %68 : f32
    } -> tensor<64x512xf32>
    %14 = tensor.empty() : tensor<64x512xf32>
    %15 = linalg.generic {indexing_maps = [#map3, #map1], iterator_types = ["parallel", "parallel"]} ins(%cst_5 : tensor<f32>) outs(%14 : tensor<64x512xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<64x512xf32>
    %16 = tensor.empty() : tensor<64x512xf32>
    %17 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%15, %13 : tensor<64x512xf32>, tensor<64x512xf32>) outs(%16 : tensor<64x512xf32>) {
    ^bb0(%in: f32, %in_6: f32, %out: f32):
      %68 = arith.mulf %in, %in_6 : f32
      linalg.yield %68 : f32
    } -> tensor<64x512xf32>
    %18 = tensor.empty() : tensor<64x512xf32>
    %19 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%9, %17 : tensor<64x512xf32>, tensor<64x512xf32>) outs(%18 : tensor<64x512xf32>) {
    ^bb0(%in: f32, %in_6: f32, %out: f32):
      %68 = arith.addf %in, %in_6 : f32
      linalg.yield %68 : f32
    } -> tensor<64x512xf32>
    %20 = tensor.empty() : tensor<64x512xf32>
    %21 = linalg.generic {indexing_maps = [#map3, #map1], iterator_types = ["parallel", "parallel"]} ins(%cst_4 : tensor<f32>) outs(%20 : tensor<64x512xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<64x512xf32>
    %22 = tensor.empty() : tensor<64x512xf32>
    %23 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%21, %19 : tensor<64x512xf32>, tensor<64x512xf32>) outs(%22 : tensor<64x512xf32>) {
    ^bb0(%in: f32, %in_6: f32, %out: f32):
      %68 = arith.mulf %in, %in_6 : f32
      linalg.yield %68 : f32
    } -> tensor<64x512xf32>
    %24 = tensor.empty() : tensor<64x512xf32>
    %25 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%23 : tensor<64x512xf32>) outs(%24 : tensor<64x512xf32>) {
    ^bb0(%in: f32, %out: f32):
      %68 = math.tanh %in : f32
      linalg.yield %68 : f32
    } -> tensor<64x512xf32>
    %26 = tensor.empty() : tensor<64x512xf32>
    %27 = linalg.generic {indexing_maps = [#map3, #map1], iterator_types = ["parallel", "parallel"]} ins(%cst_3 : tensor<f32>) outs(%26 : tensor<64x512xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<64x512xf32>
    %28 = tensor.empty() : tensor<64x512xf32>
    %29 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%27, %25 : tensor<64x512xf32>, tensor<64x512xf32>) outs(%28 : tensor<64x512xf32>) {
    ^bb0(%in: f32, %in_6: f32, %out: f32):
      %68 = arith.addf %in, %in_6 : f32
      linalg.yield %68 : f32
    } -> tensor<64x512xf32>
    %30 = tensor.empty() : tensor<64x512xf32>
    %31 = linalg.generic {indexing_maps = [#map3, #map1], iterator_types = ["parallel", "parallel"]} ins(%cst_2 : tensor<f32>) outs(%30 : tensor<64x512xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<64x512xf32>
    %32 = tensor.empty() : tensor<64x512xf32>
    %33 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%31, %29 : tensor<64x512xf32>, tensor<64x512xf32>) outs(%32 : tensor<64x512xf32>) {
    ^bb0(%in: f32, %in_6: f32, %out: f32):
      %68 = arith.mulf %in, %in_6 : f32
      linalg.yield %68 : f32
    } -> tensor<64x512xf32>
    %34 = tensor.empty() : tensor<64x512xf32>
    %35 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%9, %33 : tensor<64x512xf32>, tensor<64x512xf32>) outs(%34 : tensor<64x512xf32>) {
    ^bb0(%in: f32, %in_6: f32, %out: f32):
      %68 = arith.mulf %in, %in_6 : f32
      linalg.yield %68 : f32
    } -> tensor<64x512xf32>
    %36 = tensor.empty() : tensor<64x256xf32>
    %37 = linalg.fill ins(%cst_0 : f32) outs(%36 : tensor<64x256xf32>) -> tensor<64x256xf32>
    %38 = linalg.matmul ins(%35, %arg3 : tensor<64x512xf32>, tensor<512x256xf32>) outs(%37 : tensor<64x256xf32>) -> tensor<64x256xf32>
    %39 = tensor.empty() : tensor<64x256xf32>
    %40 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%arg0, %38 : tensor<64x256xf32>, tensor<64x256xf32>) outs(%39 : tensor<64x256xf32>) {
    ^bb0(%in: f32, %in_6: f32, %out: f32):
      %68 = arith.addf %in, %in_6 : f32
      linalg.yield %68 : f32
    } -> tensor<64x256xf32>
    %41 = tensor.empty() : tensor<64x10xf32>
    %42 = linalg.fill ins(%cst_0 : f32) outs(%41 : tensor<64x10xf32>) -> tensor<64x10xf32>
    %43 = linalg.matmul ins(%40, %arg4 : tensor<64x256xf32>, tensor<256x10xf32>) outs(%42 : tensor<64x10xf32>) -> tensor<64x10xf32>
    %44 = tensor.empty() : tensor<64xf32>
    %45 = linalg.fill ins(%cst : f32) outs(%44 : tensor<64xf32>) -> tensor<64xf32>
    %46 = linalg.generic {indexing_maps = [#map1, #map4], iterator_types = ["parallel", "reduction"]} ins(%43 : tensor<64x10xf32>) outs(%45 : tensor<64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %68 = arith.maximumf %out, %in : f32
      linalg.yield %68 : f32
    } -> tensor<64xf32>
    %47 = tensor.empty() : tensor<64xf32>
    %48 = linalg.generic {indexing_maps = [#map5, #map6], iterator_types = ["parallel"]} ins(%cst_1 : tensor<f32>) outs(%47 : tensor<64xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<64xf32>
    %49 = tensor.empty() : tensor<64xf32>
    %50 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel"]} ins(%48, %46 : tensor<64xf32>, tensor<64xf32>) outs(%49 : tensor<64xf32>) {
    ^bb0(%in: f32, %in_6: f32, %out: f32):
      %68 = arith.maximumf %in, %in_6 : f32
      linalg.yield %68 : f32
    } -> tensor<64xf32>
    %51 = tensor.empty() : tensor<64x1xf32>
    %52 = linalg.generic {indexing_maps = [#map4, #map1], iterator_types = ["parallel", "parallel"]} ins(%50 : tensor<64xf32>) outs(%51 : tensor<64x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<64x1xf32>
    %53 = tensor.empty() : tensor<64x10xf32>
    %54 = linalg.generic {indexing_maps = [#map7, #map1], iterator_types = ["parallel", "parallel"]} ins(%52 : tensor<64x1xf32>) outs(%53 : tensor<64x10xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<64x10xf32>
    %55 = tensor.empty() : tensor<64x10xf32>
    %56 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%43, %54 : tensor<64x10xf32>, tensor<64x10xf32>) outs(%55 : tensor<64x10xf32>) {
    ^bb0(%in: f32, %in_6: f32, %out: f32):
      %68 = arith.subf %in, %in_6 : f32
      linalg.yield %68 : f32
    } -> tensor<64x10xf32>
    %57 = tensor.empty() : tensor<64x10xf32>
    %58 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%56 : tensor<64x10xf32>) outs(%57 : tensor<64x10xf32>) {
    ^bb0(%in: f32, %out: f32):
      %68 = math.exp %in : f32
      linalg.yield %68 : f32
    } -> tensor<64x10xf32>
    %59 = tensor.empty() : tensor<64xf32>
    %60 = linalg.fill ins(%cst_0 : f32) outs(%59 : tensor<64xf32>) -> tensor<64xf32>
    %61 = linalg.generic {indexing_maps = [#map1, #map4], iterator_types = ["parallel", "reduction"]} ins(%58 : tensor<64x10xf32>) outs(%60 : tensor<64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %68 = arith.addf %out, %in : f32
      linalg.yield %68 : f32
    } -> tensor<64xf32>
    %62 = tensor.empty() : tensor<64x1xf32>
    %63 = linalg.generic {indexing_maps = [#map4, #map1], iterator_types = ["parallel", "parallel"]} ins(%61 : tensor<64xf32>) outs(%62 : tensor<64x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<64x1xf32>
    %64 = tensor.empty() : tensor<64x10xf32>
    %65 = linalg.generic {indexing_maps = [#map7, #map1], iterator_types = ["parallel", "parallel"]} ins(%63 : tensor<64x1xf32>) outs(%64 : tensor<64x10xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<64x10xf32>
    %66 = tensor.empty() : tensor<64x10xf32>
    %67 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%58, %65 : tensor<64x10xf32>, tensor<64x10xf32>) outs(%66 : tensor<64x10xf32>) {
    ^bb0(%in: f32, %in_6: f32, %out: f32):
      %68 = arith.divf %in, %in_6 : f32
      linalg.yield %68 : f32
    } -> tensor<64x10xf32>
    return %67 : tensor<64x10xf32>
  }
  func.func private @standardize(%arg0: tensor<64x256xf32>) -> tensor<64x256xf32> {
    %cst = arith.constant dense<9.99999974E-6> : tensor<f32>
    %cst_0 = arith.constant dense<0> : tensor<i32>
    %cst_1 = arith.constant dense<2.560000e+02> : tensor<f32>
    %cst_2 = arith.constant 0.000000e+00 : f32
    %0 = tensor.empty() : tensor<64xf32>
    %1 = linalg.fill ins(%cst_2 : f32) outs(%0 : tensor<64xf32>) -> tensor<64xf32>
    %2 = linalg.generic {indexing_maps = [#map1, #map4], iterator_types = ["parallel", "reduction"]} ins(%arg0 : tensor<64x256xf32>) outs(%1 : tensor<64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %39 = arith.addf %out, %in : f32
      linalg.yield %39 : f32
    } -> tensor<64xf32>
    %3 = tensor.empty() : tensor<64x1xf32>
    %4 = linalg.generic {indexing_maps = [#map4, #map1], iterator_types = ["parallel", "parallel"]} ins(%2 : tensor<64xf32>) outs(%3 : tensor<64x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<64x1xf32>
    %5 = tensor.empty() : tensor<64x1xf32>
    %6 = linalg.generic {indexing_maps = [#map3, #map1], iterator_types = ["parallel", "parallel"]} ins(%cst_1 : tensor<f32>) outs(%5 : tensor<64x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<64x1xf32>
    %7 = tensor.empty() : tensor<64x1xf32>
    %8 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%4, %6 : tensor<64x1xf32>, tensor<64x1xf32>) outs(%7 : tensor<64x1xf32>) {
    ^bb0(%in: f32, %in_3: f32, %out: f32):
      %39 = arith.divf %in, %in_3 : f32
      linalg.yield %39 : f32
    } -> tensor<64x1xf32>
    %9 = tensor.empty() : tensor<64x256xf32>
    %10 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%arg0, %arg0 : tensor<64x256xf32>, tensor<64x256xf32>) outs(%9 : tensor<64x256xf32>) {
    ^bb0(%in: f32, %in_3: f32, %out: f32):
      %39 = arith.mulf %in, %in_3 : f32
      linalg.yield %39 : f32
    } -> tensor<64x256xf32>
    %11 = tensor.empty() : tensor<64xf32>
    %12 = linalg.fill ins(%cst_2 : f32) outs(%11 : tensor<64xf32>) -> tensor<64xf32>
    %13 = linalg.generic {indexing_maps = [#map1, #map4], iterator_types = ["parallel", "reduction"]} ins(%10 : tensor<64x256xf32>) outs(%12 : tensor<64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %39 = arith.addf %out, %in : f32
      linalg.yield %39 : f32
    } -> tensor<64xf32>
    %14 = tensor.empty() : tensor<64x1xf32>
    %15 = linalg.generic {indexing_maps = [#map4, #map1], iterator_types = ["parallel", "parallel"]} ins(%13 : tensor<64xf32>) outs(%14 : tensor<64x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<64x1xf32>
    %16 = tensor.empty() : tensor<64x1xf32>
    %17 = linalg.generic {indexing_maps = [#map3, #map1], iterator_types = ["parallel", "parallel"]} ins(%cst_1 : tensor<f32>) outs(%16 : tensor<64x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<64x1xf32>
    %18 = tensor.empty() : tensor<64x1xf32>
    %19 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%15, %17 : tensor<64x1xf32>, tensor<64x1xf32>) outs(%18 : tensor<64x1xf32>) {
    ^bb0(%in: f32, %in_3: f32, %out: f32):
      %39 = arith.divf %in, %in_3 : f32
      linalg.yield %39 : f32
    } -> tensor<64x1xf32>
    %20 = tensor.empty() : tensor<64x1xf32>
    %21 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%8, %8 : tensor<64x1xf32>, tensor<64x1xf32>) outs(%20 : tensor<64x1xf32>) {
    ^bb0(%in: f32, %in_3: f32, %out: f32):
      %39 = arith.mulf %in, %in_3 : f32
      linalg.yield %39 : f32
    } -> tensor<64x1xf32>
    %22 = tensor.empty() : tensor<64x1xf32>
    %23 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%19, %21 : tensor<64x1xf32>, tensor<64x1xf32>) outs(%22 : tensor<64x1xf32>) {
    ^bb0(%in: f32, %in_3: f32, %out: f32):
      %39 = arith.subf %in, %in_3 : f32
      linalg.yield %39 : f32
    } -> tensor<64x1xf32>
    %24 = call @clip(%23, %cst_0) : (tensor<64x1xf32>, tensor<i32>) -> tensor<64x1xf32>
    %25 = tensor.empty() : tensor<64x256xf32>
    %26 = linalg.generic {indexing_maps = [#map7, #map1], iterator_types = ["parallel", "parallel"]} ins(%8 : tensor<64x1xf32>) outs(%25 : tensor<64x256xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<64x256xf32>
    %27 = tensor.empty() : tensor<64x256xf32>
    %28 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%arg0, %26 : tensor<64x256xf32>, tensor<64x256xf32>) outs(%27 : tensor<64x256xf32>) {
    ^bb0(%in: f32, %in_3: f32, %out: f32):
      %39 = arith.subf %in, %in_3 : f32
      linalg.yield %39 : f32
    } -> tensor<64x256xf32>
    %29 = tensor.empty() : tensor<64x1xf32>
    %30 = linalg.generic {indexing_maps = [#map3, #map1], iterator_types = ["parallel", "parallel"]} ins(%cst : tensor<f32>) outs(%29 : tensor<64x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<64x1xf32>
    %31 = tensor.empty() : tensor<64x1xf32>
    %32 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%24, %30 : tensor<64x1xf32>, tensor<64x1xf32>) outs(%31 : tensor<64x1xf32>) {
    ^bb0(%in: f32, %in_3: f32, %out: f32):
      %39 = arith.addf %in, %in_3 : f32
      linalg.yield %39 : f32
    } -> tensor<64x1xf32>
    %33 = tensor.empty() : tensor<64x1xf32>
    %34 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%32 : tensor<64x1xf32>) outs(%33 : tensor<64x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %39 = math.rsqrt %in : f32
      linalg.yield %39 : f32
    } -> tensor<64x1xf32>
    %35 = tensor.empty() : tensor<64x256xf32>
    %36 = linalg.generic {indexing_maps = [#map7, #map1], iterator_types = ["parallel", "parallel"]} ins(%34 : tensor<64x1xf32>) outs(%35 : tensor<64x256xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<64x256xf32>
    %37 = tensor.empty() : tensor<64x256xf32>
    %38 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%28, %36 : tensor<64x256xf32>, tensor<64x256xf32>) outs(%37 : tensor<64x256xf32>) {
    ^bb0(%in: f32, %in_3: f32, %out: f32):
      %39 = arith.mulf %in, %in_3 : f32
      linalg.yield %39 : f32
    } -> tensor<64x256xf32>
    return %38 : tensor<64x256xf32>
  }
  func.func private @clip(%arg0: tensor<64x1xf32>, %arg1: tensor<i32>) -> tensor<64x1xf32> {
    %0 = tensor.empty() : tensor<f32>
    %1 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = []} ins(%arg1 : tensor<i32>) outs(%0 : tensor<f32>) {
    ^bb0(%in: i32, %out: f32):
      %6 = arith.sitofp %in : i32 to f32
      linalg.yield %6 : f32
    } -> tensor<f32>
    %2 = tensor.empty() : tensor<64x1xf32>
    %3 = linalg.generic {indexing_maps = [#map3, #map1], iterator_types = ["parallel", "parallel"]} ins(%1 : tensor<f32>) outs(%2 : tensor<64x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<64x1xf32>
    %4 = tensor.empty() : tensor<64x1xf32>
    %5 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%3, %arg0 : tensor<64x1xf32>, tensor<64x1xf32>) outs(%4 : tensor<64x1xf32>) {
    ^bb0(%in: f32, %in_0: f32, %out: f32):
      %6 = arith.maximumf %in, %in_0 : f32
      linalg.yield %6 : f32
    } -> tensor<64x1xf32>
    return %5 : tensor<64x1xf32>
  }
}
