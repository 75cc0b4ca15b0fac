include "mlir/Pass/PassBase.td"

def ConvertLinalgToLuminal : Pass<"convert-linalg-to-luminal", "::mlir::ModuleOp"> {
  let summary = "Convert linalg-on-tensors and TOSA to tensor-level luminal ops";
  let description = [{
    Rewrites each public function as one block of `luminal` ops on static
    tensors. Calls are inlined, loops with a known number of steps are unrolled,
    and branches become selections. Private functions and globals are removed.
    A function that holds only `luminal` ops is left as it is.

    A product of matrices or a convolution becomes views, `mul` and
    `sum_reduce`. Each scalar op of a loop nest runs over only the loops that it
    depends on. Whatever cannot be converted is an error at its location.
    `docs/import.md` lists what is accepted.
  }];
}

def ConvertLuminalToVector
    : Pass<"convert-luminal-to-vector", "::mlir::ModuleOp"> {
  let summary = "Turns scheduled kernels into loops around vector ops";
  let description = [{
    Each distinct kernel becomes a function that runs a range of its tasks. A
    function `@f` becomes its launch plan, run on one thread:

    - `@luminal_arena_bytes_f` is the size of an arena, aligned to 64 bytes.
    - `@luminal_load_f(arguments..., arena)` packs constants and parameters.
    - `@luminal_run_f(arguments..., results..., arena)` is one run.
  }];
  let options = [
    Option<"target", "target", "std::string", "\"cpu\"",
           "cpu, cpu:PROCESSOR or @FILE">,
    Option<"threads", "threads", "int64_t", "0",
           "The number of cores, if not the target's">
  ];
}
