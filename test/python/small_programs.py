"""MLIR text for the tests of the Python package."""

import numpy as np

import luminal


def tensor(shape, element):
    return f"tensor<{''.join(f'{extent}x' for extent in shape)}{element}>"


def binary(op, shape=(2, 3), element="f32", weight=False):
    """`x op w`, where `w` is a second input or a parameter."""
    kind = tensor(shape, element)
    mark = "parameter" if weight else "name"
    return f"""func.func @main(%x: {kind} {{luminal.name = "x"}}, %w: {kind} {{luminal.{mark} = "w"}}) -> {kind} {{
      %y = luminal.{op} %x, %w : {kind}
      return %y : {kind}
    }}"""


def product(n):
    """`x @ w + b` of square matrices, with the parameters `w` and `b`."""
    kind = tensor((n, n), "f32")
    return f"""func.func @main(%x: {kind}, %w: {kind} {{luminal.parameter = "w"}},
                               %b: {kind} {{luminal.parameter = "b"}}) -> {kind} {{
      %y = linalg.matmul ins(%x, %w : {kind}, {kind}) outs(%b : {kind}) -> {kind}
      return %y : {kind}
    }}"""


def whole_numbers(*shape, seed=0):
    """Floats whose sums of products are exact in any order."""
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(np.float32)


def compile_product(n, **options):
    """The program, and the function that it computes."""
    w, b = whole_numbers(n, n, seed=1), whole_numbers(n, n, seed=2)
    program = luminal.compile(product(n), parameters={"w": w, "b": b}, **{"budget": 0, **options})
    return program, lambda x: x @ w + b
