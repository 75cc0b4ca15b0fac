"""Reads the tensors of a model, from the model itself or from the files beside it."""

import math
import mmap
from pathlib import Path

import numpy as np
from onnx import TensorProto, numpy_helper

from luminal.graph import Unsupported
from luminal.onnx.tensors import Array, dtype_of, type_name

_PACKED_BITS = {"int2": 2, "uint2": 2, "int4": 4, "uint4": 4, "float4e2m1": 4, "float6e2m3": 6, "float6e3m2": 6}


class Storage:
    """`model` is the model's file, or None if it has none. Each external file is mapped once."""

    def __init__(self, model: Path | None = None) -> None:
        self._model = model
        self._files: dict[str, memoryview] = {}

    def read(self, tensor: TensorProto) -> Array:
        try:
            dtype_of(tensor.data_type)
            if min(tensor.dims, default=0) < 0:
                raise ValueError(f"its shape {list(tensor.dims)} has a negative extent")
            if tensor.data_location == TensorProto.EXTERNAL:
                return self._external(tensor)
            return np.asarray(numpy_helper.to_array(tensor))
        except (Unsupported, ValueError) as error:
            raise type(error)(f"tensor {tensor.name!r}: {error}") from None

    def _external(self, tensor: TensorProto) -> Array:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        dtype, packed = dtype_of(tensor.data_type), _PACKED_BITS.get(type_name(tensor.data_type))
        size = (math.prod(tensor.dims) * (packed or 8 * dtype.itemsize) + 7) // 8
        offset, length = int(entries.get("offset", 0)), int(entries.get("length", size))
        location = entries.get("location", "")
        if location not in self._files:
            self._files[location] = self._map(location)
        file = self._files[location]
        if length != size:
            raise ValueError(f"its shape needs {size} bytes, but its external data has {length}")
        if not 0 <= offset <= len(file) - size:
            raise ValueError(f"it lies at bytes {offset} to {offset + size} of {location!r}, which has {len(file)}")
        data = file[offset : offset + size]
        if packed:
            inline = TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=bytes(data))
            return np.asarray(numpy_helper.to_array(inline))
        return np.require(np.frombuffer(data, dtype).reshape(tuple(tensor.dims)), requirements="A")

    def _map(self, location: str) -> memoryview:
        if self._model is None:
            raise ValueError(f"its data is in {location!r}: pass the model's path, or load the model with its data")
        try:
            path = (self._model.parent / location).resolve()
            # Where the model is a link, as in Hugging Face's cache, its data may be a link into the same folder.
            folders = (self._model.parent.resolve(), self._model.resolve().parent)
            climbs = Path(location).is_absolute() or ".." in Path(location).parts
            if climbs or not any(path.is_relative_to(folder) for folder in folders):
                raise ValueError(f"its external data {location!r} lies outside the model's folder")
            if not path.is_file():
                raise ValueError(f"its external data {location!r} is no file in the model's folder")
            with path.open("rb") as file:
                return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if path.stat().st_size else b"")
        except (OSError, RuntimeError) as error:
            raise ValueError(f"cannot read its external data {location!r}: {error}") from None
