"""luminal-runner's options, values and files."""

import io
import json
import os
import re
import resource
import subprocess

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from tools import OPT, ROOT, RUNNER, run

MATMUL = ROOT / "examples/matmul.mlir"
INPUTS = ["--input=2x3xf32=1 2 3 4 5 6", "--input=3x2xf32=1 0 0 1 1 1"]
PRODUCT = "2x2xf32=[4 5][10 11]\n"
DEVICES = ["--device=cpu", "--device=reference"]
ELEMENTS = {"i1": np.bool_, "bf16": ml_dtypes.bfloat16, "f16": np.float16, "f32": np.float32, "f64": np.float64}
ELEMENTS |= {f"{u}i{bits}": np.dtype(f"{u}int{bits}") for u in ("", "u") for bits in (8, 16, 32, 64)}


def runner(*arguments, **options):
    return run(RUNNER, "--budget=0", *arguments, **options)


def error(*arguments, **options):
    done = runner(*arguments, status=1, **options)
    assert "error" in done.stderr
    return done.stderr


def identity(*types):
    arguments = ", ".join(f"%x{i}: tensor<{t}>" for i, t in enumerate(types))
    values, results = ", ".join(f"%x{i}" for i in range(len(types))), ", ".join(f"tensor<{t}>" for t in types)
    return f"func.func @main({arguments}) -> ({results}) {{ return {values} : {results} }}"


def echo(value, *options, **keywords):
    """Passes one value through a function that returns its argument."""
    program = identity(value.split("=")[0])
    return runner("-", "--device=reference", f"--input={value}", *options, input=program, **keywords)


# The command line.


def test_underscores_and_separate_values():
    done = runner(MATMUL, "--no_cache", "--input", "2x3xf32=1", "--input", "3x2xf32=2", "--expected_output=2x2xf32=6")
    assert done.stdout == "all results are as expected\n"


def test_lists_and_help():
    devices = [line.split()[0] for line in runner("--list-devices").stdout.splitlines()]
    assert (devices[0], devices[1].split(":")[0], devices[-1]) == ("cpu", "vulkan", "reference")
    assert all(len(line.split()) > 2 for line in runner("--list-rules").stdout.splitlines())
    manual = (ROOT / "docs/runner.md").read_text()
    options = [line.split()[0].split("=")[0] for line in runner("--help").stdout.splitlines() if line[:3] == "  -"]
    assert len(options) > 20
    assert [option for option in options if f"`{option}" not in manual] == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--bugdet=1", "unknown option '--bugdet': did you mean --budget?"),
        ("--frobnicate", "unknown option '--frobnicate': see --help"),
        ("--budget=-1", "--budget needs a number from 0 up, not '-1'"),
        ("--budget=nan", "--budget needs a number"),
        ("--budget=", "--budget needs a number"),
        ("--threads=0", "--threads needs a whole number above 0"),
        ("--seed=x", "--seed needs a whole number"),
        ("--benchmark=yes", "--benchmark needs true or false"),
        ("--report", "--report needs a value"),
        ("--report=", "--report needs a value"),
        ("--bound=n=4", "'n' has a bound, but is no dynamic dimension: there are none"),
        ("--load-plugin=x.so", "cannot load the plugin 'x.so': No such file"),
        ("--device=cuda:1", "device 'cuda:1' is not available"),
        ("--target=rocm", "target 'rocm' is not available"),
        ("--emit=cubin", "--emit=cubin is not available"),
        ("--emit=asm", "compile without running"),
        ("--disable-rule=magic", "magic"),
        ("--no-cache --cache-only", "exclude each other"),
        ("--cache-only", "@region0"),
        ("--device=reference --explain", "has no kernels"),
        ("--function=other", "has no function 'other': give --function one of main"),
        ("second.mlir", "only one program"),
        ("--output=y.npy", "--output needs @FILE.npy"),
        ("--output=- --output=-", "@main has 1 result, and --output gives 2"),
        ("--output=@absent/y.npy", "there is no folder 'absent'"),
        ("--report=.", "it is a folder"),
        ("--html-report=absent/x.html", "there is no folder 'absent'"),
        ("--device=reference --html-report=x.html", "has no kernels"),
        ("--input=f32=1", "@main takes 2 inputs, and --input gives 3"),
        ("--expected-output=4xf32=0", "the expected output for result 0 is 4xf32, and should be 2x2xf32"),
    ],
)
def test_bad_options(options, message, tmp_path):
    assert message in error(MATMUL, *INPUTS, *options.split(), cwd=tmp_path)


