"""Writes a script that calls a vendored kernel once, on the first case that its problem times.

Names and values come from strangers, so each enters the script as a literal or an identifier.
"""

import ast
import keyword
import sys
from pathlib import PurePosixPath

from runner.dtypes import DTYPES
from runner.expressions import evaluate
from runner.options import arguments_text
from runner.python_syntax import PARSE_ERRORS, parse_python
from runner.spec import CPP_SUFFIXES, NATIVE_SUFFIXES, Json, Kernel, Problem

MAX_PARSED_BYTES = 256 << 10
# A kernel's file with one of these names would lose to the module that is already imported.
TAKEN_NAMES = {*sys.stdlib_module_names, "example", "reference", "torch", "triton"}
OPENING = """\
import sys
from pathlib import Path

import torch

VENDORED = Path(__file__).resolve().parents[1]
sys.path.append(str(VENDORED))"""
DEVICE = 'device = "cuda" if torch.cuda.is_available() else "cpu"'
BY_NAME = '''\
def by_name(function, values):
    """Call a function with the values that it has parameters for."""
    wanted = inspect.signature(function).parameters
    return function(**{name: value for name, value in values.items() if name in wanted})
'''


def example_script(kernel: Kernel, problem: Problem) -> str | None:
    """Write the script, or return None if the problem does not describe a call fully enough."""
    calls = {
        "gpumode": _gpumode_call,
        "trace": _trace_call,
        "contract": _contract_call,
        "kernelbench": _model_call,
    }
    try:
        call = calls[problem.format](kernel, problem, f"kernel.{_name(kernel.entry.symbol)}")
    except (LookupError, TypeError, ValueError):
        return None
    return "\n".join([OPENING, *_loading(kernel), "", *call, "print(output)", ""])


def _name(text: str) -> str:
    if not _is_name(text):
        raise ValueError(text)
    return text


def _is_name(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)


def _loading(kernel: Kernel) -> list[str]:
    entry, path = kernel.entry, PurePosixPath(kernel.entry.path)
    if entry.binding != "python" or entry.path.endswith(NATIVE_SUFFIXES):
        return _building(kernel)
    stem = entry.path.removesuffix(".py")
    is_importable = path.suffix == ".py" and _is_name(stem) and stem not in TAKEN_NAMES
    if is_importable and len(kernel.files) == 1:
        return ["import kernel" if stem == "kernel" else f"import {stem} as kernel"]
    return [
        "from importlib import machinery, util",
        "",
        f"path = VENDORED / {entry.path!r}",
        "sys.path.append(str(path.parent))",
        'loader = machinery.SourceFileLoader("vendored", str(path))',
        "spec = util.spec_from_file_location(",
        '    "vendored", path, loader=loader, submodule_search_locations=[str(path.parent)]',
        ")",
        'kernel = sys.modules["vendored"] = util.module_from_spec(spec)',
        "loader.exec_module(kernel)",
    ]


def _building(kernel: Kernel) -> list[str]:
    def sources(suffixes: tuple[str, ...]) -> str:
        paths = sorted(path for path in kernel.files if path.endswith(suffixes))
        return f"[str(VENDORED / name) for name in {paths!r}]"

    options = kernel.entry.compile_options
    flags = [
        f"    extra_cflags={options.get('cflags', ['-O3'])!r},",
        f"    extra_cuda_cflags={options.get('cuda_cflags', ['-O3'])!r},",
        f"    extra_ldflags={options.get('ld_flags', [])!r},",
        "    extra_include_paths=[str(VENDORED)],",
        ")",
    ]
    if kernel.entry.binding == "tvm-ffi":
        return [
            *("import tvm_ffi.cpp", "", "library = tvm_ffi.cpp.build(", '    name="vendored",'),
            f"    cpp_files={sources(CPP_SUFFIXES)},",
            f"    cuda_files={sources(('.cu',))},",
            *flags,
            "kernel = tvm_ffi.load_module(library)",
        ]
    return [
        *("from torch.utils.cpp_extension import load", "", "kernel = load("),
        *('    name="vendored",', f"    sources={sources(NATIVE_SUFFIXES)},", *flags),
    ]


def _gpumode_call(kernel: Kernel, problem: Problem, function: str) -> list[str]:
    # Booleans arrive as text, as they do upstream and in the runner.
    arguments = ", ".join(
        f"{_name(name)}={(str(value) if isinstance(value, bool) else value)!r}"
        for name, value in problem.benchmarks[0].args.items()
    )
    return [
        "from reference import generate_input",
        "",
        f"data = generate_input({arguments})",
        f"output = {function}(data)",
    ]


