"""Tensors in the simulated card's memory, as a library such as CuPy or PyTorch would offer them."""

import ctypes
from ctypes import (
    CFUNCTYPE,
    POINTER,
    c_char_p,
    c_int,
    c_int32,
    c_int64,
    c_uint8,
    c_uint32,
    c_uint64,
    c_void_p,
    py_object,
)

import numpy as np

make_capsule = ctypes.PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", ctypes.pythonapi))
open_capsule = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
CUDA, FLOAT = 2, 2


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("dtype", c_uint8 * 4),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class DLManagedTensor(ctypes.Structure):
    _fields_ = (("dl_tensor", DLTensor), ("manager_ctx", c_void_p), ("deleter", c_void_p))


class CardTensor:
    """Of f32. It notes the streams that its consumers name."""

    def __init__(self, driver, values, card=0, offset=0):
        self.driver, self.shape, self.card, self.streams = driver, values.shape, card, []
        base = driver.allocate(values.nbytes + offset)
        self.address = driver.upload(values, base + offset)
        extents = (c_int64 * values.ndim)(*values.shape)
        self.managed = DLManagedTensor(DLTensor(base, (CUDA, card), values.ndim, (FLOAT, 32, 1), extents, None, offset))

    def __dlpack_device__(self):
        return CUDA, self.card

    def __dlpack__(self, *, stream=None):
        self.streams.append(stream)
        return make_capsule(ctypes.addressof(self.managed), b"dltensor", None)

    def read(self):
        return self.driver.download(self.address, self.shape, np.float32)


@CFUNCTYPE(c_int, py_object, POINTER(DLTensor))
def _view(tensor, out):
    out[0] = tensor.managed.dl_tensor
    return 0


@CFUNCTYPE(c_int, c_int32, c_int32, POINTER(c_void_p))
def _current_stream(kind, number, out):
    out[0] = ExchangedTensor.current_stream
    return 0


class DLPackExchangeAPI(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("unused", c_void_p * 4),
        ("view", type(_view)),
        ("stream", type(_current_stream)),
    )


_API = DLPackExchangeAPI(version=(1, 3), view=_view, stream=_current_stream)
_API_NAME = b"dlpack_exchange_api"  # a capsule does not keep its name alive


class ExchangedTensor(CardTensor):
    """Its library has the C exchange API, and a current stream."""

    current_stream = None
    __dlpack_c_exchange_api__ = make_capsule(ctypes.addressof(_API), _API_NAME, None)


def address_of(array):
    """Where a DLPack tensor lies."""
    capsule = array.__dlpack__()
    return DLTensor.from_address(open_capsule(capsule, b"dltensor")).data
