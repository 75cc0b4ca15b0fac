// Regions, their terms, their e-graphs and their kernels.

def Luminal_RegionOp : Luminal_Op<"region",
    [Symbol, IsolatedFromAbove, SingleBlock]> {
  let summary = "a piece of a program over named axes, searched as a whole";
  let description = [{
    After `luminal-partition` the body holds terms and their stores. After
    `luminal-saturate` the terms are an e-graph. After extraction the body holds
    only kernels. `constants` lists the arguments that never change between runs.
    A region that `updates` has one result, which lies in the memory of its first
    argument. It reads that argument only at the element that it writes.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, Luminal_AxesAttr:$axes,
                       DenseI64ArrayAttr:$constants, UnitAttr:$updates);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = [{
    $sym_name `axes` `` $axes `constants` $constants (`updates` $updates^)?
    attr-dict-with-keyword $bodyRegion
  }];
  let extraClassDeclaration = [{
    ValueRange getYielded();
    /// The body's e-graph, or null.
    EGraphOp getEGraph();
    /// Whether the body holds only kernels.
    bool isScheduled();
  }];
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
}

def Luminal_LaunchOp : Luminal_Op<"launch",
    [Pure, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "runs a region";
  let description = "Many launches may share one region.";
  let arguments = (ins FlatSymbolRefAttr:$callee, Variadic<Luminal_Tensor>:$inputs);
  let results = (outs Variadic<Luminal_Tensor>:$outputs);
  let assemblyFormat = [{
    $callee `(` $inputs `)` attr-dict `:` functional-type($inputs, $outputs)
  }];
  let hasVerifier = 0;
}

def Luminal_KernelOp : Luminal_Op<"kernel",
    [Pure, IsolatedFromAbove, SingleBlock, HasParent<"RegionOp">]> {
  let summary = "one loop nest, as a scheduled term";
  let description = [{
    The body ends in one `luminal.store`. Its tiles and the digit sizes in
    `axes` fix every loop, so lowering makes no choices. A kernel marked
    `at_load` reads only constants and runs once. With `shared_loops`,
    independent reductions over the same digit run in one loop. With `narrowed`,
    a loop skips the steps at which a test of indices masks all that it adds up;
    a repair and a `luminal.previous` then see only the steps that run.
    With `prefetched`, a CPU asks for memory before its loops get there.
    With `in_place`, it stores a `select` whose last operand loads the very
    element that it writes, and skips the steps that would change nothing.
    `rules` names the rules that it needed, `derivation` says what they did, and
    `sources` names the frontend's ops that it computes.

    A kernel for a GPU gives its workgroup along x, y and z: the `threads`, how
    many of them are `lanes` of one subgroup, and the `runs` of successive steps
    that each takes before the next thread's turn. `spans` counts the turns that
    the lanes of one subgroup take before the next subgroup's, 1 by default.
    With `group_matrix`, four subgroups use the matrix unit together. With
    `prefetched`, its operands are read from shared memory one step ahead. With
    `persistent`, only as many workgroups run as fit the device at once, and
    each takes the steps of the `cores` loops in turn.

    - (C1) `threads`, `lanes` and `runs` come together. Each has three powers of
      two up to 1024, and no dimension has more lanes than threads.
    - (C2) `spans` is like them. It, `group_matrix` and `persistent` need `threads`.
  }];
  let arguments = (ins Variadic<Luminal_Tensor>:$inputs, Luminal_AxesAttr:$axes,
                       UnitAttr:$at_load, UnitAttr:$shared_loops,
                       OptionalAttr<StrArrayAttr>:$rules,
                       OptionalAttr<StrArrayAttr>:$sources, UnitAttr:$narrowed,
                       OptionalAttr<DictArrayAttr>:$derivation,
                       OptionalAttr<DenseI64ArrayAttr>:$threads,
                       OptionalAttr<DenseI64ArrayAttr>:$lanes,
                       OptionalAttr<DenseI64ArrayAttr>:$runs,
                       OptionalAttr<DenseI64ArrayAttr>:$spans,
                       UnitAttr:$group_matrix, UnitAttr:$prefetched,
                       UnitAttr:$persistent, UnitAttr:$in_place);
  let builders = [
    OpBuilder<(ins "::mlir::Type":$result, "::mlir::ValueRange":$inputs,
        "AxesAttr":$axes, CArg<"bool", "false">:$at_load,
        CArg<"bool", "false">:$shared_loops, CArg<"::mlir::ArrayAttr", "{}">:$rules,
        CArg<"::mlir::ArrayAttr", "{}">:$sources, CArg<"bool", "false">:$narrowed,
        CArg<"::mlir::ArrayAttr", "{}">:$derivation), [{
      build($_builder, $_state, result, inputs, axes, at_load, shared_loops, rules,
            sources, narrowed, derivation, nullptr, nullptr, nullptr);
    }]>,
    OpBuilder<(ins "::mlir::Type":$result, "::mlir::ValueRange":$inputs,
        "AxesAttr":$axes, "bool":$at_load, "bool":$shared_loops,
        "::mlir::ArrayAttr":$rules, "::mlir::ArrayAttr":$sources, "bool":$narrowed,
        "::mlir::ArrayAttr":$derivation, "::mlir::DenseI64ArrayAttr":$threads,
        "::mlir::DenseI64ArrayAttr":$lanes, "::mlir::DenseI64ArrayAttr":$runs), [{
      build($_builder, $_state, result, inputs, axes, at_load, shared_loops, rules,
            sources, narrowed, derivation, threads, lanes, runs, nullptr);
    }]>];
  let results = (outs Luminal_Tensor:$result);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = [{
    (`at_load` $at_load^)? `(` $inputs `)` `axes` `` $axes
    (`threads` $threads^)? (`lanes` $lanes^)? (`runs` $runs^)? (`spans` $spans^)?
    (`group_matrix` $group_matrix^)? (`prefetched` $prefetched^)?
    (`persistent` $persistent^)?
    (`shared_loops` $shared_loops^)? (`narrowed` $narrowed^)?
    (`in_place` $in_place^)? attr-dict
    `:` functional-type($inputs, $result) $bodyRegion
  }];
  let extraClassDeclaration = [{
    StoreOp getStore();
    /// If it stores a `select` between new values and the load of the same
    /// element of an input, that `select` and that load. Else null.
    std::pair<Operation *, LoadOp> getKeptLoad();
    std::optional<Workgroup> getWorkgroup();
    void setWorkgroup(const Workgroup &workgroup);
  }];
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
}

def Luminal_YieldOp : Luminal_Op<"yield",
    [Pure, Terminator, ParentOneOf<["RegionOp", "KernelOp", "EGraphOp"]>]> {
  let summary = "the results of a region, a kernel or an e-graph";
  let description = "Each value becomes the result at the same position.";
  let arguments = (ins Variadic<Luminal_Value>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
  let hasVerifier = 0;
}

def Luminal_LoadOp : Luminal_Op<"load", [Pure]> {
  let summary = "a tensor as a term";
  let description = [{
    Subscripts are index expressions of axes and of the integer terms `s0`,
    `s1`, ... in parentheses. Out of range they give an unspecified value, and
    never touch memory outside the tensor. A digit that the type leaves out
    counts as 0.

    ```mlir
    %a = luminal.load %A[i, 2 * j + 1] : tensor<4x8xf32> -> !luminal.term<f32, i, j>
    ```
  }];
  let arguments = (ins Luminal_Tensor:$source, AffineMapAttr:$subscripts,
                       Variadic<Luminal_TermType>:$symbols);
  let results = (outs Luminal_TermType:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$source,
      "::llvm::ArrayRef<::mlir::AffineExpr>":$subscripts,
      CArg<"::mlir::ValueRange", "{}">:$symbols)>];
  let assemblyFormat = [{
    $source `` custom<Subscripts>($subscripts)
    (`(` $symbols^ `:` qualified(type($symbols)) `)`)? attr-dict
    `:` type($source) `->` qualified(type($result))
  }];
}

def Luminal_IndexOp : Luminal_Op<"index", [Pure]> {
  let summary = "an index expression as a term";
  let description = "This is `luminal.iota` over named axes.";
  let arguments = (ins AffineMapAttr:$subscripts);
  let results = (outs Luminal_TermType:$result);
  let builders = [OpBuilder<(ins "::mlir::Type":$element, "::mlir::AffineExpr":$index)>];
  let assemblyFormat = [{
    custom<Subscripts>($subscripts) attr-dict `:` qualified(type($result))
  }];
}

def Luminal_ReindexOp : Luminal_Op<"reindex", [Pure]> {
  let summary = "a term with some axes replaced by index expressions";
  let description = [{
    This is `luminal.view` and `luminal.gather` over named axes. It has no fill:
    out of range the value is unspecified, as for `luminal.load`.

    ```mlir
    %shifted = luminal.reindex %x [j] as [k + 1]
        : !luminal.term<f32, i, j> -> !luminal.term<f32, i, k>
    ```
  }];
  let arguments = (ins Luminal_TermType:$input, AffineMapAttr:$replaced,
                       AffineMapAttr:$subscripts,
                       Variadic<Luminal_TermType>:$symbols);
  let results = (outs Luminal_TermType:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input,
      "const Substitution &":$substitution,
      CArg<"::mlir::ValueRange", "{}">:$symbols)>];
  let assemblyFormat = [{
    $input custom<Subscripts>($replaced) `as` custom<Subscripts>($subscripts)
    (`(` $symbols^ `:` qualified(type($symbols)) `)`)? attr-dict
    `:` qualified(type($input)) `->` qualified(type($result))
  }];
  let extraClassDeclaration = [{
    Substitution getSubstitution();
  }];
}

