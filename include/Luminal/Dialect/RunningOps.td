// Terms that see a reduction while it runs. They exist only inside a region.

def Luminal_ScanOp : Luminal_Op<"scan", [Pure]> {
  let summary = "the accumulator of a reduction after the current step";
  let description = [{
    It starts at the identity of `kind`, and takes in the operand at each
    step of the digits in `over`. `repair` is as for `luminal.sum_reduce`. In a
    kernel only the first of those digits may take several steps, in a serial
    loop, and `tile` lists the digits whose accumulators are held at once.

    ```mlir
    %run = luminal.scan max %top over [j.0]
        : !luminal.term<f32, i, j.0> -> !luminal.term<f32, i, j.0>
    ```

    - (C1) `over` lists the first digits of one axis, and no operand varies along
      a later one.
    - (C2) Only a sum of `f32` or `f64` has a repair, which is one such term.
    - (C3) The result varies along `over` and along all that the operands do.
  }];
  let arguments = (ins Luminal_ScanKind:$kind, Luminal_TermType:$input,
                       Variadic<Luminal_TermType>:$repair, Luminal_TileAttr:$over,
                       OptionalAttr<Luminal_TileAttr>:$tile,
                       OptionalAttr<Luminal_Memory>:$memory);
  let results = (outs Luminal_TermType:$result);
  let builders = [OpBuilder<(ins "ScanKind":$kind, "::mlir::Value":$input,
      "TileAttr":$over, CArg<"::mlir::ValueRange", "{}">:$repair)>];
  let assemblyFormat = [{
    $kind $input (`repair` `(` $repair^ `:` qualified(type($repair)) `)`)?
    `over` $over (`tile` $tile^)? (`in` $memory^)? attr-dict
    `:` qualified(type($input)) `->` qualified(type($result))
  }];
}

def Luminal_PreviousOp : Luminal_Op<"previous",
    [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "the operand at the step before";
  let description = [{
    At the first step it is the operand itself. In a kernel the digit must have a
    serial loop, and `tile` lists the digits that are held at once.

    - (C1) `over` is the first digit of an axis. The operand varies along it, and
      along no later one.
  }];
  let arguments = (ins Luminal_TermType:$input, Luminal_TileAttr:$over,
                       OptionalAttr<Luminal_TileAttr>:$tile,
                       OptionalAttr<Luminal_Memory>:$memory);
  let results = (outs Luminal_TermType:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "TileAttr":$over), [{
    build($_builder, $_state, input.getType(), input, over, TileAttr(), MemoryAttr());
  }]>];
  let assemblyFormat = [{
    $input `over` $over (`tile` $tile^)? (`in` $memory^)? attr-dict
    `:` qualified(type($result))
  }];
}

def Luminal_StretchOp : Luminal_Op<"stretch", [Pure]> {
  let summary = "how many times longer an axis is than the part at hand";
  let description = [{
    The axis's extent, divided by the number of its points in the current step of
    `over`, or with `running` in all steps so far. A partial sum times this
    estimates the whole sum.

    - (C1) `over` is the first digit of an axis.
    - (C2) The result is `f32` or `f64`, and varies along that digit alone.
  }];
  let arguments = (ins Luminal_TileAttr:$over, UnitAttr:$running);
  let results = (outs Luminal_TermType:$result);
  let assemblyFormat = [{
    (`running` $running^)? `over` $over attr-dict `:` qualified(type($result))
  }];
}