def test_missing_things():
    assert "no program is given" in error()
    assert "cannot read 'absent.mlir': No such file" in error("absent.mlir")
    assert "argument 1 of @main is missing, and should be 3x2xf32" in error(MATMUL, INPUTS[0])
    assert "must be a file" in error("-", "--benchmark-on-request", input="")


# Values.


@pytest.mark.parametrize(
    "value",
    [
        "f32=0.1",
        "7xf32=-0 1e-45 3.4028235e+38 inf -inf nan 16777216",
        "2xf64=0.1 5e-324",
        "4xf16=0.1 65504 6e-08 2047",
        "3xbf16=0.1 3.39e+38 -256",
        "2xi64=-9223372036854775808 9223372036854775807",
        "2xui64=0 18446744073709551615",
        "2x1x2xi8=[[-128 127]][[0 1]]",
        "2xi1=0 1",
        "2x0xf32=",
    ],
)
def test_values_print_as_they_are_read(value):
    assert echo(value).stdout == value + "\n"


@pytest.mark.parametrize(
    ("value", "printed"),
    [("3xi32=7", "7 7 7"), ("3xi32", "0 0 0"), ("3xi32=[1, +2,3]", "1 2 3"), ("2xi1=true false", "1 0")],
)
def test_short_forms_of_values(value, printed):
    assert echo(value).stdout.split("=")[1] == printed + "\n"


def test_raw_file(tmp_path):
    np.array([1, -2], np.int16).tofile(tmp_path / "x.bin")
    assert echo("2xi16=@x.bin", cwd=tmp_path).stdout == "2xi16=1 -2\n"
    assert "'x.bin' holds 4 bytes, and 3xi16 needs 6" in echo("3xi16=@x.bin", cwd=tmp_path, status=1).stderr


@pytest.mark.parametrize(
    ("wanted", "value", "message"),
    [
        ("3xf32", "3xf32=1 2", "has 2 elements, and 3xf32 has 3"),
        ("3xf32", "3xf32=", "has 0 elements"),
        ("3xf32", "3xi32=1", "is 3xi32, and should be 3xf32"),
        ("3xf32", "99999999999x99999999999xf32=1", "and should be 3xf32"),
        ("3xf32", "1 2 3", "is '1 2 3', and should be \"3xf32=...\" or @FILE.npy"),
        ("3xf32", "@absent.npy", "cannot be loaded: cannot read 'absent.npy'"),
        ("f32", "f32=1x", "holds '1x', which is no f32"),
        ("f32", "f32=1e39", "holds '1e39', which is no f32"),
        ("f16", "f16=70000", "holds '70000', which is no f16"),
        ("i8", "i8=128", "holds '128', which is no i8"),
        ("ui64", "ui64=-1", "holds '-1', which is no ui64"),
        ("i32", "i32=1.5", "holds '1.5', which is no i32"),
        ("i1", "i1=2", "holds '2', which is no i1"),
        ("i32", "i32=\x1bc", "holds '\\x1bc'"),
        ("1048576x1048576xf32", "1048576x1048576xf32=1", "(4398046511104 bytes) does not fit in memory"),
    ],
)
def test_bad_values(wanted, value, message):
    printed = error("-", f"--input={value}", input=identity(wanted))
    assert "the input for argument 0 of @main " in printed
    assert message in printed


@pytest.mark.parametrize(
    ("got", "expected", "message"),
    [
        ("3xf32=nan inf 1.00001", "3xf32=nan inf 1", None),
        ("3xf32=1000 0.001 1000", "3xf32=1000 0 1000", None),
        (
            "2x2xf32=1 2.1 9 4",
            "2x2xf32=1 2 3 4",
            "differs in 2 of 4 elements; the worst, at [1, 0], is 9 and should be 3",
        ),
        ("2xf32=1e6 1", "2xf32=1e6 2", "is 1 and should be 2"),
        ("2xf32=1e-9 1e-9", "2xf32=1e-9 2e-9", "is 1e-09 and should be 2e-09"),
        ("f32=nan", "f32=0", "is nan and should be 0"),
        ("f32=1", "f32=inf", "is 1 and should be inf"),
        ("i64=9007199254740993", "i64=9007199254740992", "is 9007199254740993"),
    ],
)
def test_expected_output(got, expected, message):
    done = echo(got, f"--expected-output={expected}", status=1 if message else 0)
    assert message in done.stderr if message else done.stderr == ""


