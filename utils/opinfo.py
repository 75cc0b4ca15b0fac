"""Runs PyTorch's OpInfo samples through `torch.compile(backend="luminal")`, and compares the results with eager's.

Operators run in child processes, and each outcome is appended to RESULTS. A later call skips the operators
that are there, so it resumes; with names or --again it repeats some. The exit status is 1 if any is wrong or crashed.
"""

import argparse
import gc
import json
import logging
import os
import re
import signal
import sys
import time
import traceback
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NoReturn
from unittest import mock

import torch
from torch.testing._internal import common_methods_invocations
from torch.utils import _pytree

import luminal

VERSION = 1
# Samples share a graph, since much of a compilation's cost does not depend on its size.
BATCH = 24
OPERATORS_PER_PROCESS = 40
OUTCOMES = {
    "passed": "every sample compiles whole and equals eager",
    "fallback": "equal to eager, with some part run by it",
    "refused": "an error from luminal that names the cause",
    "upstream": "PyTorch's own backend `aot_eager` fails too, or has the same difference from eager",
    "skipped": "no sample that eager runs",
    "wrong": "differs from eager",
    "crashed": "any other error, a signal or a timeout",
}
# Their results are uninitialised memory, so only shapes and types are compared.
UNINITIALISED = {"empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided"}


@dataclass
class Outcome:
    operator: str
    outcome: str
    samples: int = 0
    reason: str = ""
    cpu_s: float = 0
    version: int = VERSION


class MismatchError(Exception):
    pass


def operators(dtype: torch.dtype) -> dict[str, Any]:
    return {op.full_name: op for op in common_methods_invocations.op_db if dtype in op.supported_dtypes("cpu")}


def _copied(tree: Any, dtype: torch.dtype | None = None) -> Any:
    """Some operators write to their arguments. A copy keeps the strides and the storage around the tensor."""

    def copy(x: torch.Tensor) -> torch.Tensor:
        if dtype is not None and x.is_floating_point():
            return x.to(dtype, copy=True)
        if x.layout != torch.strided or x.is_conj() or x.is_neg():
            return x.clone()
        return x.new_empty(0).set_(x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride())

    return _pytree.tree_map_only(torch.Tensor, copy, tree)


def _computed(result: Any) -> Any:
    """A result that is only a view would need no compiled code."""
    if isinstance(result, list | tuple):
        return [_computed(each) for each in result]
    return result.clone() if isinstance(result, torch.Tensor) else result


def _caller(op: Any) -> Callable[[Sequence[Any]], list[Any]]:
    function = op.get_op()

    def call_each(calls: Sequence[Any]) -> list[Any]:
        return [_computed(function(*args, **kwargs)) for args, kwargs in calls]

    return call_each


def _seeded(function: Callable[[Sequence[Any]], list[Any]], calls: Sequence[Any]) -> list[Any]:
    copies = _copied(calls)
    torch.manual_seed(0)
    return function(copies)


def _valid_calls(op: Any, dtype: torch.dtype) -> Iterator[Any]:
    torch.manual_seed(0)
    for sample in list(op.sample_inputs("cpu", dtype)):
        call = ((sample.input, *sample.args), sample.kwargs)
        try:
            _seeded(_caller(op), [call])
        except Exception:
            continue
        yield call


def _compare(op: Any, call: Any, actual: Any, expected: Any) -> None:
    """Within PyTorch's default tolerance, or else no further from eager in f64 than rounding explains."""
    actuals, wanted = _pytree.tree_leaves(actual), _pytree.tree_leaves(expected)
    if len(actuals) != len(wanted):
        raise MismatchError(f"{len(actuals)} results in place of {len(wanted)}")
    for position, (ours, eager) in enumerate(zip(actuals, wanted, strict=True)):
        if op.name in UNINITIALISED and (ours.shape, ours.dtype) == (eager.shape, eager.dtype):
            continue
        if not isinstance(eager, torch.Tensor | float) and ours == eager:
            continue
        try:
            torch.testing.assert_close(ours, eager, equal_nan=True)
        except AssertionError as error:
            if not _as_accurate(op, call, position, ours, eager):
                shown = _pytree.tree_map_only(torch.Tensor, lambda x: f"{x.dtype}{list(x.shape)}", call)
                raise MismatchError(f"result {position} of {shown}: {' '.join(str(error).split())}") from None


