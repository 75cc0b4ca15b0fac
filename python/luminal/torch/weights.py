"""Keeps the weights that programs have packed equal to the model's.

Dynamo runs one graph for all modules of a class, so there is an instance of a program for each set of weights.
"""

import operator
import weakref
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from luminal import Program
from luminal.torch import watching
from luminal.torch.watching import address, is_untouched

# Packing has paid once it has served this many calls.
PAYS_AFTER_CALLS = 8
# A weight that has wasted this many packings in a row becomes an input, which takes another program.
MAX_WASTED_PACKINGS = 3
# The last of these takes all weights as inputs.
MAX_PROGRAMS = 4

Weights = Mapping[int, torch.Tensor]


class Instance:
    """A program, and the weights that it was loaded with. It may run only while they are alive and unchanged."""

    def __init__(self, program: Program, weights: Weights, digests: Sequence[bytes | None], epoch: int) -> None:
        self.program, self.digests, self.epoch = program, digests, epoch
        self.places = list(weights)
        self.addresses = tuple(map(address, weights.values()))
        self.storages = [weakref.ref(weight.untyped_storage()) for weight in weights.values()]
        self.calls = 1
        self.inputs: list[int] | None = None


class Instances:
    """`places` are those of the weights among the operands of a run."""

    def __init__(
        self,
        places: Sequence[int],
        compile_program: Callable[[list[Any], Weights], Program],
        reload_program: Callable[[Program, Weights], Program],
    ) -> None:
        self._compile, self._reload = compile_program, reload_program
        self._programs = 0
        self._wasted: Counter[int] = Counter()
        self._pack_only(places)

    def _pack_only(self, places: Sequence[int]) -> None:
        self._places = places
        self._latest: Program | None = None
        self._by_addresses: dict[tuple[int, ...], Instance] = {}
        pick = operator.itemgetter(*places) if len(places) > 1 else lambda operands: [operands[i] for i in places]
        # One attribute, so that another thread sees both or neither.
        self._lookup: tuple[Callable[[list[Any]], Any], dict[tuple[int, ...], Instance]] = pick, self._by_addresses

    def find(self, operands: list[Any]) -> Instance | None:
        """The path of nearly every call."""
        pick, by_addresses = self._lookup
        weights = pick(operands)
        instance = by_addresses.get(tuple(map(address, weights)))
        if instance is None or not all(map(is_untouched, weights)) or (weights and instance.epoch != watching.epoch):
            return None
        instance.calls += 1
        return instance

    def update(self, operands: list[Any]) -> Instance:
        """For when `find` has failed. One thread at a time may call it."""
        weights = {place: operands[place] for place in self._places}
        digests, epoch = watching.watch(list(weights.values()))
        addresses = tuple(map(address, weights.values()))
        instance = self._by_addresses.get(addresses)
        if instance is not None and instance.digests == digests:
            instance.epoch = epoch
            instance.calls += 1
            return instance

        self._retire(addresses, digests)
        worth_packing = [
            place
            for place, digest in zip(weights, digests, strict=True)
            if digest is not None and self._wasted[place] < MAX_WASTED_PACKINGS
        ]
        if len(worth_packing) < len(weights):
            self._pack_only(worth_packing if self._programs + 1 < MAX_PROGRAMS else [])
            return self.update(operands)

        aliases = {place: watching.unwatched(weight) for place, weight in weights.items()}
        if self._latest is None:
            self._latest = self._compile(operands, aliases)
            self._programs += 1
        else:
            self._latest = self._reload(self._latest, aliases)
        instance = self._by_addresses[addresses] = Instance(self._latest, weights, digests, epoch)
        return instance

    def _retire(self, addresses: Sequence[int], digests: Sequence[bytes | None]) -> None:
        """Drops the instances that have lost a weight, or of which these weights are a later state."""
        for old in list(self._by_addresses.values()):
            changed = [storage() is None for storage in old.storages]
            if any(map(operator.eq, old.addresses, addresses)):
                pairs = zip(zip(old.addresses, old.digests, strict=True), zip(addresses, digests, strict=True), strict=True)
                changed = [before != now for before, now in pairs]
            if not any(changed):
                continue
            del self._by_addresses[old.addresses]
            if old.calls >= PAYS_AFTER_CALLS:
                self._wasted.clear()
            else:
                self._wasted.update(place for place, differs in zip(old.places, changed, strict=True) if differs)