def test_tolerance():
    echo("f32=1.01", "--expected-output=f32=1", "--tolerance=0.02")
    echo("f32=1.00001", "--expected-output=f32=1", "--tolerance=0", status=1)


# Tensor files.


def through_files(arrays, types, folder, *options):
    """Sends each array, or the contents of a .npy file, through the runner."""
    arguments = []
    for i, array in enumerate(arrays):
        if isinstance(array, bytes):
            (folder / f"x{i}.npy").write_bytes(array)
        else:
            np.save(folder / f"x{i}.npy", array)
        arguments += [f"--input=@x{i}.npy", f"--output=@y{i}.npy"]
    runner("-", *arguments, *options, input=identity(*types), cwd=folder)
    return [np.load(folder / f"y{i}.npy") for i in range(len(arrays))]


@pytest.mark.parametrize("device", DEVICES)
def test_npy_of_every_element_type(device, tmp_path):
    arrays = [np.arange(-3, 67).reshape(2, 35).astype(dtype) for dtype in ELEMENTS.values()]
    results = through_files(arrays, [f"2x35x{name}" for name in ELEMENTS], tmp_path, device)
    for name, array, result in zip(ELEMENTS, arrays, results, strict=True):
        assert result.dtype == (np.dtype("V2") if name == "bf16" else array.dtype)
        assert (result.shape, result.tobytes()) == (array.shape, array.tobytes())


@pytest.mark.parametrize("shape", [(), (0, 3), (5,), (2, 3, 4)])
def test_npy_in_every_layout(shape, tmp_path):
    plain = np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape)
    files = []
    for array in (plain, plain.copy("F"), plain.astype(">f4"), plain.astype(">f4", "F")):
        for version in (1, 2, 3):
            np.lib.format.write_array(file := io.BytesIO(), array, (version, 0))
            files.append(file.getvalue())
    for result in through_files(files, ["x".join([*map(str, shape), "f32"])] * len(files), tmp_path):
        np.testing.assert_array_equal(result, plain, strict=True)


def test_npy_of_the_wrong_type(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((3, 2)))
    printed = error(MATMUL, INPUTS[0], "--input=@x.npy", cwd=tmp_path)
    assert "the input for argument 1 of @main is 3x2xf64, and should be 3x2xf32" in printed


def test_failed_write_leaves_the_old_output(tmp_path):
    (tmp_path / "y.npy").write_text("old")
    options = ["--input=9999xf32=1", "--output=@y.npy", "--no-cache"]

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    printed = error("-", *options, input=identity("9999xf32"), cwd=tmp_path, preexec_fn=limit)
    assert "cannot write 'y.npy': File too large" in printed
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"y.npy": "old"}


def test_two_results_in_one_file(tmp_path):
    options = ["--input=f32=1", "--output=@y.npy"] * 2
    assert "cannot both go to 'y.npy'" in error("-", *options, input=identity("f32", "f32"), cwd=tmp_path)


def test_full_standard_output():
    script = f'"{RUNNER}" --list-rules > /dev/full'
    assert "cannot write to standard output" in run("sh", "-c", script, status=1).stderr


WEIGHTED = """!t = tensor<2xf32>
func.func @main(%a: !t {luminal.parameter = "a"}, %x: !t {luminal.name = "x"}, %b: !t {luminal.name = "b"},
                %c: !t {jax.arg_info = "c"}, %d: !t loc("d")) -> !t {
  %0 = luminal.mul %a, %x : !t
  %1 = luminal.add %0, %b : !t
  %2 = luminal.mul %1, %c : !t
  %3 = luminal.add %2, %d : !t
  return %3 : !t
}"""
WEIGHTS = {name: np.array([i + 1, -i - 1], np.float32) for i, name in enumerate("abcd")}
WEIGHTED_RUN = ["-", "--parameters=w", "--input=2xf32=10", "--expected-output=2xf32=40 32"]


