"""Writes a script that shows one edge case's fault, with only the kernel's library and PyTorch."""

import ast
import re
import textwrap
from functools import partial
from pathlib import Path

import runner.edge_cases
from contests.edge_script_templates import (
    CALL_IN_BETWEEN_LINE,
    CALL_WITH_MANY_ROWS,
    COMPARE,
    COMPARE_GRADIENTS,
    FINITE_GRADIENTS,
    SETUP_BEFORE_A_STEP,
    UNCHANGED,
    WITH_GRADIENTS,
    WITH_ROWS,
)
from runner.dtypes import DTYPES
from runner.edge_cases.definitions import Definitions
from runner.edge_cases.listing import (
    CALL_IN_BETWEEN,
    CHECK_CALLS,
    COMMON,
    GRADIENT_FACTORS,
    OVER_2_31,
    REPEATED_CALLS,
    TINY_GRADIENTS,
    UPDATED_WEIGHTS,
    EdgeCase,
    can_repeat_rows,
    has_many_right_answers,
    is_ill_conditioned,
    row_axis,
    row_dimensions,
    shapes_for,
    tolerance_of,
    trained_weights,
)
from runner.edge_cases.report import CHANGED_INPUT, EdgeReport, EdgeResult
from runner.options import absent_inputs, arguments_text, own_dtype
from runner.spec import (
    EDGE_CASES_FILE,
    GRADIENT_DEVIATION,
    REFERENCE_FILE,
    TRAINING_FILE,
    Json,
    Problem,
)

LAYOUTS = Definitions((Path(runner.edge_cases.__file__).parent / "layouts.py").read_bytes())

# These draw the usual rows, and then repeat or drop them.
RESIZED = ("no_rows", "repeatable_bits", "batch_invariant")


def edge_script(
    problem: Problem, edge: EdgeCase, report: EdgeReport, result: EdgeResult, kernel_source: str
) -> str:
    """`kernel_source` is one file that defines `run`. The script fails where the kernel does."""
    kernel = Definitions(kernel_source)
    writer = _Writer(problem, edge, result, kernel)
    body = writer.body(report["device"]["kind"])
    software = report["software"]
    versions = {"torch": software["torch"], **software.get("packages", {})}
    versions |= software.get("compilers", {})
    header = [
        f"{problem.name}: {edge.about}",
        f"Seen on {report['device']['name']}, with "
        + ", ".join(f"{name} {version}" for name, version in versions.items()),
        f"What came back: {result['reason']}",
    ]
    # Text from a result must not leave its comment.
    comments = "\n".join(f"# {' '.join(line.split())}" for line in header)
    needed = dict.fromkeys(["import torch", *filter(_is_import, writer.copied)])
    imports = "\n".join(line for line in needed if line not in kernel_source.splitlines())
    proof = "\n\n\n".join([*(text for text in writer.copied if not _is_import(text)), body])
    if Definitions(proof).own_names & kernel.own_names:
        # In a function, these names leave the kernel's alone.
        proof = f"def show_fault():\n{textwrap.indent(proof, '    ')}\n\n\nshow_fault()"
    parts = [f"{comments}\n{kernel_source.strip()}", imports, proof]
    return "\n\n\n".join(filter(None, parts)) + "\n"


def _is_import(statement: str) -> bool:
    return statement.startswith(("import ", "from "))


