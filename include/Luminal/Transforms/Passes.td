include "mlir/Pass/PassBase.td"

def ExpandCallsPass : Pass<"luminal-expand-calls"> {
  let summary = "Replace each call by its definition in the twelve operations";
  let description = [{
    Leaves no `luminal.call`, on tensors or on terms, so that a back end needs
    only the twelve operations. A call inside an e-graph is an error.

    The definitions keep infinities, NaN, subnormals and the sign of zero.

    | functions | their definitions are |
    |---|---|
    | `div` | within one unit in the last place, and exact if the quotient is representable |
    | `exp`, `expm1`, `pow`, `erfc` | within a few units, times `1 + abs(log(result))` |
    | `log`, `log1p`, `rsqrt`, `cos`, `tan`, `tanh`, `erf`, `atan2` | within a few units |
    | all others | exact |

    There are two exceptions. The twelve operations cannot read or set the sign
    and payload of a NaN, so `copy_sign` takes every NaN as positive and `bitcast`
    knows only the positive quiet one. And for an angle that overflows when
    doubled, the error of `cos` is relative to 1, and that of `tan` follows it.
  }];
}

def PartitionPass : Pass<"luminal-partition", "::mlir::ModuleOp"> {
  let summary = "Cut functions into distinct regions over named axes";
  let description = [{
    Cuts each function into regions of about one layer, where the fewest bytes
    are handed on, and names their axes. Regions of the same structure become
    one. The function keeps only constants, slices of its arguments and
    constants, and `luminal.launch` ops.
  }];
  let options = [
    Option<"size", "size", "int64_t", "100",
           "The most ops and reductions of a region, in percent of 160 and 16">,
    Option<"layouts", "layouts", "bool", "false",
           "Keep innermost the dimension that a product with constants sums">];
  let dependentDialects = ["::mlir::luminal::LuminalDialect"];
}

def SaturatePass : Pass<"luminal-saturate", "::mlir::ModuleOp"> {
  let summary = "Turn each region into an e-graph and apply the rules";
  let description = [{
    Rules run in stages: views, algebra, loops, then stores. Each stage ends when it adds
    nothing or meets a limit. For a target with fragments, terms on `f16` and
    `bf16` are first rewritten in place, and the factors of their products stay in
    16 bits. Any target can run what is extracted from the graph. The other
    options that it shares with the later passes are accepted and have no effect.
  }];
  let dependentDialects = ["::mlir::luminal::LuminalDialect"];
  let options = [
    ListOption<"disabledRules", "disable-rule", "std::string",
               "Rules to leave out">,
    Option<"maxNodes", "max-nodes", "int64_t", "2000",
           "The most nodes that a stage may add">,
    Option<"maxIterations", "max-iterations", "int64_t", "256",
           "The most rounds that a stage may take">,
    Option<"maxSeconds", "max-seconds", "double", "0",
           "The most time for a region; 0 for no limit">,
    Option<"target", "target", "std::string", "",
           "The target; by default one without fragments">,
    Option<"device", "device", "std::string", "",
           "The target, unless one is given">,
    Option<"budget", "budget", "double", "0", "No effect">,
    Option<"seed", "seed", "uint64_t", "0", "No effect">,
    Option<"cacheDir", "cache-dir", "std::string", "", "No effect">
  ];
}

def DrawEGraphPass : Pass<"luminal-draw-egraph", "::mlir::ModuleOp"> {
  let summary = "Write each saturated region's e-graph for Graphviz";
  let description = [{
    A class is a frame around its nodes, labelled with its type, and bold if it is
    a result. A node of the program as written is white. Any other is named and
    coloured after the rule that made it. The IR does not change.

    ```sh
    luminal-opt saturated.mlir --luminal-draw-egraph="file=graph.dot hide-stores"
    dot -Tsvg graph.dot > graph.svg
    ```
  }];
  let options = [
    Option<"file", "file", "std::string", "",
           "Where to write; standard error by default">,
    Option<"regionName", "region", "std::string", "",
           "The one region to draw; all by default">,
    Option<"hideStores", "hide-stores", "bool", "false",
           "Leave out the offers to store a value">,
    Option<"maxNodes", "max-nodes", "int64_t", "300",
           "A region with more nodes to draw is an error; 300 by default">
  ];
}

def PlanBuffersPass : Pass<"luminal-plan-buffers", "::mlir::ModuleOp"> {
  let summary = "Places every intermediate tensor in one arena";
  let description = [{
    Tensors share memory when no kernel needs both. Each function gets its
    arena's size as `luminal.arena_bytes`. Each launch gets `luminal.offsets`:
    where each of its kernels writes, with -1 for a result of the function.
    Kernels that run at load are left out. Code generation makes the same plan
    again, so an edited schedule never meets stale offsets.

    ```mlir
    %0 = luminal.launch @region0(%x) {luminal.offsets = array<i64: 0, 256, -1>}
        : (tensor<64xf32>) -> tensor<64xf32>
    ```
  }];
}