@pytest.mark.parametrize("device", DEVICES)
def test_parameters(device, tmp_path):
    save_file(WEIGHTS | {"unused": np.zeros(3, np.int8)}, tmp_path / "w", metadata={"format": "pt"})
    runner(*WEIGHTED_RUN, device, input=WEIGHTED, cwd=tmp_path)


def test_parameters_in_shards(tmp_path):
    for shard in ("ab", "cd"):
        save_file({name: WEIGHTS[name] for name in shard}, tmp_path / shard)
    (tmp_path / "index").write_text(
        json.dumps({"metadata": {}, "weight_map": dict(zip("abcd", ["ab"] * 2 + ["cd"] * 2, strict=True))})
    )
    runner(*WEIGHTED_RUN, f"--parameters={tmp_path}/index", input=WEIGHTED)


def test_saved_winner_keeps_its_parameters(tmp_path):
    save_file(WEIGHTS, tmp_path / "w")
    winner = runner("-", "--parameters=w", "--emit=mlir", input=WEIGHTED, cwd=tmp_path).stdout
    runner(*WEIGHTED_RUN, input=winner, cwd=tmp_path)
    inputs = [f"--input=2xf32={value}" for value in (1, 10, 2, 3, 4)]
    assert runner("-", *inputs, input=winner).stdout == "2xf32=40 40\n"


def test_wrong_parameters(tmp_path):
    def failure(weights, program=WEIGHTED):
        save_file(weights, tmp_path / "w")
        return error(*WEIGHTED_RUN, input=program, cwd=tmp_path)

    assert "'w' has no tensor for argument 0 ('a') of @main" in failure({"b": WEIGHTS["b"]})
    assert "argument 2 ('b') of @main is 3xf64, and should be 2xf32" in failure(WEIGHTS | {"b": np.zeros(3)})
    assert "no argument of @main has the name of a tensor in 'w'" in failure(WEIGHTS, identity("2xf32"))


# Programs.


@pytest.mark.parametrize("form", ["crlf", "bom", "generic", "bytecode"])
@pytest.mark.parametrize("source", ["file", "stdin"])
def test_forms_of_a_program(form, source, tmp_path):
    path = tmp_path / "program"
    if form == "crlf":
        path.write_bytes(b"// A comment.\r\n" + MATMUL.read_bytes().replace(b"\n", b"\r\n"))
    elif form == "bom":
        path.write_bytes(b"\xef\xbb\xbf" + MATMUL.read_bytes())
    else:
        run(OPT, MATMUL, "--emit-bytecode" if form == "bytecode" else "--mlir-print-op-generic", "-o", path)
    with path.open("rb") as file:
        assert runner(path if source == "file" else "-", *INPUTS, stdin=file).stdout == PRODUCT


def with_resource(blob):
    return f"""!t = tensor<2xf32>
    func.func @main(%x: !t) -> !t {{
      %w = arith.constant dense_resource<w> : !t
      %y = arith.addf %x, %w : !t
      return %y : !t
    }}
    {{-# dialect_resources: {{ builtin: {{ {blob} }} }} #-}}"""


@pytest.mark.parametrize("device", DEVICES)
def test_dense_resource(device, tmp_path):
    text = with_resource('w: "0x400000000000803F00000040"')
    run(OPT, "--emit-bytecode", "-o", tmp_path / "program", input=text)
    for source in ("-", tmp_path / "program"):
        assert runner(source, device, "--input=2xf32=10", input=text).stdout == "2xf32=11 12\n"
    short = with_resource('w: "0x040000000000803F"')
    assert "<stdin>:3:" in error("-", device, "--input=2xf32=10", input=short)


@pytest.mark.parametrize("stages", range(1, 6))
def test_any_stage_is_continued(stages):
    passes = ["--luminal-import", "--luminal-partition", "--luminal-saturate", "--luminal-extract"]
    text = run(OPT, MATMUL, *[*passes, "--luminal-plan-buffers"][:stages]).stdout
    assert runner("-", *INPUTS, input=text).stdout == PRODUCT


def test_saved_winner_is_replayed_with_its_edits(tmp_path):
    runner(MATMUL, "-o", tmp_path / "winner.mlir")
    edited = (tmp_path / "winner.mlir").read_text().replace("luminal.mul", "luminal.add")
    done = runner("-", *INPUTS, "--budget=100", "--report=report.json", input=edited, cwd=tmp_path)
    assert done.stdout == "2x2xf32=[8 8][17 17]\n"
    assert json.loads((tmp_path / "report.json").read_text())["candidates_measured"] == 0


