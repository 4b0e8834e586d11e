"""Writes the Python files of a dispatch package."""

import keyword
import re
from collections.abc import Iterable, Sequence
from itertools import combinations
from pathlib import Path

import runner
from contests.facts import ContractArgument, ContractAxis
from contests.folders import shipped_names
from planning.dispatch import setups
from planning.dispatch.fetching import ShippedKernel, Table
from planning.dispatch.schema import DispatchRow
from runner.errors import InputError

TEMPLATES = Path(__file__).parent
# The package names dtypes, reads formulas and compiles kernels with the code that the runner used.
RUNNER = Path(runner.__file__).parent

INIT_OPENING = '''\
# SPDX-License-Identifier: Apache-2.0
"""Kernels for inference, chosen by their measured time in `{mode}` mode.

Each function calls the winner of the nearest measured case, which `_winners.py` lists. `report()`
says what each call took. The first call of a shape imports and compiles, so make one before you
capture a CUDA graph.
"""

import inspect

import torch
from torch import is_grad_enabled
from torch.compiler import is_compiling

from . import _dispatch, _winners


def apply(model):
    """Put the kernels into a model of `transformers`, once it is on its device.

    Return the parts that it left alone, each with the reason.
    """
    from . import _apply

    return _apply.apply(model)


def report():
    """Return each kind of call so far: its `function`, `case` and `mode`, the `kernel` that it
    took, whether that `is_fallback`, and `why`.
    """
    return [dict(entry) for entry in _dispatch.CALLS.values()]


def prepare(function, *arguments, **keywords):
    """Return the winner for arguments like these, with its setup done. Call it with the inputs.

    Some kernels first rearrange a weight, or plan over a page table. A plain call cannot know
    that those are unchanged, so it takes the fastest kernel that needs no such setup.

    With other shapes or static inputs, or once one was written to, the result makes a plain call.
    Prepare once for each layer, outside a CUDA graph, and again when a static input changes.
    """
    call = inspect.signature(function).bind(*arguments, **keywords)
    call.apply_defaults()
    return getattr(_winners, function.__name__.upper()).prepare(function, call.args)
'''

WINNERS_OPENING = '''\
# SPDX-License-Identifier: Apache-2.0
"""Each function's signature, its kernels, and their times on each measured case."""

from torch import is_grad_enabled

from ._checking import Argument, Axis
from ._choosing import Kernel, Row
from ._dispatch import Contract
from ._loading import Source
'''


def python_files(tables: Sequence[Table], mode: str) -> dict[str, bytes]:
    kernels = kernels_of(tables)
    winners = [WINNERS_OPENING, *map(_winners, tables), _performers(tables)]
    functions = [INIT_OPENING.format(mode=mode), *map(_function, tables)]
    files = {
        "__init__.py": "\n\n".join(functions).encode(),
        "_winners.py": "\n".join(winners).encode(),
        "_dtypes.py": (RUNNER / "dtypes.py").read_bytes(),
        "_expressions.py": (RUNNER / "expressions.py").read_bytes(),
        "kernels/__init__.py": b"",
    }
    for name in ("apply", "checking", "choosing", "dispatch", "loading", "operators"):
        files[f"_{name}.py"] = (TEMPLATES / f"{name}.py.txt").read_bytes()
    if any(kernel.binding != "python" for kernel in kernels):
        files["_building.py"] = (RUNNER / "candidate/building.py").read_bytes()
    for table in tables:
        for part in ("declaration", "reference"):
            if text := table.served[part]:
                files[f"kernels/{_own_module(table, part)}.py"] = text.encode()
    for kernel in kernels:
        files |= {path_of(kernel, path): content for path, content in kernel.files.items()}
    return files


def kernels_of(tables: Sequence[Table]) -> list[ShippedKernel]:
    return sorted((kernel for table in tables for kernel in table.kernels), key=path_of)


def path_of(kernel: ShippedKernel, path: str = "") -> str:
    """Return where the package keeps one of a kernel's files, by default that of its entry."""
    ending = ".py" if kernel.is_one_module else f"/{path or kernel.dossier.interface.source_path}"
    return f"kernels/{_module(kernel.slug)}{ending}"


def function_name(table: Table) -> str:
    return _identifier(table.served["name"].replace("-", "_"))


def _module(slug: str) -> str:
    return slug.replace("-", "_").replace(".", "__")


def _own_module(table: Table, part: str) -> str:
    """Name the module of a declaration or a reference. No kernel's starts with `_`."""
    return f"_{function_name(table)}_{part}"


def _source(kernel: ShippedKernel) -> str:
    interface = kernel.dossier.interface
    arguments: list[object] = [_module(kernel.slug), interface.symbol]
    if not kernel.is_one_module:
        arguments += [
            interface.source_path,
            kernel.binding,
            interface.entry_options.compile_options,
        ]
    return f"Source({', '.join(map(repr, arguments))})"


