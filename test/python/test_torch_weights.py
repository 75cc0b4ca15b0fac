"""Packed weights follow the model's, and are packed no more often than they must be."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest

torch = pytest.importorskip("torch")
from safetensors.torch import load_file, save_file
from torch import nn, randn

import luminal
from luminal.torch import fields, segment, watching
from torch_backend import compiled, fresh_dynamo  # noqa: F401

pytestmark = pytest.mark.full


class Layer(nn.Module):
    """The products of weights alone are computed at load, so a stale program cannot be right by reading in place."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(randn(24, 16))
        self.register_buffer("scale", randn(16))

    def forward(self, x):
        return x @ (self.weight * self.scale).tanh().T


@pytest.fixture
def loads(monkeypatch):
    """For each compilation and each reload: which it is, and how many weights it takes."""
    log, reload = [], luminal.Program.with_parameters

    def compile_text(text, parameters, **options):
        log.append(("compile", len(parameters)))
        return luminal.compile_text(text, parameters, **options)

    def with_parameters(program, parameters):
        log.append(("reload", len(parameters)))
        return reload(program, parameters)

    monkeypatch.setattr(segment, "compile_text", compile_text)
    monkeypatch.setattr(luminal.Program, "with_parameters", with_parameters)
    return log


def agree(ours, model, calls=1, rows=32):
    for x in randn(calls, rows, 16):
        torch.testing.assert_close(ours(x.clone()), model(x), rtol=1e-4, atol=1e-4)


def step(model, **options):
    model.weight.grad = randn(24, 16)
    torch.optim.SGD(model.parameters(), lr=1, **options).step()


CHANGES = {
    "in place": lambda model: model.weight.mul_(2),
    "one element through data": lambda model: model.weight.data[23, 15:].neg_(),
    "assigned data": lambda model: setattr(model.weight, "data", randn(24, 16)),
    "buffer": lambda model: model.scale.data.normal_(),
    "load_state_dict": lambda model: model.load_state_dict(Layer().state_dict()),
    "load_state_dict with assign": lambda model: model.load_state_dict(Layer().state_dict(), assign=True),
    "optimiser": step,
    "fused optimiser": lambda model: step(model, fused=True),
    "new Parameter": lambda model: setattr(model, "weight", nn.Parameter(randn(24, 16))),
    "NumPy": lambda model: np.negative(array := model.weight.detach().numpy(), out=array),
    "storage": lambda model: model.weight.untyped_storage().copy_(randn(24, 16).untyped_storage()),
    "set_": lambda model: model.weight.set_(randn(24, 16)),
    "there and back": lambda model: model.half().float(),
}


def test_flags_are_read_in_place():
    assert fields.find_fields()
    operands = [3, randn(9)[2:], randn(5).double()[1:], randn(4).to_sparse()]
    weights = {place: operands[place] for place in (1, 2)}
    find = watching.finder(weights)
    assert find(operands) is None
    watching.watch(list(weights.values()))
    assert find(operands) == watching.addresses(tuple(weights.values()))
    for others in (operands[:2], [0, 0, operands[2]], [0, operands[3], operands[2]]):
        assert find(others) is None
    operands[2].data.neg_()
    assert find(operands) is None


@pytest.mark.parametrize("finds_fields", [True, False])
def test_each_kind_of_change_costs_one_reload(finds_fields, loads, monkeypatch):
    if not finds_fields:
        monkeypatch.setattr(watching, "find_fields", lambda: None)
    model = Layer()
    ours = compiled(model)
    agree(ours, model, 8)
    for name, change in CHANGES.items():
        loads.clear()
        change(model)
        agree(ours, model, 8)
        assert loads == [("reload", 2)], name


def test_reading_costs_no_reload(loads, tmp_path):
    model = Layer()
    ours = compiled(model)
    address = model.weight.data_ptr()
    for _ in range(5):
        agree(ours, model)
        torch.save(model.state_dict(), tmp_path / "model.pt")
        assert model.weight.data_ptr() == address
    assert loads == [("compile", 2)]


