// Ops that frontends leave among their linalg, from dialects that MLIR lacks.
// Each is declared only as far as reading it needs. The importer checks the rest.

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def StableHlo_Dialect : Dialect {
  let name = "stablehlo";
  let cppNamespace = "::mlir::luminal::stablehlo";
  let summary = "what JAX's lowering to linalg leaves";
  let useDefaultAttributePrinterParser = 1;
}

def StableHlo_ScatterDimsAttr : AttrDef<StableHlo_Dialect, "ScatterDims"> {
  let mnemonic = "scatter";
  defvar Dims = OptionalParameter<"::mlir::DenseI64ArrayAttr">;
  let parameters = (ins Dims:$update_window_dims, Dims:$inserted_window_dims,
      Dims:$input_batching_dims, Dims:$scatter_indices_batching_dims,
      Dims:$scatter_dims_to_operand_dims,
      DefaultValuedParameter<"int64_t", "0">:$index_vector_dim);
  let assemblyFormat = "`<` struct(params) `>`";
}

class StableHlo_Op<string mnemonic, list<Trait> traits = []>
    : Op<StableHlo_Dialect, mnemonic, traits> {
  let arguments = (ins Variadic<AnyStaticShapeTensor>:$inputs);
  let results = (outs Variadic<AnyStaticShapeTensor>:$outputs);
}

def StableHlo_ReturnOp : StableHlo_Op<"return", [Terminator]> {
  let results = (outs);
  let assemblyFormat = "$inputs attr-dict (`:` type($inputs)^)?";
}

def StableHlo_BarrierOp : StableHlo_Op<"optimization_barrier"> {
  let hasCustomAssemblyFormat = 1;
}

def StableHlo_WhileOp : StableHlo_Op<"while"> {
  let regions = (region SizedRegion<1>:$test, SizedRegion<1>:$step);
  let hasCustomAssemblyFormat = 1;
}

def StableHlo_CaseOp : StableHlo_Op<"case"> {
  let arguments = (ins 0DTensorOf<[I32]>:$choice);
  let regions = (region VariadicRegion<SizedRegion<1>>:$branches);
}

def StableHlo_ReduceOp : StableHlo_Op<"reduce"> {
  let arguments = (ins Variadic<AnyStaticShapeTensor>:$inputs,
                       DenseI64ArrayAttr:$dimensions);
  let regions = (region SizedRegion<1>:$reducer);
  let hasCustomAssemblyFormat = 1;
}

// It is left if it names an algorithm, whose fields are those of StableHLO.
def StableHlo_DotGeneralOp : StableHlo_Op<"dot_general"> {
  let arguments = (ins AnyStaticShapeTensor:$lhs, AnyStaticShapeTensor:$rhs,
      DenseI64ArrayAttr:$lhs_batching, DenseI64ArrayAttr:$rhs_batching,
      DenseI64ArrayAttr:$lhs_contracting, DenseI64ArrayAttr:$rhs_contracting,
      DictionaryAttr:$algorithm);
  let results = (outs AnyStaticShapeTensor:$output);
  let hasCustomAssemblyFormat = 1;
}

def StableHlo_ScatterOp : StableHlo_Op<"scatter"> {
  let arguments = (ins AnyStaticShapeTensor:$dest,
      StaticShapeTensorOf<[AnyInteger]>:$indices, AnyStaticShapeTensor:$updates,
      StableHlo_ScatterDimsAttr:$scatter_dimension_numbers,
      DefaultValuedOptionalAttr<BoolAttr, "false">:$indices_are_sorted,
      DefaultValuedOptionalAttr<BoolAttr, "false">:$unique_indices);
  let regions = (region SizedRegion<1>:$combiner);
}

def StableHlo_SelectAndScatterOp : StableHlo_Op<"select_and_scatter"> {
  let arguments = (ins AnyStaticShapeTensor:$input, AnyStaticShapeTensor:$updates,
      AnyStaticShapeTensor:$initial, DenseI64ArrayAttr:$window_dimensions,
      DenseI64ArrayAttr:$window_strides, OptionalAttr<I64ElementsAttr>:$padding);
  let regions = (region SizedRegion<1>:$keeps, SizedRegion<1>:$combiner);
}

def StableHlo_SortOp : StableHlo_Op<"sort"> {
  let arguments = (ins Variadic<AnyStaticShapeTensor>:$inputs,
      DefaultValuedOptionalAttr<I64Attr, "-1">:$dimension,
      DefaultValuedOptionalAttr<BoolAttr, "false">:$is_stable);
  let regions = (region SizedRegion<1>:$comparator);
}

def TmTensor_Dialect : Dialect {
  let name = "tm_tensor";
  let cppNamespace = "::mlir::luminal::tm_tensor";
  let summary = "what torch-mlir's lowering to linalg leaves";
}

class TmTensor_Op<string mnemonic, list<Trait> traits = []>
    : Op<TmTensor_Dialect, mnemonic, traits> {
  let results = (outs Variadic<AnyRankedTensor>:$outputs);
  let regions = (region SizedRegion<1>:$combiner);
}

def TmTensor_YieldOp : Op<TmTensor_Dialect, "yield", [Terminator]> {
  let arguments = (ins AnyType:$input);
  let assemblyFormat = "attr-dict $input `:` type($input)";
}

def TmTensor_ScanOp : TmTensor_Op<"scan"> {
  let arguments = (ins AnyRankedTensor:$input, Variadic<AnyRankedTensor>:$inits,
                       I64Attr:$dimension, BoolAttr:$inclusive);
  let assemblyFormat = [{
    `dimension` `(` $dimension `)` `inclusive` `(` $inclusive `)` attr-dict
    `ins` `(` $input `:` type($input) `)` `outs` `(` $inits `:` type($inits) `)`
    $combiner `->` type($outputs)
  }];
}

def TmTensor_ScatterOp : TmTensor_Op<"scatter"> {
  let arguments = (ins AnyRankedTensor:$updates,
      RankedTensorOf<[AnyInteger]>:$indices, AnyRankedTensor:$dest,
      DenseI64ArrayAttr:$dimension_map, BoolAttr:$unique_indices);
  let assemblyFormat = [{
    attr-dict `unique_indices` `(` $unique_indices `)`
    `ins` `(` $updates `,` $indices `:` type($updates) `,` type($indices) `)`
    `outs` `(` $dest `:` type($dest) `)` $combiner `->` type($outputs)
  }];
}

def TmTensor_SortOp : TmTensor_Op<"sort"> {
  let arguments = (ins Variadic<AnyRankedTensor>:$inputs, I64Attr:$dimension);
  let assemblyFormat = [{
    attr-dict `dimension` `(` $dimension `)`
    `outs` `(` $inputs `:` type($inputs) `)` $combiner `->` type($outputs)
  }];
}

def TmTensor_AttentionOp : TmTensor_Op<"attention"> {
  let arguments = (ins Variadic<AnyRankedTensor>:$inputs, AnyRankedTensor:$init);
  let regions = (region);
  let assemblyFormat = [{
    attr-dict `ins` `(` $inputs `:` type($inputs) `)`
    `outs` `(` $init `:` type($init) `)` `->` type($outputs)
  }];
}
