"""Runs the node tests of the onnx package, with its comparison and tolerances, and prints counts and reasons.

    PYTHONPATH=build/python .venv/bin/python test/python/onnx_node_suite.py [--device vulkan] [--match REGEX]

The exit status is 1 if any case gives a wrong answer or crashes. A refusal is a `luminal.Error`. A disputed case misses
its expected output, but matches what ONNX's reference implementation gives for the same inputs in `double`.
"""

import argparse
import functools
import multiprocessing
import re
import sys
import traceback
import warnings
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress

import numpy as np
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner
from onnx.reference import ReferenceEvaluator

import luminal
from luminal.onnx import Backend

VERDICTS = ("passed", "refused", "disputed", "wrong", "crashed")


@functools.cache
def cases():
    with warnings.catch_warnings(action="ignore"):
        return {case.name: case for case in load_model_tests(kind="node")}


def _arrays(items):
    return [numpy_helper.to_array(item) if isinstance(item, TensorProto) else item for item in items]


def compare(case, outputs, expected):
    assert len(outputs) == len(expected), f"{len(outputs)} outputs, not {len(expected)}"
    for output, wanted in zip(outputs, expected, strict=True):
        if isinstance(wanted, list):
            compare(case, output, wanted)
        else:
            Runner.assert_similar_outputs([np.asarray(wanted)], [output], case.rtol, case.atol)


def _in_double(case, inputs, expected):
    """What ONNX's reference implementation gives if it computes a model of floats in `double`."""
    wide = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in _arrays(inputs)]
    outputs = ReferenceEvaluator(case.model).run(
        None, {port.name: x for port, x in zip(case.model.graph.input, wide, strict=True)}
    )
    return [output.astype(wanted.dtype) for output, wanted in zip(outputs, _arrays(expected), strict=True)]


def _mismatch(case, results, expectations):
    try:
        for outputs, expected in zip(results, expectations, strict=True):
            compare(case, outputs, expected)
    except AssertionError as error:
        return str(error)
    return None


def run(name, device="cpu"):
    """One of `VERDICTS`, and its reason."""
    case = cases()[name]
    try:
        prepared = Backend.prepare(case.model, device, budget=0, threads=1, no_cache=True)
        results = [prepared.run(_arrays(inputs)) for inputs, _ in case.data_sets]
    except luminal.Error as error:
        return "refused", str(error)
    except Exception:
        return "crashed", traceback.format_exc()
    mismatch = _mismatch(case, results, [_arrays(expected) for _, expected in case.data_sets])
    if mismatch is None:
        return "passed", ""
    with suppress(Exception):
        if _mismatch(case, results, [_in_double(case, *data) for data in case.data_sets]) is None:
            return "disputed", mismatch
    return "wrong", mismatch


def run_all(names, device="cpu"):
    """Yields each name, verdict and reason. The cases run in a child process, so that a crash costs only its own."""
    names = list(names)
    cases()
    while names:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
            try:
                while names:
                    name = names.pop(0)
                    yield name, *child.submit(run, name, device).result()
            except BrokenProcessPool:
                yield name, "crashed", "the process died"


def _cause(message):
    """Without the names of the case's tensors, and of the nodes around the one that is refused."""
    parts = re.sub(r" '[^']*':", ":", message.splitlines()[0]).split(": ")
    return parts[-1] if parts[0] in ("input", "output") else ": ".join(parts[-2:])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--match", default="", help="only cases whose name has this regular expression")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only every Nth of those, by name")
    arguments = parser.parse_args()
    names = [name for name in sorted(cases()) if re.search(arguments.match, name)][:: arguments.every]
    verdicts, refusals = Counter(), defaultdict(list)
    for name, verdict, reason in run_all(names, arguments.device):
        verdicts[verdict] += 1
        if verdict == "refused":
            refusals[_cause(reason)].append(name)
        elif verdict != "passed":
            print(f"{name}: {verdict}\n{reason.strip()[-1500:]}\n", flush=True)
    for cause, refused in sorted(refusals.items(), key=lambda entry: -len(entry[1])):
        print(f"{len(refused):5}  {cause}  ({refused[0]})")
    for verdict in VERDICTS:
        print(f"{verdicts[verdict]:5}  {verdict}, {verdicts[verdict] / max(len(names), 1):.1%} of {len(names)}")
    return int(bool(verdicts["wrong"] or verdicts["crashed"] or not names))


if __name__ == "__main__":
    sys.exit(main())
