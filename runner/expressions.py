"""Integer arithmetic over a case's axes, for stated work and derived axes. Never `eval`."""

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Any

MAX_EXPONENT = 8
MAX_LENGTH = 500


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
}


def evaluate(expression: str, axes: Mapping[str, Any]) -> int:
    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int() | float()):
                return node.value
            case ast.Name(id=name) if isinstance(axes.get(name), int | float):
                return axes[name]
            case ast.UnaryOp(op=ast.USub()):
                return -value(node.operand)
            case ast.BinOp() if type(node.op) in OPERATORS:
                return OPERATORS[type(node.op)](value(node.left), value(node.right))
        raise ValueError(f"{ast.unparse(node)!r} is neither a number, an axis nor arithmetic")

    if len(expression) > MAX_LENGTH:
        raise ValueError(f"an expression may have at most {MAX_LENGTH} characters")
    try:
        return int(value(ast.parse(expression.strip(), mode="eval").body))
    except (SyntaxError, ArithmeticError, TypeError, ValueError) as error:
        raise ValueError(f"cannot evaluate {expression!r}: {error}") from None
