"""ONNX's standard interface of a backend."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, ValueInfoProto, defs, helper
from onnx.backend import base

from luminal import Error, list_devices
from luminal.onnx.model import Model
from luminal.onnx.source import Source
from luminal.onnx.syntax import read_domain
from luminal.onnx.tensors import code_of


class BackendRep(base.BackendRep):
    def __init__(self, model: Model) -> None:
        self.model = model

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is a list, a mapping by name, or the only input."""
        if kwargs:
            raise Error(f"a run takes no options: give {', '.join(kwargs)} to `prepare`")
        return self.model(*inputs) if isinstance(inputs, list | tuple) else self.model(inputs)


class Backend(base.Backend):
    """A device is named as in ONNX (`CPU`, `CUDA:1`) or as in Luminal. Other keywords are the runner's options."""

    @classmethod
    def prepare(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        # ONNX's test runner passes its own tolerances along.
        options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
        prepared = Model(model, {**options, "device": _device(device)})
        prepared.compile_ahead()
        return BackendRep(prepared)

    @classmethod
    def is_compatible(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether the operators and types are supported. Some refusals wait for the shapes of a call."""
        try:
            Source(model)
        except Error:
            return False
        return cls.supports_device(device)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        present = {name.removesuffix(":0") for name in list_devices()}
        return _device(device) in present

    @classmethod
    def run_node(
        cls, node: NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """`inputs` has a tensor for each input that the node names. The opset is `opset_version`, or the newest."""
        names, domain = [name for name in node.input if name], read_domain(node.domain)
        if not isinstance(inputs, Mapping):
            if not isinstance(inputs, Sequence) or len(inputs) != len(names):
                raise Error(f"the node needs a list of {len(names)} inputs")
            inputs = dict(zip(names, inputs, strict=True))
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        graph = helper.make_graph([node], "node", [_declare(*pair) for pair in inputs.items()], outputs)
        newest = defs.C.schema_version_map().get(domain, (1, 1))[1]
        opsets = [helper.make_opsetid(domain, kwargs.pop("opset_version", newest))]
        return cls.prepare(helper.make_model(graph, opset_imports=opsets), device, **kwargs).run(inputs)


def _device(name: str) -> str:
    return name.lower().removesuffix(":0")


def _declare(name: str, given: Any) -> ValueInfoProto:
    is_sequence = isinstance(given, list) and bool(given)
    try:
        code = code_of(np.dtype(str((given[0] if is_sequence else given).dtype).rpartition(".")[2]))
    except (AttributeError, TypeError, ValueError):
        raise Error(f"input {name!r} should be a tensor of one of ONNX's types, or a list of them") from None
    return (helper.make_tensor_sequence_value_info if is_sequence else helper.make_tensor_value_info)(name, code, None)
