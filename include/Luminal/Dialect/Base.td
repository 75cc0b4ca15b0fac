#ifndef LUMINAL_DIALECT_BASE_TD
#define LUMINAL_DIALECT_BASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Luminal_Dialect : Dialect {
  let name = "luminal";
  let cppNamespace = "::mlir::luminal";
  let summary = "Tensor programs in twelve operations, and their schedules";
  let description = [{
    All arithmetic is `exp2 log2 sin recip sqrt add mul mod less_than
    sum_reduce max_reduce contiguous`. In a function these act on ranked
    tensors. In a `luminal.region` they act on *terms*, which are functions
    from named axes to a scalar.

    Elements are `f16`, `bf16`, `f32`, `f64`, `i1` (0 or 1), `i8` to `i64`
    (signed) and `ui8` to `ui64`. Integer arithmetic wraps and never traps.
    *Integer* below never includes `i1`.

    Every op obeys these constraints:

    - (C1) A tensor has a rank of at most 16 and at most 2^40 elements, and no
      encoding.
    - (C2) The operands of a pointwise op are all tensors of the result's shape,
      or all terms. Its term varies along exactly the digits of its operands.
    - (C3) An index map or set has one dimension for each of the result's, and no
      symbols. It multiplies only by constants and divides only by positive ones.
      Constants fit in 48 bits and no intermediate value can pass 2^62.
    - (C4) No tile repeats a digit.
  }];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasConstantMaterializer = 1;
  let hasOperationAttrVerify = 1;
  let hasCanonicalizer = 1;
  let extraClassDeclaration = [{
    /// The format of stored IR, and the module attribute that records it.
    static constexpr int64_t kVersion = 1;
    static constexpr ::llvm::StringLiteral kVersionAttr = "luminal.version";
    static void stampVersion(::mlir::Operation *module);

    void registerAttributesAndTypes();
  }];
}

class Luminal_Enum<string name, string summary, list<string> cases>
    : I32EnumAttr<name, summary,
                  !foreach(i, !range(cases),
                           I32EnumAttrCase<!subst("_", "", cases[i]), i,
                                           !tolower(cases[i])>)> {
  let cppNamespace = "::mlir::luminal";
}

def Luminal_Memory : Luminal_Enum<"Memory", "where a value is stored",
    ["Global", "Constant", "Cache", "Register", "Shared"]>;

def Luminal_ScanKind : Luminal_Enum<"ScanKind", "what a scan accumulates",
    ["Sum", "Max"]>;

def Luminal_StopReason : Luminal_Enum<"StopReason", "why saturation ended",
    ["Saturated", "Node_Limit", "Iteration_Limit", "Time_Limit"]>;

def Luminal_Function : Luminal_Enum<"Function", "a scalar library function", [
    "Select", "Max", "Min", "Neg", "Sub", "Abs", "Div", "Quotient",
    "Equal", "Less_Equal", "Not", "And", "Or", "Xor", "Shift_Left",
    "Shift_Right", "Floor", "Ceil", "Trunc", "Round", "Round_Even", "Copy_Sign",
    "Exp", "Expm1", "Log", "Log1p", "Pow", "Rsqrt", "Cos", "Tan", "Tanh", "Erf",
    "Erfc", "Atan2", "Bitcast", "Dot"]>;

def Luminal_TermType : TypeDef<Luminal_Dialect, "Term"> {
  let mnemonic = "term";
  let summary = "a scalar that varies along some digits";
  let description = [{
    `!luminal.term<f32, i, j.0>` varies along all of axis `i` and along the
    first digit of `j`. Naming a digit includes the earlier ones.
  }];
  let parameters = (ins "::mlir::Type":$elementType,
                        "::mlir::luminal::DigitSet":$digits);
  let builders = [
    TypeBuilderWithInferredContext<
        (ins "::mlir::Type":$elementType, "::mlir::luminal::DigitSet":$digits),
        "return $_get(elementType.getContext(), elementType, digits);">];
  let hasCustomAssemblyFormat = 1;
}

def Luminal_TileAttr : AttrDef<Luminal_Dialect, "Tile"> {
  let mnemonic = "tile";
  let summary = "digits in loop order, each mapped to hardware";
  let description = [{
    `[j.0 cores, k, i.2 unrolled, j.2 lanes]`. A bare axis stands for all its
    digits, as serial loops.

    On a GPU, each step of `cores` is a workgroup. A last digit may lie along
    `threads_x`, `threads_y` or `threads_z` of the kernel's workgroup, or be the
    reduced digit of products on the `matrix` unit. The points of a tile whose
    digits are all `dealt` go to all threads in turn, 16 bytes at a time.
  }];
  let parameters = (ins ArrayRefParameter<"::mlir::luminal::TileDigit">:$loops);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    DigitSet getDigits() const;
  }];
}

def Luminal_AxesAttr : AttrDef<Luminal_Dialect, "Axes"> {
  let mnemonic = "axes";
  let summary = "the extents and digit sizes of named axes";
  let description = [{
    `(i = 1020 by [1, 6], j = 64)`. Axis `i` is `(i.0 * 1 + i.1) * 6 + i.2`.
    Sizes default to 1, which leaves the whole axis to its first digit.

    `i = ? <= 512 from 2` has a size that is known only at run time. It is the
    one `i32` in argument 2, by default 0, of the region or the kernel, and
    counts as the nearest number from 0 to the bound. A reduction along the axis
    stops at the size. A term is unspecified from there on, except at the first
    point. Tensors keep the room for the bound. In a kernel, a digit that is not
    serial may run beyond the size, so its summand must be masked.
  }];
  let parameters = (ins ArrayRefParameter<"::mlir::luminal::Axis">:$axes);
  let hasCustomAssemblyFormat = 1;
}

def Luminal_Element : AnyTypeOf<[F16, BF16, F32, F64, I1, I8, I16, I32, I64,
                                 UI8, UI16, UI32, UI64]>;
def Luminal_Tensor : StaticShapeTensorOf<[Luminal_Element]>;
def Luminal_Value : AnyTypeOf<[Luminal_Tensor, Luminal_TermType]>;

#endif
