"""Notices writes to a tensor's memory without reading it.

Version counters miss writes through `.data` and NumPy. But PyTorch clears a storage's copy-on-write flag whenever it
hands out a pointer that may be written through. The flag is set here with no second owner, so nothing is ever copied
and no address changes. A digest then tells a real write from a pointer that was only read.
"""

import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from luminal import _native
from luminal.torch.fields import find_fields

is_untouched = torch._C._is_cow_tensor

# Older releases of PyTorch cannot tell an address without clearing the flag.
IS_AVAILABLE = hasattr(torch._C, "_const_dlpack_exchange_api")
_EXCHANGE_API = torch._C._const_dlpack_exchange_api() if IS_AVAILABLE else None

# Grows before any flag is set, since that hides from other watchers that it was clear.
epoch = 0

_digests: "weakref.WeakKeyDictionary[torch.UntypedStorage, bytes]" = weakref.WeakKeyDictionary()
_lock = threading.RLock()


def addresses(tensors: tuple[torch.Tensor, ...]) -> bytes:
    """64 bits for each."""
    return _native.addresses(_EXCHANGE_API, tensors) if tensors else b""


def finder(weights: Mapping[int, torch.Tensor]) -> Callable[[list[Any]], bytes | None]:
    """A function that gives `addresses` of the operands in the places of `weights`, if all are untouched."""
    if fields := find_fields():
        widths = [(place, weight.element_size()) for place, weight in weights.items()]
        return _native.Watcher(torch._C.TensorBase, fields, widths).find
    places = list(weights)

    def find(operands: list[Any]) -> bytes | None:
        tensors = tuple(map(operands.__getitem__, places))
        return addresses(tensors) if all(map(is_untouched, tensors)) else None

    return find


def watch(tensors: Sequence[torch.Tensor]) -> tuple[list[bytes | None], int]:
    """The digest of each tensor's storage, or `None` if it could change unnoticed, and the epoch that they hold for."""
    with _lock:
        mappings = _FileMappings()
        return [_watch(tensor, mappings) for tensor in tensors], epoch


def _watch(tensor: torch.Tensor, mappings: "_FileMappings") -> bytes | None:
    global epoch  # noqa: PLW0603
    if tensor.device.type != "cpu" or tensor.numel() == 0:
        return None
    storage = tensor.untyped_storage()
    if is_untouched(tensor) and storage in _digests:
        return _digests[storage]
    epoch += 1
    _digests.pop(storage, None)
    if _may_have_numpy_view(tensor):
        return None
    if not storage.resizable() and not storage.is_shared() and mappings.holds(torch._C._data_address(tensor)):
        _take_over(storage)
    try:
        torch._lazy_clone(tensor.detach())
    except RuntimeError:
        return None  # The memory is another library's, or other processes share it.
    whole = _unwatched_storage(tensor)
    _digests[storage] = _native.digest(torch.empty(0, dtype=torch.uint8, device="cpu").set_(whole))
    return _digests[storage]


def _may_have_numpy_view(tensor: torch.Tensor) -> bool:
    """`numpy()` fixes the size of a storage, and the array holds a tensor of its own."""
    storage = tensor.untyped_storage()
    known_owners = 2 + (tensor._base is not None)  # With `storage` itself.
    return not storage.resizable() and torch._C._storage_Use_Count(storage._cdata) > known_owners


def _take_over(storage: torch.UntypedStorage) -> None:
    """Moves the contents into PyTorch's own memory, for all the tensors that view them."""
    copy = storage.clone()
    storage._swap_data_ptr_(copy)
    storage._luminal_former_memory = copy  # Someone may still hold its address.


class _FileMappings:
    """The private mappings of files, which safetensors and `torch.load(mmap=True)` leave weights in."""

    def __init__(self) -> None:
        self._ranges: list[range] | None = None

    def holds(self, pointer: int) -> bool:
        if self._ranges is None:
            try:
                rows = [line.split() for line in Path("/proc/self/maps").read_bytes().splitlines()]
            except OSError:
                rows = []
            bounds = (row[0].split(b"-") for row in rows if row[1].endswith(b"p") and row[4] != b"0")
            self._ranges = [range(int(start, 16), int(stop, 16)) for start, stop in bounds]
        return any(pointer in each for each in self._ranges)


def unwatched(tensor: torch.Tensor) -> torch.Tensor:
    """The same memory, whose export leaves the flag set. It does not keep `tensor` alive."""
    alias = torch.empty(0, dtype=tensor.dtype, device="cpu")
    return alias.set_(_unwatched_storage(tensor), tensor.storage_offset(), tensor.shape, tensor.stride())


def _unwatched_storage(tensor: torch.Tensor) -> torch.UntypedStorage:
    size = tensor.untyped_storage().nbytes()
    return torch._C._construct_storage_from_data_pointer(torch._C._data_address(tensor), tensor.device, size)
