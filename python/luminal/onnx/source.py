"""A model, read and checked as far as that is possible without the shapes of a call."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from google.protobuf.message import DecodeError
from onnx import ModelProto

from luminal import Error
from luminal.graph import Graph, Unsupported
from luminal.onnx.convert import Converter, Scope, check_operators
from luminal.onnx.node import Check, Decide
from luminal.onnx.signature import Layout, Port
from luminal.onnx.storage import Storage
from luminal.onnx.syntax import read_domain, read_function, read_graph, read_opsets
from luminal.onnx.tensors import Item, Tensor, storage_element
from luminal.program import StrPath

# Protocol buffers end there. Larger models have external data.
MAX_FILE_BYTES = (1 << 31) - 1


class Source:
    def __init__(self, model: ModelProto | StrPath) -> None:
        if not isinstance(model, ModelProto | str | os.PathLike):
            raise Error(f"the model should be a path or an onnx.ModelProto, not a {type(model).__name__}")
        path = None if isinstance(model, ModelProto) else Path(os.fsdecode(model))
        self._prefix = f"{path}: " if path else ""
        with self._refusing():
            self._read(_parse(path) if path else model, Storage(path and path.absolute()))

    def _read(self, model: ModelProto, storage: Storage) -> None:
        if not model.graph.output or not model.ir_version or (model.ir_version >= 3 and not model.opset_import):
            raise ValueError("this is no ONNX model, or a part of it is missing")
        inputs = [Port.read(info, is_input=True) for info in model.graph.input]
        if len({port.name for port in inputs}) < len(inputs):
            raise ValueError("two inputs have one name")
        self.outputs = tuple(Port.read(info, is_input=False) for info in model.graph.output)
        self._opsets = read_opsets(model.opset_import) or {"": 1}
        self._body = read_graph(model.graph, storage)
        self._functions = {
            (read_domain(each.domain), each.name, each.overload): read_function(each, storage)
            for each in model.functions
        }
        self.inputs = tuple(port for port in inputs if port.name not in self._body.initializers)
        self.defaulted = tuple(port for port in inputs if port.name in self._body.initializers)
        check_operators(self._body, self._opsets, self._functions)

    def convert(
        self, graph: Graph, arguments: Sequence[tuple[Port, Layout]], decide: Decide
    ) -> tuple[list[Item], list[Check]]:
        """The tensors of `arguments` become the first inputs of `graph`."""
        with self._refusing():
            inputs = {port.name: _argument(graph, port, layout) for port, layout in arguments}
            converter = Converter(graph, self._functions, decide)
            outputs = converter.run(self._body, Scope(self._opsets), inputs)
            for port, item in zip(self.outputs, outputs, strict=True):
                if isinstance(item, Tensor) and port.dtype is not None and item.dtype != port.dtype:
                    raise ValueError(f"output {port.name!r} is declared as {port.dtype}, but is {item.dtype}")
            return outputs, converter.checks

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except (Unsupported, ValueError) as error:
            raise Error(f"{self._prefix}{error}") from None


def _argument(graph: Graph, port: Port, layout: Layout) -> Item:
    if layout is None or port.dtype is None:
        return None
    name = None if port.is_sequence else port.name
    tensors = [Tensor.computed(graph.input(shape, storage_element(port.dtype), name), port.dtype) for shape in layout]
    return tensors if port.is_sequence else tensors[0]


def _parse(path: Path) -> ModelProto:
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            if size > MAX_FILE_BYTES:
                raise ValueError(f"this is no ONNX model: it has {size} bytes, and one has less than 2 GiB")
            return ModelProto.FromString(file.read(size))
    except OSError as error:
        raise ValueError(f"cannot read it: {error.strerror}") from None
    except DecodeError:
        raise ValueError("this is no ONNX model, or a part of it is missing") from None
