// A dialect of two layers of a neural network.

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Nn_Dialect : Dialect {
  let name = "nn";
  let cppNamespace = "::nn";
}

def Nn_Matrix : RankedTensorOf<[F32], [HasAnyRankOfPred<[2]>, HasStaticShapePred],
                               "static matrix">;

class Nn_Op<string mnemonic, list<Trait> traits>
    : Op<Nn_Dialect, mnemonic, traits # [Pure]> {
  let results = (outs Nn_Matrix:$result);
}

def Nn_LinearOp : Nn_Op<"linear", []> {
  let summary = "each row of the input times the transposed weights";
  let arguments = (ins Nn_Matrix:$input, Nn_Matrix:$weights);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Nn_SoftmaxOp : Nn_Op<"softmax", [AllTypesMatch<["input", "result"]>]> {
  let summary = "the softmax of each row";
  let arguments = (ins Nn_Matrix:$input);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}