def test_choice_of_function():
    broken = 'func.func @broken() { "some.op"() : () -> () return }\n'
    one, two = (identity(t).replace("@main", f"@of_{t}") + "\n" for t in ("f32", "i32"))
    assert runner("-", "--input=f32=1", input=one).stdout == "f32=1\n"
    assert runner("-", "--input=i32=2", "--function=of_i32", input=one + two + broken).stdout == "i32=2\n"
    assert runner("-", "--input=i8=3", input=one + identity("i8")).stdout == "i8=3\n"
    assert "give --function one of of_f32, of_i32" in error("-", input=one + two)
    assert "has no body" in error("-", "--function=f", input="func.func private @f()")


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("", "has no public function"),
        ("\nfunc.func @main(", "<stdin>:2:"),
        ("func.func @main() {}".encode("utf-16-le").decode(), "neither MLIR text in UTF-8 nor bytecode"),
        ("\n#a = " + "[" * 1_000_000, "<stdin>:2:1: error: brackets nest deeper than the limit of 1000"),
        (identity("?xf32"), "the dimension 'arg0.0' of @main needs --input or a bound"),
        (identity("2xcomplex<f32>"), "complex<f32>"),
        (identity("4294967296x4294967296xf32"), "tensor<4294967296x4294967296xf32>"),
        ("func.func @main(%x: memref<2xf32>) { return }", "memref<2xf32>"),
        (
            'func.func @main() -> tensor<f32> {\n%0 = "some.op"() : () -> tensor<f32>\nreturn %0 : tensor<f32> }',
            ":2:6:",
        ),
    ],
    ids=range(9),
)
def test_bad_programs(program, message):
    printed = error("-", "--benchmark", input=program)
    assert message in printed
    assert len(printed) < 3000


def test_brackets_in_strings_and_comments_do_not_nest():
    many = "[" * 2000
    program = rf'module attributes {{x.a = "\\", x.b = "\"{many}"}} {{ {identity("f32")} }} // {many}'
    assert runner("-", "--input=f32=1", input=program).stdout == "f32=1\n"


