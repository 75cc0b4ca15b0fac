"""Reductions, prefix sums and the largest elements."""

import math
from collections.abc import Callable

from luminal import graph as g
from luminal.graph import Element, Value
from luminal.onnx.node import Node, rule


def _real(x: Value) -> Value:
    return x if x.element.is_float else x.cast(Element.F64)


def _mean(x: Value, axes: list[int], keep: bool) -> Value:
    if x.element.is_float:
        return g.reduce_mean(x, axes, keep)
    total = g.reduce_sum(x.cast(Element.U64 if x.element.is_unsigned else Element.I64), axes, keep)
    return g.quotient(total, math.prod(x.shape[axis] for axis in axes))


def log_sum_shifted(shifted: Value, axes: list[int], keep: bool) -> Value:
    """log(sum(exp)) of elements whose largest is 0. Its 1 stays out of the sum, so a small result keeps its digits."""
    largest = g.equal(shifted, 0)
    ties = g.reduce_sum(largest.cast(shifted.element), axes, keep) - 1
    return g.log1p(g.reduce_sum(g.where(largest, 0, g.exp(shifted)), axes, keep) + ties)


def _log_sum_exp(x: Value, axes: list[int], keep: bool) -> Value:
    top = g.reduce_max(x, axes, keep=True)
    top = g.where(g.is_inf(top), 0, top)
    logarithm = log_sum_shifted(x - top, axes, keep)
    return logarithm + top.reshape(logarithm.shape)


_REDUCTIONS: dict[str, Callable[[Value, list[int], bool], Value]] = {
    "ReduceL1": lambda x, *over: g.reduce_sum(x if x.element.is_unsigned else abs(x), *over),
    "ReduceL2": lambda x, *over: g.sqrt(g.reduce_sum(_real(x) * _real(x), *over)),
    "ReduceLogSum": lambda x, *over: g.log(g.reduce_sum(_real(x), *over)),
    "ReduceLogSumExp": lambda x, *over: _log_sum_exp(_real(x), *over),
    "ReduceMax": g.reduce_max,
    "ReduceMean": _mean,
    "ReduceMin": g.reduce_min,
    "ReduceProd": g.reduce_product,
    "ReduceSum": g.reduce_sum,
    "ReduceSumSquare": lambda x, *over: g.reduce_sum(x * x, *over),
}


def reduced_axes(node: Node) -> list[int]:
    return g.normalize_axes(node.input(0), node.integers("axes") or ([] if node["noop_with_empty_axes"] else None))


def _reduced(node: Node, op: str, x: Value) -> Value:
    return _REDUCTIONS[op](x.widened(), reduced_axes(node), bool(node["keepdims"])).cast(x.element)


@rule(*_REDUCTIONS)
def _reduce(node: Node) -> Value:
    return _reduced(node, node.op, node.input(0))


@rule("Log")
def _log(node: Node) -> Value:
    """ONNX's older definitions spell a log-sum-exp in three nodes, which would lose its digits near zero."""
    if (total := node.source("ReduceSum")) and (powers := total.source("Exp")):
        return _reduced(total, "ReduceLogSumExp", powers.input(0))
    return g.log(node.input(0))


@rule("ArgMax", "ArgMin")
def _arg_extreme(node: Node) -> Value:
    x = node.input(0)
    if not x.shape[x.axis(node["axis"])]:
        raise ValueError("its axis is empty")
    find = g.arg_max if node.op == "ArgMax" else g.arg_min
    return find(x, node["axis"], bool(node["keepdims"]), bool(node["select_last_index"]))


@rule("CumSum", "CumProd")
def _cumulate(node: Node) -> Value:
    x, adds = node.input(0), node.op == "CumSum"
    axis, step = x.axis(node.integer("axis")), -1 if node["reverse"] else 1
    terms = x.widened().slice(axis, step=step)
    if node["exclusive"]:
        terms = g.pad(terms, [(1, -1) if each == axis else (0, 0) for each in range(x.rank)], 0 if adds else 1)
    return g.scan(terms, axis, Value.__add__ if adds else Value.__mul__).slice(axis, step=step).cast(x.element)


@rule("LogCumSumExp")
def _log_cumulate(node: Node) -> Value:
    def log_add_exp(a: Value, b: Value) -> Value:
        top = g.maximum(a, b)
        return g.where(g.is_inf(top), top, top + g.log1p(g.exp(g.minimum(a, b) - top)))

    x = node.input(0)
    return g.scan(x.widened(), node["axis"], log_add_exp).cast(x.element)


@rule("TopK")
def _top_k(node: Node) -> tuple[Value, Value]:
    x, count = node.input(0), node.integer("k" if node.version == 1 else "K", least=0)
    axis = x.axis(node["axis"])
    if count > x.shape[axis]:
        raise ValueError(f"cannot take {count} of {x.shape[axis]} elements")
    values, positions = g.sort(x, axis, descending=node["largest"] != 0)
    return values.slice(axis, 0, count), positions.slice(axis, 0, count)
