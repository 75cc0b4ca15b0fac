"""A fixed sample of ONNX's node tests. docs/onnx.md has the command that runs them all."""

from collections import Counter

import pytest

pytest.importorskip("onnx")

import onnx_node_suite as suite

pytestmark = pytest.mark.full


def test_sample():
    """The first case of each operator, and every sixteenth of all."""
    cases = dict(sorted(suite.cases().items()))
    firsts = {
        case.model.graph.node[0].op_type: name for name, case in reversed(cases.items()) if "expanded" not in name
    }
    results = list(suite.run_all(sorted({*firsts.values(), *list(cases)[::16]})))
    assert [result for result in results if result[1] not in ("passed", "refused", "disputed")] == []
    assert [reason for _, verdict, reason in results if verdict == "refused" and "not supported" not in reason] == []
    assert Counter(verdict for _, verdict, _ in results)["passed"] >= 0.9 * len(results)


def test_a_wrong_answer_is_noticed():
    case = suite.cases()["test_add"]
    ((_, (expected,)),) = case.data_sets
    suite.compare(case, [expected], [expected])
    for wrong in expected * 1.01, expected[1:], expected.astype("float64"):
        with pytest.raises(AssertionError):
            suite.compare(case, [wrong], [expected])
