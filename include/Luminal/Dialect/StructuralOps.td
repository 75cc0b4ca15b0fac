// Structure without arithmetic.

def Luminal_ConstantOp : Luminal_Op<"constant", [Pure, ConstantLike]> {
  let summary = "a tensor of known elements, or a scalar term";
  let description = [{
    ```mlir
    %w = luminal.constant dense<[1.0, 2.0]> : tensor<2xf32>
    %half = luminal.constant 0.5 : f32    // a term that varies along nothing
    ```

    - (C1) The value is `dense` or `dense_resource` elements of the result's type,
      or a number of a term's element type.
    - (C2) A resource that is present holds exactly the tensor's bytes.
  }];
  let arguments = (ins TypedAttrInterface:$value);
  let results = (outs Luminal_Value:$result);
  let builders = [OpBuilder<(ins "::mlir::TypedAttr":$value),
      "build($_builder, $_state, constantType(value), value);">];
  let assemblyFormat =
      "attr-dict $value `` custom<ConstantType>(ref($value), type($result))";
  let hasFolder = 1;
}

def Luminal_IotaOp : Luminal_Op<"iota", [Pure]> {
  let summary = "an index expression of each element's position";
  let description = [{
    The value wraps to the result's element type.

    ```mlir
    %columns = luminal.iota affine_map<(i, j) -> (j)> : tensor<2x3xi32>
    ```

    - (C1) The result holds integers.
    - (C2) The map has one result.
  }];
  let arguments = (ins AffineMapAttr:$map);
  let results = (outs Luminal_Tensor:$result);
  let assemblyFormat = "$map attr-dict `:` type($result)";
  let hasFolder = 1;
}

def Luminal_CastOp : Luminal_PointwiseOp<"cast"> {
  let summary = "the same values in another element type";
  let description = [{
    Floats round to the nearest even. Integers wrap. A float becomes an integer
    by truncation, saturating, with NaN as 0. Anything but zero is a true `i1`.
  }];
  let arguments = (ins Luminal_Value:$input);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
}

def Luminal_ViewOp : Luminal_Op<"view", [Pure]> {
  let summary = "a tensor read through an index map";
  let description = [{
    The result at a position is the input at `map` of that position. Where that
    lies outside the input, or `valid` does not hold, it is `fill` (0 if absent).
    This covers broadcast, permute, reshape, slice, pad, flip and sliding window.

    ```mlir
    %padded = luminal.view %x affine_map<(i) -> (i - 1)> fill(-9.0 : f32)
        : tensor<4xf32> -> tensor<6xf32>
    ```

    - (C1) The input, the result and `fill` have one element type.
    - (C2) The map has one result for each dimension of the input.
  }];
  let arguments = (ins Luminal_Tensor:$input, AffineMapAttr:$map,
                       OptionalAttr<IntegerSetAttr>:$valid,
                       OptionalAttr<TypedAttrInterface>:$fill);
  let results = (outs Luminal_Tensor:$result);
  let assemblyFormat = [{
    $input custom<InlineMap>($map) (`valid` $valid^)? (`fill` `(` $fill^ `)`)?
    attr-dict `:` type($input) `->` type($result)
  }];
  let extraClassDeclaration = [{
    /// Whether every element provably comes from the input, so none is filled.
    bool isTotal();
  }];
  let hasFolder = 1;
}

def Luminal_GatherOp : Luminal_Op<"gather", [Pure]> {
  let summary = "a tensor read at computed positions";
  let description = [{
    An index out of range is clamped to its dimension.

    - (C1) The input and the result have one element type.
    - (C2) There is one integer tensor of the result's shape for each dimension of
      the input.
    - (C3) The input is empty only if the result is.
  }];
  let arguments = (ins Luminal_Tensor:$input, Variadic<Luminal_Tensor>:$indices);
  let results = (outs Luminal_Tensor:$result);
  let assemblyFormat = [{
    $input `[` $indices `]` attr-dict `:` functional-type(operands, results)
  }];
  let hasFolder = 1;
}

def Luminal_ScatterOp : Luminal_Op<"scatter", [Pure]> {
  let summary = "the transpose of a gather";
  let description = [{
    Adds each element of the input into a tensor of zeros. An element whose
    position is out of range is dropped.

    - (C1) The input and the result have one element type.
    - (C2) There is one integer tensor of the input's shape for each dimension of
      the result.
  }];
  let arguments = (ins Luminal_Tensor:$input, Variadic<Luminal_Tensor>:$indices);
  let results = (outs Luminal_Tensor:$result);
  let assemblyFormat = [{
    $input `[` $indices `]` attr-dict `:` functional-type(operands, results)
  }];
}
