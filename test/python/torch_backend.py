"""Compares `torch.compile(backend="luminal")` with eager. Import it after `pytest.importorskip("torch")`."""

import copy

import pytest
import torch
from torch.utils._pytree import tree_leaves

import luminal
from luminal.torch import segment


@pytest.fixture(autouse=True)
def fresh_dynamo():
    """Past its limit of recompilations, Dynamo would quietly run eager."""
    torch.compiler.reset()
    torch.manual_seed(0)
    with torch._dynamo.config.patch(fail_on_recompile_limit_hit=True), torch.no_grad():
        yield


@pytest.fixture
def programs(monkeypatch):
    """Those compiled so far."""
    made = []

    def record(*args, **kwargs):
        made.append(luminal.compile_text(*args, **kwargs))
        return made[-1]

    monkeypatch.setattr(segment, "compile_text", record)
    return made


def compiled(function, *, fullgraph=True, dynamic=None, **options):
    options = {"budget": 0, "fallback": False, **options}
    return torch.compile(function, backend="luminal", fullgraph=fullgraph, dynamic=dynamic, options=options)


def assert_same(got, expected, **tolerances):
    """In values, types, strides and the memory that results share."""
    torch.testing.assert_close(got, expected, check_stride=True, equal_nan=True, **tolerances)
    assert sharing(got) == sharing(expected)


def sharing(tree):
    tensors = [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor) and leaf.numel()]
    storages = [tensor.untyped_storage()._cdata for tensor in tensors]
    return [(storages.index(each), tensor.storage_offset()) for each, tensor in zip(storages, tensors, strict=True)]


def check(function, *inputs, tolerance=None, **options):
    """The inputs are compared too, since they may be written or aliased."""
    ours, theirs = copy.deepcopy(inputs), copy.deepcopy(inputs)
    tolerances = {} if tolerance is None else {"rtol": tolerance, "atol": tolerance}
    assert_same((compiled(function, **options)(*ours), ours), (function(*theirs), theirs), **tolerances)
