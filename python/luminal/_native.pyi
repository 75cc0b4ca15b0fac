"""The compiled part of the package: python/native. Text that may be no UTF-8 is `bytes`."""

from collections.abc import Sequence
from typing import Any, final

from numpy.typing import NDArray

version: str

class Error(RuntimeError):
    """A program cannot be compiled, loaded, saved or run."""

@final
class Array:
    """A result, for any library's `from_dlpack`."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...
    def numpy(self) -> NDArray[Any]: ...
    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

@final
class Resident:
    """A tensor that stays on a `Device`, as an input or a result of `Program.run`."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...
    def numpy(self) -> NDArray[Any]:
        """A copy on the host."""

@final
class Place:
    @property
    def name(self) -> str: ...
    def keep(self, tensor: Any) -> Resident: ...

@final
class Watcher:
    def __init__(self, kind: type, fields: Sequence[int], places: Sequence[tuple[int, int]], /) -> None: ...
    def find(self, operands: list[Any], /) -> bytes | None: ...

@final
class Program:
    @property
    def device(self) -> str: ...
    @property
    def inputs(self) -> list[tuple[tuple[int, ...], str, bytes]]: ...
    @property
    def results(self) -> list[tuple[tuple[int, ...], str, bytes]]: ...
    @property
    def parameters(self) -> list[tuple[tuple[int, ...], str, bytes]]: ...
    @property
    def metadata(self) -> dict[bytes, bytes]: ...
    def run(self, inputs: Sequence[Any], results: Sequence[Any], stream: Any) -> None: ...
    def call(self, inputs: Sequence[Any], as_numpy: bool) -> tuple[Any, ...]: ...
    def copy(self) -> Program: ...
    def set_parameters(self, parameters: dict[str, Any]) -> None: ...

@final
class DynamicInputs:
    @property
    def dimensions(self) -> list[tuple[bytes, int | None]]:
        """Each has a name, and perhaps a bound."""

    def measure(self, shapes: Sequence[Sequence[int]], /) -> list[int]:
        """The size of each dimension, for inputs of these shapes."""

@final
class BoundedSignature:
    def at(self, sizes: Sequence[int], /) -> tuple[list[int], list[list[int]]]:
        """For these sizes of the dimensions, the size arguments and the live shape of each result."""

def compile(
    path: bytes,
    text: bytes | None,
    parameters: dict[str, Any],
    options: list[tuple[str, bytes | None]],
    device: Place | None = None,
    ranges: Sequence[tuple[int, int]] | None = None,
    asks: bool = False,
) -> tuple[Program | DynamicInputs, list[bytes], bytes, BoundedSignature | None]:
    """The program, the compiler's warnings, what `explain` asks for, and the signature if the function has a `?`.

    Such a function is compiled for `ranges`, by default up to its bounds. If the caller `asks`, it is only described.
    """

def open_device(options: list[tuple[str, bytes | None]]) -> Place: ...
def save(program: Program, path: bytes, metadata: dict[bytes, bytes]) -> None: ...
def load(
    path: bytes, options: list[tuple[str, bytes | None]], trust_weights: bool, device: Place | None = None
) -> Program: ...
def describe_cache(options: list[tuple[str, bytes | None]]) -> tuple[bytes, bytes]:
    """The cache's folder, which is empty without one, and the build and the target's description."""

def is_program_file(path: bytes, /) -> bool: ...
def addresses(exchange_api: object, tensors: tuple[Any, ...], /) -> bytes:
    """64 bits for each tensor. All must be of the library whose DLPack exchange API is given."""

def digest(tensor: Any, /) -> bytes:
    """A hash of 128 bits of the elements of a tensor on the host."""

def library_path() -> bytes:
    """The file that holds the compiler. The tools are in `bin`, beside its folder."""

def list_devices() -> dict[str, str]: ...
def list_rules() -> dict[str, str]: ...
def share_threads_with_openmp(library: bytes, /) -> bool: ...
