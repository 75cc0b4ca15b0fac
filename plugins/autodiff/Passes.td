include "mlir/Pass/PassBase.td"

def AutodiffPass : Pass<"luminal-autodiff", "::mlir::ModuleOp"> {
  let summary = "Make a function return its gradients too";
  let description = [{
    This pass is in `LuminalAutodiff.so`, for `--load-pass-plugin`.

    Imports the module, and appends to the function's results one gradient for
    each argument in `wrt`: that of the sum of all elements of the results in
    `of`. With `seeds`, the function takes a further argument for each of those
    results, which weighs its elements. The output is in the twelve operations,
    so it can be differentiated again.

    No gradient passes through a call of a function that has the attribute
    `luminal.stop_gradient`. Such a function returns its one argument.
  }];
  let options = [
    Option<"functionName", "function", "std::string", "",
           "The function; by default main, or the only public one">,
    ListOption<"wrt", "wrt", "int64_t",
               "Positions of arguments; by default all that hold floats">,
    ListOption<"of", "of", "int64_t", "Positions of results; by default 0">,
    Option<"seeds", "seeds", "bool", "false",
           "Take the gradients of those results as arguments">];
}
