"""The attributes that place a sliding window."""

from collections.abc import Sequence
from dataclasses import dataclass

from luminal.onnx.node import Node


@dataclass(frozen=True)
class Window:
    """Each list has an entry for each axis of space."""

    sizes: list[int]
    strides: list[int]
    dilations: list[int]
    pads: list[tuple[int, int]]

    @property
    def spans(self) -> list[int]:
        return [(size - 1) * dilation + 1 for size, dilation in zip(self.sizes, self.dilations, strict=True)]


def auto_pad(node: Node) -> str:
    return node.choice("auto_pad", {None: "NOTSET", "": "NOTSET"} | {each: each for each in _AUTO_PADS})


_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def halves(total: int, upper: bool) -> tuple[int, int]:
    """An odd element goes to the end if `upper`."""
    return (total // 2, total - total // 2) if upper else (total - total // 2, total // 2)


def written_window(node: Node, rank: int, sizes: Sequence[int] | None = None) -> Window:
    """Without automatic padding. `sizes` are those of a weight."""
    kernel = node.integers("kernel_shape", rank, sizes or (), least=1)
    if len(kernel) != rank or min(kernel, default=1) < 1 or (sizes is not None and kernel != list(sizes)):
        raise ValueError(f"a kernel of shape {kernel} does not fit its inputs")
    strides, dilations = (node.integers(name, rank, [1] * rank, least=1) for name in ("strides", "dilations"))
    pads = node.integers("pads", 2 * rank, [0] * 2 * rank, least=0) if auto_pad(node) == "NOTSET" else [0] * 2 * rank
    return Window(kernel, strides, dilations, list(zip(pads[:rank], pads[rank:], strict=True)))


def window_over(node: Node, space: Sequence[int], sizes: Sequence[int] | None = None) -> Window:
    window, padding = written_window(node, len(space), sizes), auto_pad(node)
    for axis, (extent, stride, span) in enumerate(zip(space, window.strides, window.spans, strict=True)):
        if padding.startswith("SAME"):
            window.pads[axis] = halves(max((extent - 1) // stride * stride + span - extent, 0), padding == "SAME_UPPER")
        if extent + sum(window.pads[axis]) < span - (stride - 1 if node["ceil_mode"] else 0):
            raise ValueError(f"a window that spans {window.spans} does not fit into {list(space)}")
    return window
