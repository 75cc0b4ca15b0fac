"""Programs read and write dense row-major tensors. These views of PyTorch's tensors mostly are such."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from luminal.graph import Graph, Value
from luminal.torch import aten

CARD_ALIGNMENT = 16


class Layout:
    """That of a traced tensor. A program sees it with its axes in the order in which they lie in memory.

    `evaluate` gives the value of a symbolic size or stride. An `order` that is not that of the memory costs a copy.
    """

    def __init__(
        self, example: torch.Tensor, evaluate: Callable[[Any], int] = int, order: Sequence[int] | None = None
    ) -> None:
        self.shape, self.strides = tuple(map(evaluate, example.shape)), tuple(map(evaluate, example.stride()))
        self.dtype, self.device, self.offset = example.dtype, example.device, evaluate(example.storage_offset())
        self._is_on_card = example.is_cuda
        self.order = list(range(example.ndim) if order is None else order)
        if order is None and not _is_row_major(self.shape, self.strides) and 0 not in self.strides:
            self.order.sort(key=lambda axis: -self.strides[axis])
        self._is_permuted = self.order != sorted(self.order)
        self._inverse = sorted(range(example.ndim), key=self.order.__getitem__)
        self.stored_shape = [self.shape[axis] for axis in self.order]
        self._is_dense = self.offset == 0 and _is_row_major(self.stored_shape, [self.strides[i] for i in self.order])
        self.needs_finishing = self._is_permuted or not self._is_dense
        strides = None if self.needs_finishing else self.strides
        # A tensor for the program to write. `finish` makes the result of it.
        self.allocate = allocator(self.stored_shape, self.dtype, self.device, strides)

    def with_shape(self, shape: Sequence[int]) -> "Layout":
        """For describing a tensor to a graph, in which the extents may be dynamic."""
        other = copy.copy(self)
        other.shape, other.stored_shape = tuple(shape), [shape[axis] for axis in self.order]
        return other

    def as_input(self, graph: Graph) -> Value:
        return self._restored(graph.input(self.stored_shape, aten.to_element(self.dtype)))

    def as_parameter(self, graph: Graph, tensor: torch.Tensor, name: str) -> Value:
        return self._restored(graph.parameter(self.stored_shape, aten.to_element(self.dtype), self.read(tensor), name))

    def as_result(self, value: Value) -> Value:
        return value.permute(self.order) if self._is_permuted else value

    def _restored(self, value: Value) -> Value:
        return value.permute(self._inverse) if self._is_permuted else value

    def in_order(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.permute(self.order) if self._is_permuted else tensor

    def read(self, tensor: torch.Tensor) -> torch.Tensor:
        """Copies only if `tensor` has gaps, overlaps or other strides than were traced, or is misaligned."""
        dense = self.in_order(tensor).contiguous()
        return dense.clone() if self._is_on_card and dense.data_ptr() % CARD_ALIGNMENT else dense

    def finish(self, written: torch.Tensor) -> torch.Tensor:
        if self._is_dense:
            return written.as_strided_(self.shape, self.strides)
        reach = 1 + sum((extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True))
        result = written.new_zeros(self.offset + max(reach, 0)).as_strided_(self.shape, self.strides, self.offset)
        distinct = tuple(slice(None if stride else 1) for stride in self.strides)
        result[distinct] = written.permute(self._inverse)[distinct]
        return result


def allocator(
    shape: Sequence[int], dtype: torch.dtype, device: torch.device, strides: Sequence[int] | None = None
) -> Callable[[], torch.Tensor]:
    """Row-major by default. On the CPU it is Inductor's, which saves microseconds by skipping the dispatcher."""
    if strides is None:
        strides = torch._prims_common.make_contiguous_strides_for(shape)
    if device.type == "cpu":
        return partial(torch._C._dynamo.guards._empty_strided_cpu, tuple(shape), tuple(strides), dtype)
    return partial(torch.empty_strided, shape, strides, dtype=dtype, device=device)


def _is_row_major(shape: Sequence[int], strides: Sequence[int]) -> bool:
    step = 1
    for extent, stride in zip(reversed(shape), reversed(strides), strict=True):
        if extent != 1 and stride != step:
            return 0 in shape
        step *= extent
    return True