def _model_call(kernel: Kernel, problem: Problem, function: str) -> list[str]:
    return [
        "from reference import get_init_inputs, get_inputs",
        "",
        DEVICE,
        f"model = {function}(*get_init_inputs()).to(device)",
        "inputs = [one.to(device) if torch.is_tensor(one) else one for one in get_inputs()]",
        "with torch.no_grad():",
        "    output = model(*inputs)",
    ]


def _contract_call(kernel: Kernel, problem: Problem, function: str) -> list[str]:
    assert problem.definition is not None
    case = problem.benchmarks[0].args
    axes = ", ".join(f"{_name(n)}={size!r}" for n, size in case.items() if n != "dtype")
    arguments = ", ".join(arguments_text(problem.definition, case, "values"))
    lines = ["import inspect", "", "import reference", "", "", BY_NAME, "", DEVICE]
    dtype = DTYPES[case["dtype"]].torch_name
    lines.append(f"values = dict({axes}, dtype=torch.{dtype}, device=device)")
    if any(one.get("static") for one in problem.definition["inputs"].values()):
        lines.append("values |= by_name(reference.static_inputs, values)")
    if _parameters(kernel, "setup") is not None:
        lines.append("state = by_name(kernel.setup, values)")
        if "state" in (_parameters(kernel, kernel.entry.symbol) or {}):
            arguments += ", state=state"
    return [
        *lines,
        "values |= by_name(reference.inputs, values)",
        f"output = {function}({arguments})",
    ]


def _trace_call(kernel: Kernel, problem: Problem, function: str) -> list[str]:
    definition, case = problem.definition or {}, problem.benchmarks[0]
    axes = definition["axes"]
    sizes = {name: axis["value"] for name, axis in axes.items() if axis["type"] == "const"}
    sizes |= case.args
    for name, axis in axes.items():
        if axis["type"] == "expr":
            sizes[name] = evaluate(axis["expression"], sizes)
    lines = [DEVICE, "inputs = {"]
    for name, tensor in definition["inputs"].items():
        lines.append(f"    {name!r}: {_trace_input(tensor, case.inputs.get(name, {}), sizes)}")
    lines.append("}")
    if not _takes_outputs(kernel, len(definition["inputs"])):
        return [*lines, f"output = {function}(*inputs.values())"]
    return [
        *lines,
        "output = {",
        *(f"    {n!r}: {_tensor('empty', t, sizes)}," for n, t in definition["outputs"].items()),
        "}",
        f"{function}(*inputs.values(), *output.values())",
    ]


def _trace_input(tensor: Json, source: Json, sizes: Json) -> str:
    if source.get("type") == "scalar":
        return f"{source['value']!r},"
    is_float = "float" in tensor["dtype"]
    if tensor["shape"] is None:
        return f"{1.0 if is_float else 1},  # The workload gives no value."
    if not is_float:
        return f"{_tensor('zeros', tensor, sizes)},  # Put real values here."
    drawn = _tensor("randn", tensor | {"dtype": "float32"}, sizes, with_dtype=False)
    return f"{drawn}.to(torch.{_name(tensor['dtype'])}),"


def _tensor(maker: str, tensor: Json, sizes: Json, *, with_dtype: bool = True) -> str:
    shape = [int(sizes.get(size, size)) for size in tensor["shape"] or []]
    dtype = f", dtype=torch.{_name(tensor['dtype'])}" * with_dtype
    return f"torch.{maker}({shape}{dtype}, device=device)"


def _takes_outputs(kernel: Kernel, input_count: int) -> bool:
    """Say whether the kernel takes output buffers. If it does not say, guess as the runner does."""
    if kernel.entry.destination_passing is not None:
        return kernel.entry.destination_passing
    required = sum((_parameters(kernel, kernel.entry.symbol) or {}).values())
    return kernel.entry.binding != "python" or required > input_count


def _parameters(kernel: Kernel, function: str) -> dict[str, bool] | None:
    """Return whether each parameter is required, or None if the entry's file lacks the function."""
    content = kernel.files[kernel.entry.path]
    if kernel.entry.binding != "python" or len(content) > MAX_PARSED_BYTES:
        return None
    try:
        statements = parse_python(content).body
    except PARSE_ERRORS:
        return None
    for node in reversed(statements):
        if isinstance(node, ast.FunctionDef) and node.name == function:
            named = [*node.args.posonlyargs, *node.args.args]
            required = len(named) - len(node.args.defaults)
            found = {one.arg: position < required for position, one in enumerate(named)}
            return found | {one.arg: False for one in node.args.kwonlyargs}
    return None