class _Writer:
    def __init__(
        self, problem: Problem, edge: EdgeCase, result: EdgeResult, kernel: Definitions
    ) -> None:
        assert problem.definition is not None and result["case"] is not None
        self._problem, self._edge, self._kernel = problem, edge, kernel
        self._case, self._seed = result["case"], result["seed"]
        self._reason = result["reason"] or ""
        self._definition, self._axis = problem.definition, row_axis(problem) or ""
        self._absent = absent_inputs(self._definition, self._case)
        specs = self._definition["inputs"].items()
        self._inputs = {name: spec for name, spec in specs if name not in self._absent}
        # A training call starts with its outputs' gradients, and returns its inputs' last.
        training = self._definition.get("training", {"gradients": [], "differentiable": []})
        self._gradients, self._differentiable = training["gradients"], training["differentiable"]
        self._grad_outputs = [*self._inputs][: len(self._differentiable)]
        outputs = [*self._definition["outputs"].items()]
        self._outputs = dict(outputs[: len(outputs) - len(self._gradients)])
        self._has_one_output = len(self._outputs) == 1
        self._reference = Definitions(problem.files[REFERENCE_FILE])
        self._own = Definitions(problem.files.get(EDGE_CASES_FILE, b""))
        # A call of over 2³¹ elements repeats a small one's rows, whose reference fits in memory.
        self._is_repeated = edge.name == OVER_2_31 and can_repeat_rows(problem, self._case)
        self._tested = "call_with_many_rows()" if self._is_repeated else "call(given)"
        # The statements of those files that the script needs.
        self.copied: list[str] = []

    def body(self, device_kind: str) -> str:
        values = {**self._case, "device": device_kind}
        if (self._edge.name in RESIZED or self._is_repeated) and (axis := self._axis):

            def was_drawn(shape: Json) -> bool:
                return all(self._case[n] == shape[n] for n in shape.keys() - {axis, "dtype"})

            values[axis] = shapes_for(self._problem, self._edge, was_drawn)[0][axis]
        values = {name: repr(value) for name, value in values.items() if name.isidentifier()}
        values["dtype"] = f"torch.{DTYPES[self._case['dtype']].torch_name}"
        lines = [f"{', '.join(values)} = {', '.join(values.values())}"]
        lines.append(f"torch.manual_seed({self._seed})")
        draws = [name for name in ("static_inputs", "inputs") if name in self._reference.functions]
        # An input that is named like an axis starts as that axis's value.
        if shared := [name for name in self._inputs if name in self._case]:
            lines.append(f"given = dict({', '.join(f'{name}={name}' for name in shared)})")
        for position, name in enumerate(draws):
            axes = {one: one for one in self._case if name == "static_inputs"}
            sign = "|=" if position or shared else "="
            lines.append(f"given {sign} {self._call(self._reference, name, **axes)}")
        lines += map(self._draw_gradient, self._grad_outputs)
        parts = ["\n".join([*lines, *self._changes()]), self._caller()]
        if self._is_repeated:
            count, rows = self._case[self._axis], int(values[self._axis])
            wrong = re.search(r"From row ([\d,]+):", self._reason)
            start = int(wrong[1].replace(",", "")) if wrong else count - rows
            dimensions = row_dimensions(self._inputs, self._axis, self._case)
            parts.append(WITH_ROWS.format(dimensions=dimensions))
            parts.append(CALL_WITH_MANY_ROWS.format(start=start, axis=self._axis, count=count))
        return "\n\n\n".join([*parts, "\n".join(self._checks())])

    def _draw_gradient(self, name: str) -> str:
        spec = self._inputs[name]
        shape = ", ".join(map(str, spec["shape"]))
        draw = f"normal_(std={GRADIENT_DEVIATION})" if shape else "uniform_(0.5, 2)"
        empty = f"torch.empty([{shape}], dtype={self._dtype(spec)}, device=device)"
        return f"given[{name!r}] = {empty}.{draw}"

    def _dtype(self, spec: Json) -> str:
        return f"torch.{name}" if (name := own_dtype(spec, self._case)) else "dtype"

    def _listed(self, call: str) -> str:
        return f"[{call}]" if self._has_one_output else call

    def _call(self, source: Definitions, function: str, **more: str) -> str:
        self.copied += [text for text in source.source_of([function]) if text not in self.copied]
        return self._call_text(source, function, **more)

    def _call_text(self, source: Definitions, function: str, **more: str) -> str:
        """Pass what the function has a parameter for, by position as far as that goes."""
        known = {name: name for name in (*self._case, "device")}
        known |= dict.fromkeys(self._absent, "None")
        if function in ("reference", "check", CHECK_CALLS):
            known = {name: text for name, text in known.items() if name not in self._absent}
        known |= {name: f"given[{name!r}]" for name in self._inputs} | more
        positional = [one.arg for one in source.functions[function].args.args]
        names = [name for name in source.parameters(function) if name in known]
        arguments = [
            known[name] if names[:count] == positional[:count] else f"{name}={known[name]}"
            for count, name in enumerate(names, 1)
        ]
        return f"{function}({', '.join(arguments)})"

    def _changes(self) -> list[str]:
        name = self._edge.name
        if name not in COMMON:
            nodes = ast.walk(self._own.functions[name])
            if any(isinstance(node, ast.Return) for node in nodes):
                return [f"given |= {self._call(self._own, name)} or {{}}"]
            return [self._call(self._own, name)]
        if name == TINY_GRADIENTS:
            factor = GRADIENT_FACTORS[self._case["dtype"]]
            return [f"given[{one!r}] *= {factor!r}" for one in self._grad_outputs]
        if name in LAYOUTS.functions:
            self.copied += LAYOUTS.source_of([name])
            moved = [
                n for n, one in self._inputs.items() if "shape" in one and not one.get("static")
            ]
            return [f"given |= {{name: {name}(given[name]) for name in {moved}}}"]
        return []

    def _caller(self) -> str:
        """It gives the kernel copies of what it may overwrite, in the same layout."""
        lines = ["def call(given):"]
        overwritten = [name for name, one in self._inputs.items() if one.get("overwritten")]
        if overwritten:
            lines.append(
                f"    given = given | copy.deepcopy({{n: given[n] for n in {overwritten}}})"
            )
            self.copied.append("import copy")
        arguments = arguments_text(self._definition, self._case, "given")
        arguments = arguments[len(self._grad_outputs) :]
        if "setup" in self._kernel.functions:
            state = self._call_text(self._kernel, "setup")
            if self._edge.calls > 1:
                lines.insert(0, f"state = {state}\n\n")
            else:
                if self._axis in self._kernel.parameters("setup"):
                    lines.append(f"    {self._axis} = len({arguments[0]})")
                if self._edge.name == UPDATED_WEIGHTS:
                    names = trained_weights(self._problem)
                    lines.append(SETUP_BEFORE_A_STEP.format(names=names, setup=state))
                else:
                    lines.append(f"    state = {state}")
            arguments += ["state=state"] * ("state" in self._kernel.parameters("run"))
        call = self._listed(f"run({', '.join(arguments)})")
        if self._gradients:
            call = f"with_gradients(lambda given: {call}, given)"
            self.copied.append(
                WITH_GRADIENTS.format(
                    in_between=self._line_in_between(),
                    names=self._gradients,
                    positions=self._differentiable,
                    grad_outputs=self._grad_outputs,
                )
            )
        return "\n".join([*lines, f"    return {call}"])

    def _checks(self) -> list[str]:
        name = self._edge.name
        if self._reason.startswith(CHANGED_INPUT):
            return [UNCHANGED.format(name=self._reason.split()[-1].removesuffix("."))]
        if name in RESIZED:
            return self._checks_of_rows()
        if name not in COMMON and CHECK_CALLS in self._own.functions:
            # A kernel may use one buffer for every call's output.
            output = "call(given)[0].clone()" if self._has_one_output else "call(given)"
            outputs = f"[{output} for _ in range({self._edge.calls})]"
            fault = self._call(self._own, CHECK_CALLS, outputs=outputs)
        elif has_many_right_answers(self._problem):
            output = self._tested + "[0]" * self._has_one_output
            fault = self._call(self._reference, "check", output=output)
        else:
            return self._comparison()
        return [f"fault = {fault}", "assert not fault, fault"]

    def _line_in_between(self) -> str:
        if self._edge.name != CALL_IN_BETWEEN:
            return ""
        weights = trained_weights(self._problem)
        return CALL_IN_BETWEEN_LINE.format(names=[n for n in self._gradients if n not in weights])

    def _comparison(self) -> list[str]:
        compare = partial(
            COMPARE.format,
            dtypes=", ".join(map(self._dtype, self._outputs.values())),
            **tolerance_of(self._problem, self._case["dtype"]),
        )
        if not self._gradients:
            return [f"expected = {self._expected()}", compare(outputs=self._tested)]
        count, last = len(self._outputs), [*self._definition["outputs"]][-1]
        tolerance = tolerance_of(self._problem, self._case["dtype"], last)
        return [
            f"right, found = {self._expected()}, {self._tested}",
            f"expected, expected_grads, grads = right[:{count}], right[{count}:], found[{count}:]",
            compare(outputs=f"found[:{count}]"),
            FINITE_GRADIENTS
            if is_ill_conditioned(self._problem, self._edge)
            else COMPARE_GRADIENTS.format(names=self._gradients, **tolerance),
        ]

    def _expected(self) -> str:
        own = Definitions(self._problem.files.get(TRAINING_FILE, b""))
        if "gradients" in own.functions:
            return self._call(own, "gradients")
        call = self._listed(self._call(self._reference, "reference"))
        if not self._gradients:
            return call
        widened = f"{{name: given[name].float() for name in {self._gradients}}}"
        return f"with_gradients(lambda given: {call}, given | {widened})"

    def _checks_of_rows(self) -> list[str]:
        dimensions = row_dimensions(self._inputs, self._axis, self._case)
        lines = [WITH_ROWS.format(dimensions=dimensions), "", ""] if self._axis else []
        lines += [f"given = with_rows({self._case[self._axis]})"] if self._axis else []
        same = "assert all(map(torch.equal, first, call({}))), 'The bits differ'"
        if self._edge.name == "no_rows":
            # A launch that failed unchecked raises only in the next one.
            empty = "assert all(len(output) == 0 for output in call(given))"
            return [*lines, empty, "print(torch.ones(1, device=device))"]
        if self._edge.name == "batch_invariant":
            first = "first = [output[:1].clone() for output in call(given)]"
            return [*lines, first, same.format("with_rows(1)")]
        return [
            *lines,
            "first = [output.clone() for output in call(given)]",
            f"for _ in range({REPEATED_CALLS['cuda']}):",
            f"    {same.format('given')}",
        ]
