// The stock mlir-opt profiles, with the worker that it finds beside the plugin.

// RUN: mlir-opt %S/Inputs/matmul.mlir --load-dialect-plugin=%plugin --load-pass-plugin=%plugin 2>&1 \
// RUN:   --pass-pipeline="builtin.module(luminal-partition,luminal-saturate,luminal-profile{max-candidates=2 remarks})" \
// RUN:   | FileCheck %s --implicit-check-not=warning

// CHECK: remark: @region0: 2 measured
// CHECK: luminal.kernel