def _parameters(table: Table) -> dict[str, str]:
    """Return each with what follows its name in the function's signature."""
    signature = table.served["signature"]
    inputs = signature["inputs"]
    parameters = {one["name"]: "" for one in inputs if not one["when"]}
    # If the signature fixes every input's dtype, the caller gives the case's.
    if not any(one["shape"] is not None and one["dtype"] is None for one in inputs):
        parameters["dtype"] = "=torch.bfloat16"
    parameters |= {one["name"]: "=None" for one in inputs if one["when"]}
    # The caller also names any axis that the inputs do not show.
    formulas = [(one["name"], one["shape"], one["when"], one["dtypeWhen"]) for one in inputs]
    shown = re.findall(r"\w+", str(formulas))
    parameters |= {one["name"]: "=None" for one in signature["axes"] if one["name"] not in shown}
    return {_identifier(name): default for name, default in parameters.items()}


def _function(table: Table) -> str:
    name, signature = function_name(table), table.served["signature"]
    parameters, inputs = _parameters(table), [one["name"] for one in signature["inputs"]]
    outputs = ", ".join(one["name"] for one in signature["outputs"])
    meanings = {one["name"]: _meaning(one) for one in signature["axes"]} | {"dtype": "the case's"}
    # These inputs are just the value of the axis of their name.
    options = {one["name"] for one in signature["inputs"] if one["shape"] is None} & meanings.keys()
    about = [
        f"{table.served['title']}. Returns {outputs}.",
        "",
        *(_described(one) for one in signature["inputs"] if one["name"] not in options),
        *(f"{one}: {meanings[one]}" for one in parameters if one in options or one not in inputs),
    ]
    if table.needs_prepare:
        about += ["", "A plain call misses winners that run only through `prepare`."]
    arguments = ", ".join(parameters)
    # The underscores keep these names apart from those of the inputs.
    lines = [
        f"def {name}({', '.join(one + default for one, default in parameters.items())}):",
        '    """' + _docstring_text(about[0]),
        *(f"    {_docstring_text(line)}".rstrip() for line in about[1:]),
        '    """',
        f"    _contract = _winners.{name.upper()}",
        "    if is_compiling():",
        f"        return _contract.operator({arguments})",
        "    # This is `_contract.key`, written out to save a call.",
        *_block("_key = (", _key_parts(table), ")", ending=""),
        "    _run = _contract.known.get(_key)",
        "    if _run is None:",
        f"        return _contract.learn(_key, {arguments})",
        f"    return _run({arguments})",
    ]
    return "\n".join(lines) + "\n"


def _key_parts(table: Table) -> list[str]:
    """Write the key of the cache of choices. A loop in it would slow every call."""
    signature, parameters = table.served["signature"], _parameters(table)
    inputs = {one["name"]: one for one in signature["inputs"]}
    axes = [one["name"] for one in signature["axes"]]
    parts, gradients = [], []
    for name in parameters:
        if name not in inputs or inputs[name]["shape"] is None:
            if name not in inputs or name in axes:
                parts.append(name)
            elif inputs[name]["when"]:
                parts.append(f"{name} is None")
            continue
        layout = f"{name}.is_contiguous() or ({name}.stride(), {name}.data_ptr() % 16)"
        facts = f"{name}.shape, {name}.dtype, {name}.device, {layout}"
        if inputs[name]["dtype"] is None:
            # Kernels load these 16 bytes at a time, and a contiguous view may start anywhere.
            facts += f", {name}.storage_offset() % 8"
        is_conditional = inputs[name]["when"]
        parts.append(f"{name} is None or ({facts})" if is_conditional else facts)
        is_given = f"{name} is not None and " if is_conditional else ""
        if not (inputs[name]["dtype"] or "").startswith(("int", "uint")):
            gradients.append(f"{is_given}{name}.requires_grad")
    # A kernel may be proven on the gradients of some inputs only.
    any_of, each_of = " or ".join(gradients), ", ".join(gradients)
    parts += [f"is_grad_enabled() and ({any_of}) and ({each_of})"] * bool(gradients)
    overwritten = [name for name, one in inputs.items() if one["overwritten"]]
    parts += [f"{a}.data_ptr() == {b}.data_ptr()" for a, b in combinations(overwritten, 2)]
    return parts


def _meaning(axis: ContractAxis) -> str:
    choices = ", ".join(map(repr, axis["choices"]))
    return axis["meaning"] + f" One of {choices}." * bool(choices)


def _described(argument: ContractArgument) -> str:
    shape, dtype = argument["shape"], argument["dtype"]
    facts = [
        "a number" if shape is None else f"[{', '.join(map(str, shape))}]",
        f"{dtype} if {argument['dtypeWhen']}" if argument["dtypeWhen"] else dtype,
        f"only if {argument['when']}" if argument["when"] else None,
        "static" if argument["static"] else None,
        "may be overwritten" if argument["overwritten"] else None,
    ]
    return f"{argument['name']}: {', '.join(filter(None, facts))}"


