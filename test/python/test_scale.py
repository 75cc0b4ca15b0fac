"""Compile time and memory grow no faster than the program, and a search is paid for once."""

import json
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import nn

from harness import Case, check, export, rand, weight, write
from programs import models, named
from tools import RUNNER, run

pytestmark = pytest.mark.full


# A child's peak memory starts at its parent's, so a small process launches it.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


def cost(*arguments):
    """The CPU seconds and peak KiB of one run, which other processes disturb far less than its wall time."""
    seconds, memory = run(sys.executable, "-c", LAUNCHER, RUNNER, *arguments, "--budget=0", "--no-cache").stdout.split()
    return float(seconds), int(memory)


def deep_case(name, fn, inputs, tolerance):
    """Its answer is computed op by op, since XLA takes minutes to compile so deep a program."""
    with jax.enable_x64(True):
        return Case(name, fn, inputs, fn(*(x.astype(np.float64) for x in inputs)), tolerance)


def stack_of(layers):
    def network(x, *weights):
        for up, down in zip(weights[::2], weights[1::2], strict=True):
            x = nn.standardize(x + nn.gelu(x @ up) @ down / 4)
        return x

    weights = [weight(*shape) for _ in range(layers) for shape in [(24, 40), (40, 24)]]
    return deep_case(f"layers{layers}", network, [rand(9, 24), *weights], tolerance=1e-3)


def test_ten_times_the_layers(tmp_path):
    def measure(case):
        return check(case, tmp_path, "--budget=0"), *cost(*write(case, tmp_path))

    short, short_seconds, short_memory = measure(stack_of(12))
    long, long_seconds, long_memory = measure(stack_of(120))
    assert long["regions"] > short["regions"]
    assert long["distinct_regions"] <= 2 * short["distinct_regions"]
    assert long["arena_bytes"] <= 2 * short["arena_bytes"]
    assert long_seconds <= 15 * short_seconds
    assert long_memory <= 10 * short_memory


def decoder_of(layers):
    """Has the sizes of a 135M-parameter model, but for its vocabulary."""
    shapes = [(1001, 576), *((layers, 576, n) for n in (576, 192, 192, 576, 1536, 1536)), (layers, 1536, 576)]
    weights = [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes]
    return export(models.decoder, [jax.ShapeDtypeStruct((128,), np.int32), *weights])


def test_thirty_layer_decoder_has_the_distinct_regions_of_three(tmp_path):
    def compile_decoder(layers):
        program, report = tmp_path / f"decoder{layers}.mlir", tmp_path / "report.json"
        program.write_text(decoder_of(layers))
        # With --emit no weights are loaded, so all of the memory is the compiler's.
        _, memory = cost(program, "--emit=asm", f"--report={report}")
        return json.loads(report.read_text()), memory

    short, _ = compile_decoder(3)
    long, memory = compile_decoder(30)
    assert long["regions"] == 10 * short["regions"]
    assert long["distinct_regions"] == short["distinct_regions"]
    assert memory < 2 * 2**20


def test_five_thousand_arguments(tmp_path):
    def total(count):
        inputs = [np.full(3, i % 7, np.float32) for i in range(count)]
        return Case(f"sum{count}", lambda *xs: sum(xs[1:], xs[0]), inputs, sum(inputs))

    many = total(5000)
    check(many, tmp_path, "--budget=0")
    assert cost(*write(many, tmp_path))[0] <= 30 * cost(*write(total(500), tmp_path))[0]


def test_value_shared_forty_deep(tmp_path):
    """2^40 paths lead from the result to the input."""

    def ladder(x):
        for _ in range(40):
            x = (jnp.sin(x) + x[::-1]) / 2 + 0.1
        return x

    check(deep_case("ladder", ladder, [rand(37)], tolerance=1e-4), tmp_path, "--budget=0")


def nested_calls(depth, callers):
    """Function n calls function n - 1 `callers` times in a row; function 0 adds 1."""
    t = "tensor<3xf32>"
    text = f"""func.func private @f0(%v0: {t}) -> {t} {{
      %one = arith.constant dense<1.0> : {t}
      %v1 = arith.addf %v0, %one : {t}
      return %v1 : {t}
    }}\n"""
    for n in range(1, depth + 1):
        text += f"func.func {'@main' if n == depth else f'private @f{n}'}(%v0: {t}) -> {t} {{\n"
        text += "".join(f"  %v{i + 1} = call @f{n - 1}(%v{i}) : ({t}) -> {t}\n" for i in range(callers))
        text += f"  return %v{callers} : {t}\n}}\n"
    return text


@pytest.mark.parametrize(("depth", "callers", "result"), [(40, 1, "1 2 3"), (8, 2, "256 257 258")])
def test_nested_calls(depth, callers, result):
    options = ["--budget=0", "--input=3xf32=0 1 2", f"--expected-output=3xf32={result}"]
    run(RUNNER, "-", *options, input=nested_calls(depth, callers))


def test_calls_shared_forty_deep():
    """Both calls of each function have the same operand, so 2^40 calls compute only 40 values."""
    t = "tensor<3xf32>"
    text = f"func.func private @f0(%x: {t}) -> {t} {{ return %x : {t} }}\n"
    for n in range(1, 41):
        text += f"""func.func {"@main" if n == 40 else f"private @f{n}"}(%x: {t}) -> {t} {{
          %a = call @f{n - 1}(%x) : ({t}) -> {t}
          %b = call @f{n - 1}(%x) : ({t}) -> {t}
          %sum = arith.addf %a, %b : {t}
          return %sum : {t}
        }}\n"""
    options = ["--budget=0", "--input=3xf32=0 1 -2", f"--expected-output=3xf32=0 {2**40} {-(2**41)}"]
    run(RUNNER, "-", *options, input=text, timeout=60)


def test_program_of_a_trillion_steps_is_refused():
    done = run(RUNNER, "-", "--budget=0", "--input=3xf32=0 1 2", input=nested_calls(40, 2), status=1, timeout=60)
    assert "error" in done.stderr
    assert "limit" in done.stderr


def test_second_run_measures_nothing(tmp_path):
    [decoder] = named(models.CASES, "decoder")
    options = ["--budget=10", f"--cache-dir={tmp_path}/cache"]
    first = check(decoder, tmp_path, *options)
    second = check(decoder, tmp_path, *options)
    assert first["candidates_measured"] > 0
    assert second["candidates_measured"] == 0
    assert (second["kernels"], second["rules_used"]) == (first["kernels"], first["rules_used"])