def test_a_change_reaches_every_program_of_the_weight():
    model = Layer()
    ours = compiled(model, dynamic=False)
    for _ in range(2):
        agree(ours, model, rows=32)
        agree(ours, model, rows=48)
        model.weight.data.neg_()


def test_instances_of_a_class_are_packed_once_each(loads):
    models = [Layer() for _ in range(5)]
    ours = [compiled(model) for model in models]
    for _ in range(3):
        for each, model in zip(ours, models, strict=True):
            agree(each, model)
    assert loads == [("compile", 2)] + [("reload", 2)] * 4
    models[0].weight.data, models[1].weight.data = models[1].weight.data, models[0].weight.data
    agree(ours[0], models[0])
    agree(ours[1], models[1])


def test_a_weight_that_keeps_changing_becomes_an_input(loads):
    model = Layer()
    ours = compiled(model)
    for _ in range(10):
        agree(ours, model)
        model.scale.data.normal_()
    assert loads == [("compile", 2), ("reload", 2), ("reload", 2), ("compile", 1)]


def test_short_lived_models_stop_being_packed(loads):
    for _ in range(10):
        model = Layer()
        agree(compiled(model), model)
        del model
        gc.collect(1)
    assert loads[-1] == ("compile", 0)


def test_a_program_does_not_keep_the_weights_alive():
    first, second = Layer(), Layer()
    agree(compiled(first), first)
    agree(compiled(second), second)
    storage = weakref.ref(second.weight.untyped_storage())
    del second
    gc.collect()
    assert storage() is None
    third = Layer()
    agree(compiled(third), third)


@pytest.mark.parametrize("owner", ["NumPy", "PyTorch", "a file"])
def test_memory_that_numpy_can_write_is_read_at_each_call(owner, loads, tmp_path):
    model = Layer()
    if owner == "a file":
        save_file(model.state_dict(), tmp_path / "weights")
        model.load_state_dict(load_file(tmp_path / "weights"), assign=True)
    array = model.weight.detach().numpy()
    if owner == "NumPy":
        model.weight.data = torch.from_numpy(array := array.copy())
    ours = compiled(model)
    for _ in range(2):
        agree(ours, model)
        array *= -1
        assert np.array_equal(model.weight.clone(), array)
    assert loads == [("compile", 1)]


def test_shared_memory_is_read_at_each_call(loads):
    model = Layer()
    ours = compiled(model)
    agree(ours, model)
    model.share_memory()
    agree(ours, model)
    assert model.weight.is_shared()
    assert loads == [("compile", 2), ("compile", 0)]


@pytest.mark.parametrize("kind", ["safetensors", "mapped pickle", "pickle"])
def test_weights_from_a_file_are_packed(kind, loads, tmp_path):
    model, path = Layer(), tmp_path / "weights"
    (save_file if kind == "safetensors" else torch.save)(Layer().state_dict(), path)
    saved = path.read_bytes()
    model.load_state_dict(
        load_file(path) if kind == "safetensors" else torch.load(path, mmap=kind == "mapped pickle"), assign=True
    )
    ours = compiled(model)
    agree(ours, model)
    model.weight.data.neg_()
    agree(ours, model)
    assert loads == [("compile", 2), ("reload", 2)]
    assert path.read_bytes() == saved
    torch.testing.assert_close(pickle.loads(pickle.dumps(copy.deepcopy(model))).weight, model.weight)


def test_weights_with_strides_in_one_storage():
    model, memory = Layer(), randn(1000)
    model.weight.data, model.scale = memory[8:392].view(16, 24).T, memory[500:532:2]
    ours = compiled(model)
    for _ in range(2):
        agree(ours, model)
        memory.neg_()


def test_packing_can_be_turned_off(loads):
    model = Layer()
    agree(compiled(model, pack_weights=False), model)
    assert loads == [("compile", 0)]
    assert not torch._C._is_cow_tensor(model.weight)