def test_truncated_bytecode(tmp_path):
    run(OPT, MATMUL, "--emit-bytecode", "-o", tmp_path / "whole")
    whole = (tmp_path / "whole").read_bytes()
    for size in (4, len(whole) // 2, len(whole) - 1):
        (tmp_path / "cut").write_bytes(whole[:size])
        assert "'cut'" in error("cut", *INPUTS, cwd=tmp_path)


# Reports and timing.

KEYS = {"version", "kernels", "arena_bytes", "regions", "distinct_regions"}
KEYS |= {"candidates_measured", "candidates_rejected", "rules_used", "compile_s", "samples", "region_size"}


def report_of(program, folder, *options, **keywords):
    runner(program, f"--report={folder}/report.json", *options, **keywords)
    return json.loads((folder / "report.json").read_text())


def test_report(tmp_path):
    network = ROOT / "examples/network.mlir"
    timed, emitted = (report_of(network, tmp_path, option) for option in ("--benchmark", "--emit=mlir"))
    assert (set(timed), set(emitted)) == (KEYS | {"median_ms"}, KEYS)
    assert min(timed[key] for key in ("median_ms", "compile_s", "kernels", "arena_bytes", "regions")) > 0
    assert "vectorize" in timed["rules_used"]
    assert all(timed[key] == emitted[key] for key in KEYS - {"compile_s"})
    assert set(report_of(MATMUL, tmp_path, "--device=reference", *INPUTS)) == KEYS - {"region_size"}


def test_explain():
    measured = runner(MATMUL, "--explain").stdout
    for part in ("ms as measured", "sources  linalg.matmul", "rules    inline", "i = 2", "sum_reduce", "% of the"):
        assert part in measured
    emitted = runner(MATMUL, "--explain", "--emit=asm", "--target=cpu:aarch64")
    assert "ms as modelled" in emitted.stderr
    assert "modelled" not in emitted.stdout


def test_explain_names_each_choice():
    kernels = runner(ROOT / "examples/network.mlir", "--explain", "--emit=mlir", "--target=cpu:x86-64-v3").stderr
    for kernel in kernels.split("\n\n")[1:]:
        facts, steps = kernel.split("  derivation\n")
        for digit, mapping in re.findall(r"(\w+\.\d) (lanes|cores)", facts):
            assert re.search(rf"{digit}, \d+ steps? on {mapping}", steps)
        used = re.search(r"rules +(.*)", facts)[1].split(", ")
        assert set(re.findall(r"^    (\S+)", steps, re.MULTILINE)) <= set(used)
        assert not re.search("call .*in ", facts)
    assert re.search(r"store-global +reads kernel0\n", kernels)
    assert re.search(r"store-(cache|register) +keeps \[.*\] of \w", kernels)


def test_threads_follow_affinity():
    def pin():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

    assert "on 1 thread\n" in runner(MATMUL, "--explain", "--threads=64", preexec_fn=pin).stdout


def test_benchmark_on_request(tmp_path):
    command = [RUNNER, MATMUL, *INPUTS, "--budget=0", "--output=@y.npy", "--benchmark-on-request"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=tmp_path) as process:
        assert process.stdout.readline() == "ready\n"
        assert np.load(tmp_path / "y.npy").tolist() == [[4, 5], [10, 11]]
        for count in (3, 0, 1):
            print(count, file=process.stdin, flush=True)
            assert [float(ms) > 0 for ms in process.stdout.readline().split()] == [True] * count
    assert process.returncode == 0
    assert "a request must be a number" in error(MATMUL, "--benchmark-on-request", input="many\n")


# Sizes.


def test_arena_that_does_not_fit():
    program = """!one = tensor<f32>
    !huge = tensor<1099511627776xf32>
    !e = !luminal.term<f32>
    luminal.region @region0 axes() constants [] {
    ^bb0(%x: !one):
      %spread = luminal.kernel(%x) axes() : (!one) -> !huge {
      ^bb0(%a: !one):
        %0 = luminal.load %a[] : !one -> !e
        %1 = luminal.store %0 to [7] tile [] : !e -> !huge
        luminal.yield %1 : !huge
      }
      %y = luminal.kernel(%spread) axes() : (!huge) -> !one {
      ^bb0(%a: !huge):
        %0 = luminal.load %a[7] : !huge -> !e
        %1 = luminal.store %0 to [] tile [] : !e -> !one
        luminal.yield %1 : !one
      }
      luminal.yield %y : !one
    }
    func.func @main(%x: !one) -> !one {
      %y = luminal.launch @region0(%x) : (!one) -> !one
      return %y : !one
    }"""
    assert "the arena of 4398046511104 bytes does not fit in memory" in error("-", "--input=f32=1", input=program)


@pytest.mark.full
def test_tensor_beyond_two_to_the_31(tmp_path):
    size = 2**31 + 2**20 + 5
    marks = {0: 1, 2**31 - 1: 2, 2**31: 3, size - 1: 4}
    with (tmp_path / "x.bin").open("wb") as file:
        for position, value in marks.items():
            file.seek(position)
            file.write(bytes([value]))
    program = f"""!t = tensor<{size}xi8>
    func.func @main(%x: !t, %at: tensor<4xi64>) -> (!t, tensor<4xi8>, tensor<i8>) {{
      %flipped = luminal.view %x affine_map<(i) -> ({size - 1} - i)> : !t -> !t
      %y = luminal.add %flipped, %flipped : !t
      %picked = luminal.gather %x[%at] : (!t, tensor<4xi64>) -> tensor<4xi8>
      %sum = luminal.sum_reduce %x dims [0] : !t -> tensor<i8>
      return %y, %picked, %sum : !t, tensor<4xi8>, tensor<i8>
    }}"""
    inputs = [f"--input={size}xi8=@x.bin", f"--input=4xi64={' '.join(map(str, marks))}"]
    done = runner("-", *inputs, "--output=@y.npy", "--output=-", "--output=-", input=program, cwd=tmp_path)
    assert done.stdout == "4xi8=1 2 3 4\ni8=10\n"
    y = np.load(tmp_path / "y.npy", mmap_mode="r")
    (tmp_path / "y.npy").unlink()
    assert [y[size - 1 - position] for position in marks] == [2, 4, 6, 8]
    assert np.count_nonzero(y) == len(marks)
