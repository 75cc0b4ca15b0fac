"""The Python package on the simulated card, whose streams work only when something waits for them.

A process finds its CUDA driver once, so the `check_` functions run in a process of their own.
"""

import sys
from ctypes import byref, c_uint64, c_void_p

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import luminal
from card_tensors import CardTensor, ExchangedTensor, address_of
from ptx_simulator import Driver, DriverError
from small_programs import compile_product, whole_numbers
from tools import run

X, ZEROS = whole_numbers(8, 8), np.zeros((8, 8), np.float32)
NON_BLOCKING = 1


def new_stream(driver):
    return driver.get(c_void_p, "cuStreamCreate", NON_BLOCKING)


def finish(driver, stream):
    with pytest.raises(DriverError, match="NOT_READY"):
        driver.call("cuStreamQuery", stream)
    driver.call("cuStreamSynchronize", stream)


def check_host_tensors(driver, program, expected):
    assert_array_equal(program(X.T)[0], expected(X.T))
    assert program.call_dlpack(X)[0].__dlpack_device__() == (1, 0)
    out, on_card = np.empty_like(X), CardTensor(driver, ZEROS)
    program.run([X], [on_card])
    program.run([on_card], [out])
    assert_array_equal(out, expected(expected(X)))


def check_a_side_stream_at_new_addresses(driver, program, expected):
    stream = new_stream(driver)
    x, y, z = (CardTensor(driver, values) for values in (X, ZEROS, ZEROS))
    program.run([x], [y], stream.value)
    program.run([y], [z], type("Stream", (), {"__cuda_stream__": lambda _: (0, stream.value)})())
    finish(driver, stream)
    assert y.streams == [stream.value] * 2
    assert_array_equal(z.read(), expected(expected(X)))


def check_the_librarys_current_stream(driver, program, expected):
    stream = new_stream(driver)
    ExchangedTensor.current_stream = stream.value
    x, y = CardTensor(driver, X), ExchangedTensor(driver, ZEROS)
    program.run([x], [y])
    finish(driver, stream)
    assert (x.streams, y.streams) == ([stream.value], [])
    assert_array_equal(y.read(), expected(X))


def check_graph_capture(driver, program, expected):
    stream, graph = new_stream(driver), c_void_p()
    x, y = CardTensor(driver, ZEROS), CardTensor(driver, ZEROS)
    driver.call("cuStreamBeginCapture_v2", stream, 0)
    program.run([x], [y], stream.value)
    driver.call("cuStreamEndCapture", stream, byref(graph))
    driver.upload(X, x.address)
    driver.call("cuGraphLaunch", driver.get(c_void_p, "cuGraphInstantiateWithFlags", graph, c_uint64(0)), stream)
    finish(driver, stream)
    assert_array_equal(y.read(), expected(X))


def check_results_on_the_card(driver, program, expected):
    x = CardTensor(driver, X)
    (first,) = program.call_dlpack(x)
    (second,) = program.call_dlpack(first)
    assert x.streams == [1]
    assert second.__dlpack_device__() == (2, 0)
    assert_array_equal(driver.download(address_of(first), X.shape, np.float32), expected(X))
    assert_array_equal(np.from_dlpack(second, device="cpu"), expected(expected(X)))
    assert_array_equal(program(first)[0], second.numpy())


def check_parameters_on_the_card(driver, program, expected):
    program.set_parameters({"w": CardTensor(driver, X), "b": ZEROS})
    assert_array_equal(program(X)[0], X @ X)


def check_refusals(driver, program, expected):
    with pytest.raises(luminal.Error, match="input 0 lies on cuda:1, and the program is for cuda"):
        program(CardTensor(driver, X, card=1))
    with pytest.raises(luminal.Error, match="input 0 lies on cuda:0, and the program is for cpu"):
        compile_product(8)[0](CardTensor(driver, X))
    with pytest.raises(luminal.Error, match="input 0 does not start at a multiple of 16 bytes"):
        program(CardTensor(driver, X, offset=4))
    with pytest.raises(luminal.Error, match="should be a CUDA stream or its address, not 'fast'"):
        program.run([X], [ZEROS], "fast")


def test_on_the_simulator(simulated_cuda):
    assert run(sys.executable, __file__).stdout.split() == list(CHECKS)


CHECKS = {name: function for name, function in globals().items() if name.startswith("check_")}

if __name__ == "__main__":
    card, (compiled, formula) = Driver(), compile_product(8, device="cuda")
    for name, check in CHECKS.items():
        check(card, compiled.with_parameters({}), formula)
        print(name)
