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
  let description = details # [{

    - (C1) The operand and the result have one float type.
  }];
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

def Luminal_Exp2Op : Luminal_UnaryOp<"exp2", "two to a power", "Exact at integers.">;
def Luminal_Log2Op : Luminal_UnaryOp<"log2", "binary logarithm", "Exact at powers of two.">;
def Luminal_SinOp : Luminal_UnaryOp<"sin", "sine", "In radians, of any size.">;
def Luminal_RecipOp : Luminal_UnaryOp<"recip", "reciprocal", "Correctly rounded.">;
def Luminal_SqrtOp : Luminal_UnaryOp<"sqrt", "square root", "Correctly rounded.">;

def Luminal_AddOp : Luminal_BinaryOp<"add", "sum", [{
    Integers wrap. On `i1` this is *or*.

    - (C1) The operands and the result have one element type.
  }], "elementType(lhs)", [Commutative]>;

def Luminal_MulOp : Luminal_BinaryOp<"mul", "product", [{
    Integers wrap. On `i1` this is *and*. One operand may be an `i1` mask beside
    any other type: true keeps the other operand, and false is a strong zero,
    which wins over infinity and NaN and gives +0.

    - (C1) The operands and the result have one element type, a mask aside.
  }], "productElementType(lhs, rhs)", [Commutative]>;

def Luminal_ModOp : Luminal_BinaryOp<"mod", "remainder", [{
    The remainder of the division that rounds toward zero, so it has the sign of
    `lhs`. An integer modulo 0 is itself.

    - (C1) The operands and the result have one float or integer type.
  }], "elementType(lhs)">;

def Luminal_LessThanOp : Luminal_BinaryOp<"less_than", "comparison", [{
    False if either operand is NaN.

    - (C1) The operands have one element type, and the result has `i1`.
  }], "$_builder.getI1Type()">;

def Luminal_CallOp : Luminal_PointwiseOp<"call"> {
  let summary = "a function of the scalar library, at each element";
  let description = [{
    Each function is defined once in the twelve operations. A back end may open
    that definition or use an instruction of its own.

    ```mlir
    %y = luminal.call tanh(%x) : tensor<8xf32>
    ```

    | function | elements | meaning |
    |---|---|---|
    | `select(c, a, b)` | any; `c` is `i1` | `a` where `c` holds, else `b` |
    | `max(a, b)`, `min(a, b)` | any | NaN if either is; either of two zeros |
    | `neg(a)`, `sub(a, b)`, `abs(a)` | float, integer | integers wrap |
    | `div(a, b)` | float | IEEE 754 division |
    | `quotient(a, b)` | integer | rounds toward zero and wraps; all bits are set if `b` is 0 |
    | `equal(a, b)`, `less_equal(a, b)` | any; gives `i1` | false if either is NaN |
    | `not(a)`, `and(a, b)`, `or(a, b)`, `xor(a, b)` | integer, `i1` | bit by bit |
    | `shift_left(a, n)` | integer | `n` counts as unsigned; 0 from the width on |
    | `shift_right(a, n)` | integer | arithmetic, or logical if unsigned; `n` counts as unsigned; 0 or -1 from the width on |
    | `floor(a)`, `ceil(a)`, `trunc(a)` | float | as in C |
    | `round(a)`, `round_even(a)` | float | halves go away from zero, or to even |
    | `copy_sign(a, b)` | float | the magnitude of `a` with the sign of `b` |
    | `exp(a)`, `expm1(a)`, `log(a)`, `log1p(a)`, `pow(a, b)` | float | as in C |
    | `rsqrt(a)` | float | `1 / sqrt(a)` |
    | `cos(a)`, `tan(a)`, `tanh(a)`, `erf(a)`, `erfc(a)`, `atan2(y, x)` | float | as in C |
    | `bitcast(a)` | float, integer | the same bits as the result's type |
    | `dot(a, b)` | each `i32` or `ui32`; gives `i32` | the sum of the four products of their bytes, which are signed in an `i32` |

    - (C1) The number of operands and their elements are as in the table.
    - (C2) Unless the table says otherwise, the operands and the result have one
      element type.
    - (C3) `bitcast` keeps the width. Its builder takes the result's type.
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

class Luminal_ReduceOp<string mnemonic, string text, string details,
                       dag more = (ins), string moreFormat = "">
    : Luminal_Op<mnemonic, [Pure, Luminal_Reduction]> {
  let summary = text;
  let description = details # [{

    On a tensor it removes the dimensions `dims`, which ascend. On a term it
    removes the last digits of one axis, listed by `over`. In a kernel, `tile`
    lists the digits whose accumulators are held at once. A reduction marked
    `through` has none: it adds into the tile of the like reduction that uses it.

    - (C1) A tensor has `dims`, and no `over`, `tile`, `memory` or `through`.
    - (C2) `dims` ascend strictly and lie below the rank.
    - (C3) A term has `over`, and no `dims`.
    - (C4) `over` lists consecutive digits of one axis, and the operand varies
      along no later digit of that axis.
    - (C5) The result is the operand without the reduced dimensions, or with only
      the digits of that axis that come before `over`.
  }];
  let arguments = !con((ins Luminal_Value:$input), more,
                       (ins OptionalAttr<DenseI64ArrayAttr>:$dims,
                            OptionalAttr<Luminal_TileAttr>:$over,
                            OptionalAttr<Luminal_TileAttr>:$tile,
                            OptionalAttr<Luminal_Memory>:$memory,
                            UnitAttr:$through));
  let results = (outs Luminal_Value:$result);
  list<OpBuilder> plainBuilders = [
    OpBuilder<(ins "::mlir::Value":$input, "::llvm::ArrayRef<int64_t>":$dims), [{
      build($_builder, $_state, reducedType(input.getType(), dims), input,
            $_builder.getDenseI64ArrayAttr(dims), TileAttr(), TileAttr(),
            MemoryAttr(), UnitAttr());
    }]>,
    OpBuilder<(ins "::mlir::Value":$input, "TileAttr":$over), [{
      build($_builder, $_state, reducedType(input.getType(), over), input,
            DenseI64ArrayAttr(), over, TileAttr(), MemoryAttr(), UnitAttr());
    }]>];
  let builders = plainBuilders;
  let assemblyFormat = "$input " # moreFormat # [{
    (`dims` $dims^)? (`over` $over^)? (`tile` $tile^)? (`in` $memory^)?
    (`through` $through^)? attr-dict `:` type($input) `->` type($result)
  }];
  let hasFolder = 1;
}

