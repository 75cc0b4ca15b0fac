"""Compiled programs. Every frontend ends here."""

import json
import os
import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Real
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from luminal import _native
from luminal._bytecode import check_bytecode
from luminal._native import Array, Error, Resident
from luminal._threads import share_threads

StrPath = str | os.PathLike[str]
Parameters = Mapping[str, Any] | StrPath | None

# The options of the search have nothing to do in a saved program, and these would go unheeded.
_NEED_SOURCE = frozenset(
    [
        "benchmark",
        "bound",
        "check_candidates",
        "disable_rule",
        "explain",
        "function",
        "html_report",
        "memory_limit",
        "parameters",
        "report",
        "target",
        "tf32",
    ]
)


class TensorSpec(NamedTuple):
    shape: tuple[int, ...]
    dtype: str  # as NumPy names it
    name: str  # may be empty


class Device:
    """An open device. The programs that are compiled with it as their `device` can share the tensors that it keeps."""

    def __init__(self, name: str | None = None, threads: int | None = None) -> None:
        share_threads()
        self.threads = threads
        self._native = _native.open_device(_keywords({"device": name, "threads": threads}))

    @property
    def name(self) -> str:
        return self._native.name

    def keep(self, tensor: Any) -> Resident:
        """An input or a result that stays on the device. On the CPU it is `tensor` itself, if that is writable."""
        return self._native.keep(tensor)

    def __repr__(self) -> str:
        return f"<luminal.Device {self.name}>"


class Program:
    """A function of fixed shapes on one device. Several threads may call it at once."""

    def __init__(self, native: _native.Program) -> None:
        self._native = native

    @property
    def device(self) -> str:
        return self._native.device

    @cached_property
    def inputs(self) -> tuple[TensorSpec, ...]:
        return _specs(self._native.inputs)

    @cached_property
    def results(self) -> tuple[TensorSpec, ...]:
        return _specs(self._native.results)

    @cached_property
    def parameters(self) -> tuple[TensorSpec, ...]:
        """What `set_parameters` can replace."""
        return _specs(self._native.parameters)

    @cached_property
    def report(self) -> dict[str, Any]:
        """What the runner's `--report` writes."""
        return dict(json.loads(self.metadata.get("report", "{}")))

    @cached_property
    def metadata(self) -> Mapping[str, bytes]:
        """What was given to `save`, and the report."""
        return MappingProxyType({_decode(key): value for key, value in self._native.metadata.items()})

    def __call__(self, *inputs: Any) -> tuple[NDArray[Any], ...]:
        """Takes NumPy arrays or DLPack tensors, and gives new arrays on the host."""
        return self._native.call(inputs, True)

    def call_dlpack(self, *inputs: Any) -> tuple[Array, ...]:
        """As a call, but for any library's `from_dlpack`. The results stay on the card if an input lies there."""
        return self._native.call(inputs, False)

    def run(self, inputs: Sequence[Any], results: Sequence[Any], stream: Any = None) -> None:
        """Writes into `results`, which are contiguous and overlap no other tensor of the call.

        A result that updates an argument holds that argument when the call starts, and `inputs` leaves it out.
        If all tensors lie on a card, this puts the run on `stream` and does not wait for it. The default is the
        current stream of the tensors' library, or else CUDA's default stream.
        """
        self._native.run(inputs, results, stream)

    def set_parameters(self, parameters: Mapping[str, Any]) -> None:
        """Replaces some or all weights without compiling. Call it also after changing one in place."""
        self._native.set_parameters(dict(parameters))

    def with_parameters(self, parameters: Mapping[str, Any]) -> "Program":
        """As `set_parameters`, but gives a new program that shares the code, and leaves this one as it is."""
        other = Program(self._native.copy())
        other.set_parameters(parameters)
        return other

    def save(self, path: StrPath, metadata: Mapping[str, str | bytes] | None = None) -> None:
        """Writes the kernels and the present weights, for `load`, the runner and the C runtime."""
        entries = (metadata or {}).items()
        if not all(isinstance(key, str) and isinstance(value, str | bytes) for key, value in entries):
            raise Error("metadata needs strings as keys, and strings or bytes as values")
        if "updates" in (metadata or {}):
            raise Error("the key 'updates' of the metadata is reserved")
        encoded = {key.encode(): value.encode() if isinstance(value, str) else value for key, value in entries}
        _native.save(self._native, encode_path(path), encoded)

    def __repr__(self) -> str:
        inputs, results = (
            ", ".join(f"{spec.dtype}{list(spec.shape)}" for spec in specs) for specs in (self.inputs, self.results)
        )
        return f"<luminal.Program ({inputs}) -> ({results}) on {self.device}>"


