"""Arithmetic and conditions over a case's axes, such as stated work. Never `eval`."""

import ast
import operator
import threading
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

MAX_EXPONENT = 8
MAX_LENGTH = 500
# Far above any kernel's work. Much more would overflow the float of a rate.
MAX_RESULT = 10**30
# Before Python 3.11.8, threads that parse at the same time may raise a SystemError.
# It lies here because dispatch packages copy this file, which can import nothing of ours.
PARSER_LOCK = threading.RLock()


def _power(base: float, exponent: float) -> Any:
    if abs(exponent) > MAX_EXPONENT or abs(base) > 2**64:
        raise ValueError("a power in it is too large")
    return base**exponent


OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.BitAnd: operator.and_,
}
COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


@lru_cache(maxsize=1024)
def _parsed(expression: str) -> ast.expr:
    with PARSER_LOCK:
        return ast.parse(expression.strip(), mode="eval").body  # noqa: TID251


def evaluate(expression: str, axes: Mapping[str, Any]) -> int:
    try:
        result = int(value_of(expression, axes))
    except ArithmeticError as error:
        raise ValueError(f"cannot evaluate {expression!r}: {error}") from None
    if abs(result) > MAX_RESULT:
        raise ValueError(f"cannot evaluate {expression!r}: its result is too large")
    return result


def value_of(expression: str, axes: Mapping[str, Any]) -> Any:
    """Leave the result as it is, so that a compiler's symbolic sizes stay symbolic."""

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int() | float()):
                return node.value
            case ast.Name(id=name) if not isinstance(axes.get(name), str | list | dict | None):
                return axes[name]
            case ast.UnaryOp(op=ast.USub()):
                return -value(node.operand)
            case ast.BinOp() if type(node.op) in OPERATORS:
                return OPERATORS[type(node.op)](value(node.left), value(node.right))
            case ast.UnaryOp(op=ast.Not()):
                return not value(node.operand)
            case ast.IfExp():
                return value(node.body if value(node.test) else node.orelse)
            case ast.Call(func=ast.Name(id="min" | "max" as name), args=[left, right], keywords=[]):
                return (min if name == "min" else max)(value(left), value(right))
            case ast.BoolOp(op=both, values=parts):
                return (all if isinstance(both, ast.And) else any)(map(value, parts))
            case ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[ast.Tuple(elts=choices)]):
                is_in = comparable(node.left) in map(comparable, choices)
                return is_in == isinstance(node.ops[0], ast.In)
            case ast.Compare(ops=[sign], comparators=[right]) if type(sign) in COMPARISONS:
                return COMPARISONS[type(sign)](comparable(node.left), comparable(right))
        raise ValueError(f"{ast.unparse(node)!r} is neither a number, an axis nor arithmetic")

    def comparable(node: ast.expr) -> Any:
        """Text, such as a dtype, may be compared but takes part in no arithmetic."""
        match node:
            case ast.Constant(value=str(text)):
                return text
            case ast.Name(id=name) if isinstance(axes.get(name), str):
                return axes[name]
        return value(node)

    if len(expression) > MAX_LENGTH:
        raise ValueError(f"an expression may have at most {MAX_LENGTH} characters")
    try:
        return value(_parsed(expression))
    except (SyntaxError, ArithmeticError, TypeError, ValueError) as error:
        raise ValueError(f"cannot evaluate {expression!r}: {error}") from None
