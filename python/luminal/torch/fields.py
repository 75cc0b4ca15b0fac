"""Finds where PyTorch's C++ objects keep a tensor's address and its copy-on-write flag.

Asking PyTorch for them takes far longer than reading them, and a model has hundreds of weights. The places are found by
experiment, so they suit any build. If one is not found, PyTorch is asked after all.
"""

import ctypes
import functools
from typing import NamedTuple

import torch

# In bytes. `c10::TensorImpl` and `c10::StorageImpl` are no smaller.
_TENSOR_BYTES, _STORAGE_BYTES = 160, 64
_WORD = ctypes.sizeof(ctypes.c_size_t)
_DELETER = "_ZN3c104impl3cow11cow_deleterEPv"  # c10::impl::cow::cow_deleter(void*)


class Fields(NamedTuple):
    """Offsets in bytes, and then the deleter of a storage that has the flag."""

    tensor: int  # in the Python object
    storage: int  # in the tensor
    offset: int  # in the tensor
    data: int  # in the storage
    deleter: int  # in the storage
    flag: int


@functools.cache
def find_fields() -> Fields | None:
    try:
        flag = ctypes.cast(ctypes.CDLL(torch._C.__file__)[_DELETER], ctypes.c_void_p).value or 0
        first, second = (_experiment(offset, flag) for offset in (1237, 771))
    except (AttributeError, OSError, RuntimeError, ValueError):
        return None
    return first if first == second else None


def _experiment(offset: int, flag: int) -> Fields:
    tensor = torch.zeros(2048, dtype=torch.uint8, device="cpu")[offset:]
    storage = tensor.untyped_storage()._cdata
    torch._lazy_clone(tensor)
    fields = Fields(
        _locate(tensor._cdata, id(tensor), torch._C.TensorBase.__basicsize__),
        _locate(storage, tensor._cdata, _TENSOR_BYTES),
        _locate(offset, tensor._cdata, _TENSOR_BYTES),
        _locate(torch._C._data_address(tensor), storage, _STORAGE_BYTES),
        _locate(flag, storage, _STORAGE_BYTES),
        flag,
    )
    tensor.add_(1)
    if flag in _words(storage, _STORAGE_BYTES):
        raise ValueError("a write leaves the flag set")
    return fields


def _locate(value: int, address: int, size: int) -> int:
    [position] = [position for position, word in enumerate(_words(address, size)) if word == value]
    return position * _WORD


def _words(address: int, size: int) -> list[int]:
    return list((ctypes.c_size_t * (size // _WORD)).from_address(address))
