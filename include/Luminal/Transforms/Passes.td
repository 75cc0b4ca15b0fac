include "mlir/Pass/PassBase.td"

def ExpandCallsPass : Pass<"luminal-expand-calls"> {
  let summary = "Replace each call by its definition in the twelve operations";
  let description = [{
    Leaves no `luminal.call`, on tensors or on terms, so that a back end needs
    only the twelve operations. A call inside an e-graph is an error.

    The definitions keep infinities, NaN, subnormals and the sign of zero.

    | functions | their definitions are |
    |---|---|
    | `div` | within one unit in the last place, and exact if the quotient is representable |
    | `exp`, `expm1`, `pow`, `erfc` | within a few units, times `1 + abs(log(result))` |
    | `log`, `log1p`, `rsqrt`, `cos`, `tan`, `tanh`, `erf`, `atan2` | within a few units |
    | all others | exact |

    There are two exceptions. The twelve operations cannot read or set the sign
    and payload of a NaN, so `copy_sign` takes every NaN as positive and `bitcast`
    knows only the positive quiet one. And for an angle that overflows when
    doubled, the error of `cos` is relative to 1, and that of `tan` follows it.
  }];
}