def _as_accurate(op: Any, call: Any, position: int, ours: Any, eager: Any) -> bool:
    """Sums in another order differ by more than the default tolerance where their terms cancel."""
    if not isinstance(ours, torch.Tensor) or not ours.is_floating_point():
        return False
    if (ours.shape, ours.dtype) != (eager.shape, eager.dtype):
        return False
    try:
        exact = _pytree.tree_leaves(_seeded(_caller(op), [_copied(call, torch.float64)]))[position].double()
    except Exception:
        return False
    finite = eager.isfinite() & exact.isfinite()
    if not finite.any() or not torch.allclose(ours[~finite], eager[~finite], equal_nan=True):
        return False
    allowed = 4 * (eager - exact)[finite].abs().max() + 4 * torch.finfo(ours.dtype).eps * exact[finite].abs().max()
    return bool((ours - exact)[finite].abs().max() <= allowed)


def _compiled(op: Any, calls: Sequence[Any], **options: Any) -> list[Any]:
    # Without the reset, Dynamo would reach its limit of recompilations and then run eager.
    torch._dynamo.reset()
    return _seeded(torch.compile(_caller(op), dynamic=False, **options), calls)


def _compare_all(op: Any, calls: Sequence[Any], actual: Sequence[Any], expected: Sequence[Any]) -> None:
    for call, ours, eager in zip(calls, actual, expected, strict=True):
        _compare(op, call, ours, eager)


def _luminal_error(error: BaseException | None) -> BaseException | None:
    while error is not None and not isinstance(error, luminal.Error):
        error = error.__cause__ or error.__context__
    return error


def _reason(error: BaseException) -> str:
    text = str(_luminal_error(error) or f"{type(error).__name__}: {error}")
    return " ".join(text.split())[:400]


def _is_upstream(op: Any, calls: Sequence[Any], actual: Sequence[Any] | None) -> bool:
    """Whether tracing alone explains a failure, or the results `actual`."""
    try:
        traced = _compiled(op, calls, backend="aot_eager")
    except Exception:
        return actual is None
    if actual is None:
        return False
    try:
        _compare_all(op, calls, actual, traced)
    except MismatchError:
        return False
    return True


def _check_batch(op: Any, calls: Sequence[Any], result: Outcome, options: dict[str, Any]) -> None:
    """Makes `result` worse if the batch calls for that."""
    actual = None
    if result.outcome == "passed":
        try:
            actual = _compiled(op, calls, backend="luminal", fullgraph=True, options={**options, "fallback": False})
        except Exception as error:
            result.outcome, result.reason = "fallback", _reason(error)
    try:
        if actual is None:
            actual = _compiled(op, calls, backend="luminal", options=options)
        _compare_all(op, calls, actual, _seeded(_caller(op), calls))
    except Exception as error:
        result.reason = _reason(error)
        if _is_upstream(op, calls, actual):
            result.outcome = "upstream"
        elif _luminal_error(error):
            result.outcome = "refused"
        else:
            result.outcome = "wrong" if isinstance(error, MismatchError) else "crashed"