def _winners(table: Table) -> str:
    served, signature = table.served, table.served["signature"]
    declaration = f"Source({_own_module(table, 'declaration')!r})"
    kernels = {one.slug: _kernel(table, one) for one in table.kernels}
    fallbacks = [kernels.get(served["gpuFallback"] or ""), kernels.get(served["fallback"] or "")]
    if setups.binds(served["declaration"] or "", "run"):
        fallbacks.append(f"Kernel('PyTorch', {declaration})")
    elif served["reference"]:
        source = f"Source({_own_module(table, 'reference')!r}, 'reference')"
        fallbacks.append(f"Kernel('the reference', {source})")
    lines = [
        f"{function_name(table).upper()} = Contract(",
        f"    name={function_name(table)!r},",
        f"    parameters={[*_parameters(table)]!r},",
        *_block("axes={", [_axis(one, served["trafficAxes"]) for one in signature["axes"]], "}"),
        *_block("inputs={", map(_argument, signature["inputs"]), "}"),
        *_block("outputs={", map(_argument, signature["outputs"]), "}"),
        f"    requires={signature['requires']!r},",
        f"    met_when={served['metWhen']!r},",
        *_block(f"key=lambda {', '.join(_parameters(table))}: (", _key_parts(table), ")"),
        f"    declaration={declaration if served['declaration'] else None},",
        f"    is_random={setups.value_of(served['declaration'] or '', 'IS_RANDOM') is True},",
        *_block("fallbacks=[", filter(None, fallbacks), "]"),
        *_block("kernels=[", kernels.values(), "]"),
        "    rows={",
    ]
    for mode, rows in table.rows.items():
        lines += [f"    {line}" for line in _block(f"{mode!r}: [", map(_row, rows), "]")]
    return "\n".join([*lines, "    },", ")"]) + "\n"


def _performers(tables: Sequence[Table]) -> str:
    """`apply` knows the signatures of our own contracts, and of no others."""
    ours = [t for t in tables if t.served["operation"] and t.served["name"] in shipped_names()]
    lines = [f"    {t.served['operation']!r}: {function_name(t).upper()}," for t in ours]
    return "\n".join(
        ["# What `apply` calls for each operation.", "PERFORMERS = {", *lines, "}", ""]
    )


def _block(opening: str, items: Iterable[str], closing: str, ending: str = ",") -> list[str]:
    return [f"    {opening}", *(f"        {item}," for item in items), f"    {closing}{ending}"]


def _keywords(**facts: object) -> str:
    """Leave out those that have their usual value. A shape of no dimensions is not that."""
    kept = {name: one for name, one in facts.items() if one or (name == "shape" and one == [])}
    return ", ".join(f"{name}={one!r}" for name, one in kept.items())


def _axis(axis: ContractAxis, traffic: Sequence[str]) -> str:
    facts = _keywords(choices=axis["choices"], traffic=axis["name"] in traffic)
    default = "" if axis["default"] is None else f"default={axis['default']!r}"
    return f"{axis['name']!r}: Axis({', '.join(filter(None, [default, facts]))})"


def _argument(argument: ContractArgument) -> str:
    facts = dict(argument)
    name, facts["dtype_when"] = facts.pop("name"), facts.pop("dtypeWhen")
    return f"{name!r}: Argument({_keywords(**facts)})"


def _kernel(table: Table, kernel: ShippedKernel) -> str:
    picks = {
        (row["device"], row["case"]["dtype"]): pick
        for rows in table.rows.values()
        for row in rows
        for pick in row["ranking"]
        if pick["kernel"] == kernel.slug
    }
    limits = {where: [one["name"] for one in pick["limits"]] for where, pick in picks.items()}
    proven_on = {
        where: [*pick["provenOn"], *(f"the gradient of {name}" for name in pick["gradients"])]
        for where, pick in picks.items()
    }
    library = kernel.listed["library"]
    facts = _keywords(
        library=library and library["name"],
        supports=kernel.listed["supports"],
        needs_prepare=kernel.listed["needsPrepare"],
        keeps=kernel.listed["keeps"],
        is_compiled=library and any(b"@torch.compile" in one for one in kernel.files.values()),
        proven_on={where: names for where, names in proven_on.items() if names},
        limits={where: names for where, names in limits.items() if names},
    )
    return f"Kernel({kernel.slug!r}, {_source(kernel)}, {facts})"


def _row(row: DispatchRow) -> str:
    times_us = {one["kernel"]: round(one["medianNs"] / 1000, 1) for one in row["ranking"]}
    return f"Row({row['device']!r}, {row['case']!r}, {times_us!r})"


def _identifier(name: str) -> str:
    if not name.isidentifier() or keyword.iskeyword(name):
        raise InputError(f"The server names a function or an argument {name!r}, as Python cannot.")
    return name


def _docstring_text(text: str) -> str:
    """Replace what could end a docstring, so that a server's text cannot become code."""
    return "".join(c if c.isprintable() and c not in '"\\' else "?" for c in text)
