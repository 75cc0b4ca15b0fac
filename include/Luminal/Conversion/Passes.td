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