def Luminal_SumReduceOp : Luminal_ReduceOp<"sum_reduce", "sum along dimensions", [{
    Adds in any order, starting from 0. Narrow floats accumulate in `f32`.

    With `repair(a)` it walks the first digit of an axis in order, and each step
    sets `sum = sum * a + input`. Such a sum is of `f32` or `f64`, counts the digits
    of `a` as its operand's, and neither is `through` nor has an operand that is.
  }], (ins Variadic<Luminal_TermType>:$repair),
  "(`repair` `(` $repair^ `:` qualified(type($repair)) `)`)?"> {
  let builders = plainBuilders # [
    OpBuilder<(ins "::mlir::Type":$type, "::mlir::Value":$input,
        "::mlir::DenseI64ArrayAttr":$dims, "TileAttr":$over, "TileAttr":$tile,
        "MemoryAttr":$memory, "::mlir::UnitAttr":$through), [{
      build($_builder, $_state, type, input, ::mlir::ValueRange(), dims, over, tile,
            memory, through);
    }]>,
    OpBuilder<(ins "::mlir::Value":$input, "TileAttr":$over,
                   "::mlir::ValueRange":$repair)>];
}

def Luminal_MaxReduceOp : Luminal_ReduceOp<"max_reduce", "maximum along dimensions",
    "Propagates NaN. The maximum of nothing is the type's lowest value, or -inf.">;

def Luminal_ContiguousOp : Luminal_Op<"contiguous",
    [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "the operand, stored";
  let description = [{
    On a tensor it demands that the value is computed once and stored. In an
    e-graph it offers to store the value in a memory. In a kernel it is a buffer
    that holds the digits of `tile`, laid out in that order.

    In a GPU's shared memory, a `swizzled` tile permutes the pieces of 16 bytes
    in each row, so that a column lies in different banks. A tile with `stages`
    is a load that is copied asynchronously, into that many buffers in turn: by
    all threads, or if `bulk` by the copy engine.

    - (C1) Only a term has a `tile` or a `memory`.
    - (C2) `padding` has a number from 0 to 1024 for each digit of `tile`: the
      unused elements after each of its steps. Only `shared` memory has it.
    - (C3) Only `shared` memory is `swizzled`, and then has no `padding`.
    - (C4) Only `shared` memory has `stages`, from 1 to 8. `bulk` needs them.
  }];
  let arguments = (ins Luminal_Value:$input, OptionalAttr<Luminal_TileAttr>:$tile,
                       OptionalAttr<Luminal_Memory>:$memory,
                       OptionalAttr<DenseI64ArrayAttr>:$padding, UnitAttr:$swizzled,
                       OptionalAttr<I64Attr>:$stages, UnitAttr:$bulk);
  let results = (outs Luminal_Value:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Type":$type, "::mlir::Value":$input, "TileAttr":$tile,
                   "MemoryAttr":$memory), [{
      build($_builder, $_state, type, input, tile, memory, nullptr);
    }]>,
    OpBuilder<(ins "::mlir::Type":$type, "::mlir::Value":$input, "TileAttr":$tile,
                   "MemoryAttr":$memory, "::mlir::DenseI64ArrayAttr":$padding), [{
      build($_builder, $_state, type, input, tile, memory, padding, false, nullptr);
    }]>,
    OpBuilder<(ins "::mlir::Value":$input, CArg<"TileAttr", "{}">:$tile,
                   CArg<"MemoryAttr", "{}">:$memory), [{
      build($_builder, $_state, input.getType(), input, tile, memory);
    }]>];
  let assemblyFormat = [{
    $input (`tile` $tile^)? (`in` $memory^)? (`padding` $padding^)?
    (`swizzled` $swizzled^)? (`stages` $stages^)? (`bulk` $bulk^)? attr-dict
    `:` type($result)
  }];
  let hasFolder = 1;
}
