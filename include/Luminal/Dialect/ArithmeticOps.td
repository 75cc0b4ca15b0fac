// The twelve operations, and the call of a scalar function defined in them.

def Luminal_Pointwise : NativeOpTrait<"Pointwise"> {
  let cppNamespace = "::mlir::luminal";
}

class Luminal_PointwiseOp<string mnemonic, list<Trait> traits = []>
    : Luminal_Op<mnemonic, traits # [Pure, Luminal_Pointwise]> {
  let results = (outs Luminal_Value:$result);
  let hasFolder = 1;
}

class Luminal_UnaryOp<string mnemonic, string text, string details>
    : Luminal_PointwiseOp<mnemonic> {
  let summary = text;
  let description = details;
  let arguments = (ins Luminal_Value:$input);
  let builders = [OpBuilder<(ins "::mlir::Value":$input),
                            "build($_builder, $_state, input.getType(), input);">];
  let assemblyFormat =
      "$input attr-dict `:` custom<UnarySignature>(type($input), type($result))";
}

class Luminal_BinaryOp<string mnemonic, string text, string details,
                       string element, list<Trait> traits = []>
    : Luminal_PointwiseOp<mnemonic, traits> {
  let summary = text;
  let description = details;
  let arguments = (ins Luminal_Value:$lhs, Luminal_Value:$rhs);
  let builders = [OpBuilder<(ins "::mlir::Value":$lhs, "::mlir::Value":$rhs),
      "build($_builder, $_state, pointwiseType(" # element #
      ", {lhs, rhs}), lhs, rhs);">];
  let assemblyFormat = [{
    $lhs `,` $rhs attr-dict
    `:` custom<BinarySignature>(type($lhs), type($rhs), type($result))
  }];
}

def Luminal_Exp2Op : Luminal_UnaryOp<"exp2", "two to a power", "Floats only.">;
def Luminal_Log2Op : Luminal_UnaryOp<"log2", "binary logarithm", "Floats only.">;
def Luminal_SinOp : Luminal_UnaryOp<"sin", "sine", "Floats only, in radians.">;
def Luminal_RecipOp : Luminal_UnaryOp<"recip", "reciprocal", "Floats only.">;
def Luminal_SqrtOp : Luminal_UnaryOp<"sqrt", "square root", "Floats only.">;

def Luminal_AddOp : Luminal_BinaryOp<"add", "sum",
    "Integers wrap. On `i1` this is *or*.", "elementType(lhs)", [Commutative]>;

def Luminal_MulOp : Luminal_BinaryOp<"mul", "product", [{
    Integers wrap. On `i1` this is *and*. One operand may be an `i1` mask beside
    any other type: true keeps the other operand, and false is a strong zero,
    which wins over infinity and NaN.
  }], "productElementType(lhs, rhs)", [Commutative]>;

def Luminal_ModOp : Luminal_BinaryOp<"mod", "remainder", [{
    The remainder of the division that rounds toward zero, so it has the sign of
    `lhs`. An integer modulo 0 is itself.
  }], "elementType(lhs)">;

def Luminal_LessThanOp : Luminal_BinaryOp<"less_than", "comparison",
    "Gives `i1`: false if either operand is NaN.", "$_builder.getI1Type()">;

def Luminal_CallOp : Luminal_PointwiseOp<"call"> {
  let summary = "a function of the scalar library, at each element";
  let description = [{
    Each function is defined once in the twelve operations. A back end may open
    that definition or use an instruction of its own.

    ```mlir
    %y = luminal.call tanh(%x) : tensor<8xf32>
    ```
  }];
  let arguments = (ins Luminal_Function:$callee, Variadic<Luminal_Value>:$inputs);
  let builders = [OpBuilder<(ins "Function":$callee, "::mlir::ValueRange":$inputs)>];
  let assemblyFormat = [{
    $callee `` `(` $inputs `)` attr-dict
    `:` custom<VariadicSignature>(ref($inputs), type($inputs), type($result))
  }];
}

def Luminal_Reduction : NativeOpTrait<"Reduction"> {
  let cppNamespace = "::mlir::luminal";
}

class Luminal_ReduceOp<string mnemonic, string text, string details>
    : Luminal_Op<mnemonic, [Pure, Luminal_Reduction]> {
  let summary = text;
  let description = details # [{

    On a tensor it removes the dimensions `dims`, which ascend. On a term it
    removes the last digits of one axis, listed by `over`. In a kernel, `tile`
    lists the digits whose accumulators are held at once. A reduction marked
    `through` has none: it adds into the tile of the like reduction that uses it.
  }];
  let arguments = (ins Luminal_Value:$input,
                       OptionalAttr<DenseI64ArrayAttr>:$dims,
                       OptionalAttr<Luminal_TileAttr>:$over,
                       OptionalAttr<Luminal_TileAttr>:$tile,
                       OptionalAttr<Luminal_Memory>:$memory, UnitAttr:$through);
  let results = (outs Luminal_Value:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$input, "::llvm::ArrayRef<int64_t>":$dims), [{
      build($_builder, $_state, reducedType(input.getType(), dims), input,
            $_builder.getDenseI64ArrayAttr(dims), {}, {}, {}, UnitAttr());
    }]>,
    OpBuilder<(ins "::mlir::Value":$input, "TileAttr":$over), [{
      build($_builder, $_state, reducedType(input.getType(), over), input,
            DenseI64ArrayAttr(), over, {}, {}, UnitAttr());
    }]>];
  let assemblyFormat = [{
    $input (`dims` $dims^)? (`over` $over^)? (`tile` $tile^)? (`in` $memory^)?
    (`through` $through^)? attr-dict `:` type($input) `->` type($result)
  }];
  let hasFolder = 1;
}

def Luminal_SumReduceOp : Luminal_ReduceOp<"sum_reduce", "sum along dimensions",
    "Adds in any order, starting from 0. Narrow floats accumulate in `f32`.">;

def Luminal_MaxReduceOp : Luminal_ReduceOp<"max_reduce", "maximum along dimensions",
    "Propagates NaN. The maximum of nothing is the type's lowest value, or -inf.">;

def Luminal_ContiguousOp : Luminal_Op<"contiguous",
    [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "the operand, stored";
  let description = [{
    On a tensor it demands that the value is computed once and stored. In an
    e-graph it offers to store the value in a memory. In a kernel it is a buffer
    that holds the digits of `tile`, laid out in that order.
  }];
  let arguments = (ins Luminal_Value:$input, OptionalAttr<Luminal_TileAttr>:$tile,
                       OptionalAttr<Luminal_Memory>:$memory);
  let results = (outs Luminal_Value:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input), [{
    build($_builder, $_state, input.getType(), input, TileAttr(), MemoryAttr());
  }]>];
  let assemblyFormat = [{
    $input (`tile` $tile^)? (`in` $memory^)? attr-dict `:` type($result)
  }];
  let hasFolder = 1;
}
