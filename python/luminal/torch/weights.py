"""Keeps the weights that programs have packed equal to the model's.

Dynamo runs one graph for all modules of a class, so there is an instance of a program for each set of weights.
"""

import operator
import weakref
from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from itertools import compress
from typing import Any

import torch

from luminal import Program
from luminal.torch import watching

# Packing has paid once it has served this many calls.
PAYS_AFTER_CALLS = 8
# A weight that has wasted this many packings in a row becomes an input, which takes another program.
MAX_WASTED_PACKINGS = 3
# The last of these takes all weights as inputs.
MAX_PROGRAMS = 4

Weights = Mapping[int, torch.Tensor]
# A program, and the places of its inputs among the operands.
Loaded = tuple[Program, Sequence[int]]


class Instance:
    """A program, and the weights that it was loaded with. It may run only while they are alive and unchanged."""

    def __init__(self, program: Program, weights: Weights, digests: Sequence[bytes | None], epoch: int) -> None:
        self.program, self.digests, self.epoch = program, digests, epoch
        self.storages = [weakref.ref(weight.untyped_storage()) for weight in weights.values()]
        self.calls = 1


class Variant:
    """The instances of the program that packs the operands at `packed`, and takes the others as `inputs`."""

    def __init__(self, places: Sequence[int], packed: Sequence[int]) -> None:
        self.packed = packed
        self.inputs = [place for place in places if place not in packed]
        self.latest: Program | None = None
        self.by_addresses: dict[bytes, Instance] = {}
        self.find: Callable[[list[Any]], bytes | None] = lambda operands: None


class Instances:
    """`places` are those of a program's tensors among the operands of a run, and `weights` some of them."""

    def __init__(
        self,
        places: Sequence[int],
        weights: Container[int],
        compile_program: Callable[[list[Any], Weights], Program],
        reload_program: Callable[[Program, Weights], Program],
    ) -> None:
        self._places, self._compile, self._reload = places, compile_program, reload_program
        self._programs = 0
        self._wasted: Counter[int] = Counter()
        self._variant = Variant(places, [place for place in places if place in weights and watching.IS_AVAILABLE])

    def find(self, operands: list[Any]) -> Loaded | None:
        """The path of nearly every call."""
        variant = self._variant
        addresses = variant.find(operands)
        instance = None if addresses is None else variant.by_addresses.get(addresses)
        # The epoch last, because another thread may have set a flag again meanwhile.
        if instance is None or (addresses and instance.epoch != watching.epoch):
            return None
        instance.calls += 1
        return instance.program, variant.inputs

    def update(self, operands: list[Any]) -> Loaded:
        """For when `find` has failed. One thread at a time may call it."""
        variant = self._variant
        weights = tuple(operands[place] for place in variant.packed)
        digests, epoch = watching.watch(weights)
        addresses = watching.addresses(weights)
        instance = variant.by_addresses.get(addresses)
        if instance is not None and instance.digests == digests:
            instance.epoch = epoch
            instance.calls += 1
            return instance.program, variant.inputs

        self._retire(addresses, digests)
        worth_packing = [
            place
            for place, digest in zip(variant.packed, digests, strict=True)
            if digest is not None and self._wasted[place] < MAX_WASTED_PACKINGS
        ]
        if len(worth_packing) < len(weights):
            self._variant = Variant(self._places, worth_packing if self._programs + 1 < MAX_PROGRAMS else [])
            return self.update(operands)

        by_place = dict(zip(variant.packed, weights, strict=True))
        aliases = {place: watching.unwatched(weight) for place, weight in by_place.items()}
        if variant.latest is None:
            variant.latest = self._compile(operands, aliases)
            variant.find = watching.finder(by_place)
            self._programs += 1
        else:
            variant.latest = self._reload(variant.latest, aliases)
        variant.by_addresses[addresses] = Instance(variant.latest, by_place, digests, epoch)
        return variant.latest, variant.inputs

    def _retire(self, addresses: bytes, digests: Sequence[bytes | None]) -> None:
        """Drops the instances that have lost a weight, or of which these weights are a later state."""
        variant = self._variant
        for old_addresses, old in list(variant.by_addresses.items()):
            moved = list(map(operator.ne, memoryview(old_addresses).cast("Q"), memoryview(addresses).cast("Q")))
            if all(moved):
                changed = [storage() is None for storage in old.storages]
            else:
                changed = list(map(operator.or_, moved, map(operator.ne, old.digests, digests)))
            if not any(changed):
                continue
            del variant.by_addresses[old_addresses]
            if old.calls >= PAYS_AFTER_CALLS:
                self._wasted.clear()
            else:
                self._wasted.update(compress(variant.packed, changed))
