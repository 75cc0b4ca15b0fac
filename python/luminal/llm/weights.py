"""A checkpoint's tensors on a device, in one copy that all of a model's programs read."""

import math
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from luminal import Resident
from luminal.graph import Element, Shape
from luminal.llm.checkpoint import Format, Tensor
from luminal.llm.quantized import LAYOUTS, Field
from luminal.program import Device

# Rows that lie side by side, so that a vector or a subgroup reads one element of each at once.
GROUP = 32
FLOATS = {Format.F32: Element.F32, Format.F16: Element.F16, Format.BF16: Element.BF16}

_READ_BYTES = 1 << 20
# NumPy asks for huge pages only for large arrays.
_SLAB_BYTES = 64 << 20


class Plane(NamedTuple):
    """One field of all the blocks of a tensor."""

    shape: Shape
    element: Element
    loading: Future[dict[str, Resident]]
    field: str

    def resident(self) -> Resident:
        return self.loading.result()[self.field]


def _fields_of(tensor: Tensor) -> dict[str, Field]:
    if tensor.format in FLOATS:
        return {"values": Field(0, FLOATS[tensor.format], 1)}
    return dict(LAYOUTS[tensor.format].fields)


class Weights:
    """Reads tensors in the background. A plane is [groups, blocks, elements of the field, rows of a group]; the last
    group is filled up with zeros, and a vector is a group of one row."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._reader = ThreadPoolExecutor(device.threads or 2)
        self._slab = np.empty(0, np.uint8)
        self._planes: dict[str, dict[str, Plane]] = {}

    def load(self, name: str, tensor: Tensor) -> dict[str, Plane]:
        if name not in self._planes:
            group = GROUP if len(tensor.shape) > 1 else 1
            outer = (-(-tensor.rows // group), tensor.shape[-1] // tensor.format.block)
            fields = _fields_of(tensor)
            arrays = {
                key: self._allocate((*outer, field.length, group), field.element) for key, field in fields.items()
            }
            loading = self._reader.submit(self._fill, tensor, arrays)
            self._planes[name] = {key: Plane(arrays[key].shape, fields[key].element, loading, key) for key in fields}
        return self._planes[name]

    def zeros(self, shape: Shape, dtype: str) -> Resident:
        # The system gives pages of zeros only once they are used.
        size = math.prod(shape) * np.dtype(dtype).itemsize
        return self._device.keep(_aligned(np.zeros(size + 64, np.uint8))[:size].view(dtype).reshape(shape))

    def cancel(self) -> None:
        """Forgets the tensors whose reading has not begun."""
        self._planes = {
            name: planes for name, planes in self._planes.items() if not next(iter(planes.values())).loading.cancel()
        }

    def _allocate(self, shape: Shape, element: Element) -> NDArray[Any]:
        size = math.prod(shape) * element.bits // 8
        if size > self._slab.size:
            self._slab = _aligned(np.empty(max(size, _SLAB_BYTES) + 64, np.uint8))
        array, self._slab = self._slab[:size], _aligned(self._slab[size:])
        return array.view(_dtype(element)).reshape(shape)

    def _fill(self, tensor: Tensor, arrays: dict[str, NDArray[Any]]) -> dict[str, Resident]:
        groups, blocks, _, group = next(iter(arrays.values())).shape
        step = max(1, _READ_BYTES // (group * tensor.row_bytes))
        for first in range(0, groups, step):
            count = min(step, groups - first)
            rows = tensor.read(first * group, (first + count) * group)
            if len(rows) < count * group:
                rows = np.pad(rows, [(0, count * group - len(rows)), (0, 0)])
            for key, field in _fields_of(tensor).items():
                bits = np.dtype(f"u{field.element.bits // 8}")
                strides = (group * tensor.row_bytes, tensor.format.bytes, bits.itemsize, tensor.row_bytes)
                source = np.ndarray((count, blocks, field.length, group), bits, rows, field.offset, strides)
                arrays[key].view(bits)[first : first + count] = source
        return {key: self._device.keep(array) for key, array in arrays.items()}


def _aligned(memory: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """From its first cache line on."""
    return memory[-memory.ctypes.data % 64 :]


def _dtype(element: Element) -> np.dtype[Any]:
    if element is Element.BF16:
        import ml_dtypes  # noqa: F401  Teaches NumPy the name bfloat16.
    return np.dtype(element.numpy_name)