def check(op: Any, dtype: torch.dtype = torch.float32, limit: int | None = None, **options: Any) -> Outcome:
    """All samples of one operator, or `limit` that are spread evenly. `options` are the backend's."""
    options = {"budget": 0, "threads": 1, **options}
    # The wrapper of random operators would break the graph. `_seeded` does its job.
    unwrapped = mock.patch.object(common_methods_invocations, "wrapper_set_seed", lambda op, *a, **k: op(*a, **k))
    with unwrapped, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        calls = list(_valid_calls(op, dtype))
        calls = calls[:: -(-len(calls) // limit)] if limit and calls else calls
        result = Outcome(op.full_name, "passed" if calls else "skipped", len(calls))
        for start in range(0, len(calls), BATCH):
            if result.outcome not in ("wrong", "crashed"):
                _check_batch(op, calls[start : start + BATCH], result, options)
    return result


def _serve(names: Sequence[str], run: Callable[[str], Outcome], timeout: int, writer: int) -> NoReturn:
    try:
        for name in names:
            signal.alarm(timeout)
            start = time.process_time()
            outcome = run(name)
            outcome.cpu_s = round(time.process_time() - start, 2)
            os.write(writer, f"{json.dumps(asdict(outcome))}\n".encode())
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def check_apart(names: Sequence[str], run: Callable[[str], Outcome], timeout: int) -> Iterator[Outcome]:
    """In forked processes, so that a crash costs one operator and no new import of PyTorch."""
    pending = list(names)
    while pending:
        share = pending[:OPERATORS_PER_PROCESS]
        reader, writer = os.pipe()
        child = os.fork()
        if not child:
            os.close(reader)
            _serve(share, run, timeout, writer)
        os.close(writer)
        with os.fdopen(reader) as pipe:
            for line in pipe:
                del share[0], pending[0]
                yield Outcome(**json.loads(line))
        _, status = os.waitpid(child, 0)
        if share:
            ending = signal.Signals(os.WTERMSIG(status)).name if os.WIFSIGNALED(status) else "an exception"
            yield Outcome(pending.pop(0), "crashed", reason=f"ended by {ending}")


def _read(path: Path) -> dict[str, Outcome]:
    """The last outcome of each operator. A line that was cut short is dropped."""
    lines = path.read_text().splitlines() if path.exists() else []
    records = [json.loads(line) for line in lines if line.endswith("}")]
    if any(record.get("version") != VERSION for record in records):
        sys.exit(f"{path} is not a file of results of version {VERSION}")
    return {record["operator"]: Outcome(**record) for record in records}


def _cause(outcome: Outcome) -> str:
    """The reason, without what is particular to the operator."""
    if "torch.complex" in outcome.reason:
        return "complex numbers"
    if refusal := re.search(r"cannot be compiled: ([^;(]*)", outcome.reason):
        return refusal[1].strip()
    if outcome.outcome == "fallback" and outcome.reason.startswith(("Unsupported", "UserError")):
        return "Dynamo breaks the graph"
    return outcome.reason[:160]


def summary(outcomes: Sequence[Outcome]) -> str:
    lines = []
    for kind, meaning in OUTCOMES.items():
        chosen = [outcome for outcome in outcomes if outcome.outcome == kind]
        lines.append(f"{kind}: {len(chosen)} operators, {sum(each.samples for each in chosen)} samples ({meaning})")
        causes = defaultdict(list)
        for outcome in chosen:
            if outcome.reason:
                causes[_cause(outcome)].append(outcome.operator)
        for cause, names in sorted(causes.items(), key=lambda item: -len(item[1])):
            lines.append(f"  {len(names)}, {cause}: {' '.join(names)}")
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, metavar="RESULTS", help="a file of JSON lines, for one type and device")
    parser.add_argument("names", nargs="*", help="operators to run; by default all that RESULTS lacks")
    parser.add_argument("--again", action="append", default=[], choices=OUTCOMES, help="repeat those with this outcome")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--device", default="cpu", help="the backend's option; the tensors are on the CPU")
    parser.add_argument("--samples", type=int, help="at most this many for each operator")
    parser.add_argument("--timeout", type=int, default=900, help="seconds for each operator")
    parser.add_argument("--summary", action="store_true", help="run nothing")
    arguments = parser.parse_args()
    dtype = getattr(torch, arguments.dtype)
    known, done = operators(dtype), _read(arguments.results)
    if unknown := set(arguments.names) - set(known):
        parser.error(f"no such operator for {dtype}: {', '.join(sorted(unknown))}")
    names = arguments.names or [name for name in known if name not in done or done[name].outcome in arguments.again]

    if names and not arguments.summary:
        torch.set_num_threads(1)
        torch._logging.set_logs(all=logging.CRITICAL)
        # What the first compilation imports is then shared by all the processes.
        torch.compile(lambda x: x.sin() + 1, backend="luminal", options={"budget": 0, "threads": 1, "no_cache": True})(
            torch.ones(2)
        )
        gc.freeze()

        def run(name: str) -> Outcome:
            return check(known[name], dtype, arguments.samples, device=arguments.device, no_cache=True)

        for outcome in check_apart(names, run, arguments.timeout):
            done[outcome.operator] = outcome
            with arguments.results.open("a") as file:
                file.write(f"\n{json.dumps(asdict(outcome))}")
            spent = f"({outcome.samples} samples in {outcome.cpu_s} s)"
            print(outcome.operator, outcome.outcome, spent, outcome.reason, flush=True)
    print(summary(list(done.values())))
    print(f"not run: {len(set(known) - set(done))} operators")
    return int(any(outcome.outcome in ("wrong", "crashed") for outcome in done.values()))


if __name__ == "__main__":
    sys.exit(main())