def compile_text(text: str | bytes, parameters: Parameters = None, **options: Any) -> Program:
    """Compiles MLIR text or bytecode. `parameters` has weights by name, or is the path of a safetensors file."""
    return _compile(b"<text>", text.encode() if isinstance(text, str) else text, parameters, options)


def compile_file(path: StrPath, parameters: Parameters = None, **options: Any) -> Program:
    """The same for a file. As in the runner, it may be a saved program."""
    if is_saved(path):
        return load(path, parameters=parameters, **options)
    return _compile(encode_path(path), None, parameters, options)


def is_saved(path: StrPath) -> bool:
    return os.fspath(path).endswith(".luminal") or _native.is_program_file(encode_path(path))


def load(path: StrPath, *, trust_weights: bool = False, **options: Any) -> Program:
    """Loads a saved program without compiling. `trust_weights` skips their checksums, which read the whole file."""
    for name, value in options.items():
        if name in _NEED_SOURCE and value:
            raise Error(f"{os.fspath(path)!r} is a compiled program, and {name} needs its source")
    share_threads()
    keywords, opened = _placed(options)
    return Program(_native.load(encode_path(path), keywords, bool(trust_weights), opened))


def describe_cache(**options: Any) -> tuple[str, bytes]:
    """The cache's folder, or an empty string. And what decides a program besides its source and these options."""
    folder, identity = _native.describe_cache(_placed(options)[0])
    return os.fsdecode(folder), identity


def _compile(path: bytes, text: bytes | None, parameters: Parameters, options: dict[str, Any]) -> Program:
    program, _ = compile_variant(path, text, parameters, options, None)
    assert isinstance(program, Program)
    return program


def compile_variant(
    path: bytes,
    text: bytes | None,
    parameters: Parameters,
    options: dict[str, Any],
    ranges: Sequence[tuple[int, int]] | Literal["ask"] | None,
) -> tuple[Program | _native.DynamicInputs, _native.BoundedSignature | None]:
    """Compiles a function with a `?` for `ranges`, by default up to its bounds. To "ask" only describes its inputs."""
    if isinstance(parameters, str | os.PathLike):
        options, parameters = {**options, "parameters": parameters}, None
    elif parameters is not None and not isinstance(parameters, Mapping):
        raise Error(f"parameters needs a mapping of tensors or a path, not a {type(parameters).__name__}")
    check_bytecode(path, text)
    share_threads()
    given = None if isinstance(ranges, str) else ranges
    native, remarks, explanation, signature = _native.compile(
        path, text, dict(parameters or {}), *_placed(options), given, ranges == "ask"
    )
    for remark in remarks:
        warnings.warn(_decode(remark), RuntimeWarning, stacklevel=4)
    if explanation:
        print(_decode(explanation), end="")
    return Program(native) if isinstance(native, _native.Program) else native, signature


def _placed(options: Mapping[str, Any]) -> tuple[list[tuple[str, bytes | None]], _native.Place | None]:
    """The keywords, and the device if it is open already."""
    device = options.get("device")
    if not isinstance(device, Device):
        return _keywords(options), None
    if options.get("threads") not in (None, device.threads):
        raise Error("`threads` belongs to the `Device`, so give it there")
    return _keywords({**options, "device": device.name, "threads": device.threads}), device._native


def _keywords(options: Mapping[str, Any]) -> list[tuple[str, bytes | None]]:
    """Each value as the runner's command line has it. `None` leaves the default."""
    return [
        (name, _word(name, value))
        for name, given in options.items()
        for value in (given if isinstance(given, list | tuple | set | frozenset) else [given])
    ]


def _word(name: str, value: Any) -> bytes | None:
    if value is None:
        return None
    if isinstance(value, bool):
        return b"true" if value else b"false"
    if isinstance(value, Real):
        return str(value).encode()
    if isinstance(value, str | os.PathLike):
        return encode_path(value)
    raise Error(f"{name} needs a string, a path, a number or a bool, not a {type(value).__name__}")


def encode_path(path: StrPath) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise Error(f"a path should be a string or a `Path`, not a {type(path).__name__}")
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise Error(f"{os.fspath(path)!r} holds a null character")
    return encoded


def _decode(text: bytes) -> str:
    return text.decode(errors="backslashreplace")


def _specs(specs: Sequence[tuple[tuple[int, ...], str, bytes]]) -> tuple[TensorSpec, ...]:
    return tuple(TensorSpec(shape, dtype, _decode(name)) for shape, dtype, name in specs)
