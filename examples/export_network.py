"""Prints a small JAX network as linalg. `python examples/export_network.py > examples/network.mlir`"""

import jax
from jax import Array, nn
from jax._src.interpreters.mlir import make_ir_context
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir.dialects import stablehlo

TO_LINALG = "builtin.module(inline,func.func(chlo-legalize-to-stablehlo),stablehlo-legalize-to-linalg,canonicalize)"
SHAPES = [(64, 256), (256, 512), (512,), (512, 256), (256, 10)]


def network(x: Array, up: Array, bias: Array, down: Array, head: Array) -> Array:
    """A residual block and a classifier, on a batch of 64."""
    x += nn.gelu(nn.standardize(x) @ up + bias) @ down
    return nn.softmax(x @ head)


def main() -> None:
    arguments = [jax.ShapeDtypeStruct(shape, "float32") for shape in SHAPES]
    text = jax.jit(network, keep_unused=True).lower(*arguments).as_text()
    stablehlo.register_stablehlo_passes()
    with make_ir_context():
        module = ir.Module.parse(text)
        passmanager.PassManager.parse(TO_LINALG).run(module.operation)
        print(module, end="")


if __name__ == "__main__":
    main()