def Luminal_StoreOp : Luminal_Op<"store",
    [Pure, ParentOneOf<["RegionOp", "KernelOp"]>]> {
  let summary = "a term as a tensor";
  let description = [{
    Each point of the axes in the subscripts is written to its own element. In a
    kernel, `tile` gives the outermost loops. On a GPU, a `staged` store passes
    fragments through shared memory, so that each lane writes 16 bytes in a row.
  }];
  let arguments = (ins Luminal_TermType:$input, AffineMapAttr:$subscripts,
                       OptionalAttr<Luminal_TileAttr>:$tile, UnitAttr:$staged);
  let results = (outs Luminal_Tensor:$result);
  let assemblyFormat = [{
    $input `to` custom<Subscripts>($subscripts) (`tile` $tile^)?
    (`staged` $staged^)? attr-dict
    `:` qualified(type($input)) `->` type($result)
  }];
}

def Luminal_EGraphOp : Luminal_Op<"egraph",
    [Pure, SingleBlock, RegionKindInterface, HasOnlyGraphRegion]> {
  let summary = "many equal programs at once";
  let description = [{
    Every other op in the body is an e-node. Its operands are `luminal.eclass`
    results, or values from outside, and its one user is its class. An e-node
    made by a rule carries that rule's name as `luminal.rule`. `counts` gives
    how often each rule added something.
  }];
  let arguments = (ins Luminal_StopReason:$stop, DictionaryAttr:$counts);
  let results = (outs Variadic<AnyType>:$roots);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = [{
    $stop `counts` $counts `->` `(` type($roots) `)` attr-dict-with-keyword
    $bodyRegion
  }];
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
}

def Luminal_EClassOp : Luminal_Op<"eclass",
    [Pure, SameOperandsAndResultType, HasParent<"EGraphOp">]> {
  let summary = "a set of equal e-nodes";
  let description = [{
    The oldest node comes first. Following first nodes never leads in a circle,
    and gives the program as it was written.
  }];
  let arguments = (ins Variadic<AnyType>:$nodes);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$nodes attr-dict `:` type($result)";
  let hasVerifier = 0;
}
