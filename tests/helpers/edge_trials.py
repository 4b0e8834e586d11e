"""Takes a plain function through edge cases in this process, with no sandbox."""

import copy
import types
from functools import cache

import torch

from contests.folders import SHIPPED_DIR, read_folder
from runner.edge_cases.listing import edge_cases_of
from runner.edge_cases.trials import Trial
from runner.formats.contract import TORCH_DTYPES, call_by_name, conditional_values, dtype_of
from runner.options import conditional_inputs
from runner.result import Verdict


@cache
def shipped(contract):
    return read_folder(SHIPPED_DIR / contract)


def edge_cases(contract):
    return {edge.name: edge for edge in edge_cases_of(shipped(contract).problem)}


def module_of(source):
    module = types.ModuleType("loaded")
    exec(source, vars(module))
    return module


def pytorch_source(contract):
    return (SHIPPED_DIR / contract / "adapters/pytorch.py").read_text()


class FunctionCaller:
    """The kernel is an adapter's module, or a function whose float32 answer is rounded for it."""

    def __init__(self, kernel, definition):
        self.kernel, self.definition = kernel, definition

    def takes(self, case):
        return True

    def set_up(self, case, inputs, edge_name):
        self.case, self.state = case, {}
        known = case | inputs | conditional_values(self.definition, case)
        if setup := getattr(self.kernel, "setup", None):
            known["dtype"] = TORCH_DTYPES[case["dtype"]]
            self.state = {"state": call_by_name(setup, known)}

    def call(self, inputs, repeated=None):
        given = dict(inputs)
        for name, spec in self.definition["inputs"].items():
            if name in (repeated or {}):
                given[name] = torch.cat([given[name]] * repeated[name])
            elif spec.get("overwritten"):
                given[name] = copy.deepcopy(given[name])
        keywords = {n: given.pop(n) for n in conditional_inputs(self.definition) if n in given}
        answer = getattr(self.kernel, "run", self.kernel)(*given.values(), **keywords, **self.state)
        outputs = answer if isinstance(answer, tuple) else [answer]
        return [
            one.to(dtype_of(spec, self.case))
            for one, spec in zip(outputs, self.definition["outputs"].values(), strict=True)
        ]


def fault_of(contract, kernel, edge_name, dtype, seed=0, int32_elements=2**31, **axes):
    """Return the case and the reason of the first wrong answer, or None."""
    problem, edge = shipped(contract).problem, edge_cases(contract)[edge_name]
    modules = tuple(module_of(problem.files[name]) for name in ("reference.py", "edge_cases.py"))
    modules[1].INT32_ELEMENTS = int32_elements
    for shape in edge.shapes:
        caller = FunctionCaller(kernel, problem.definition)
        case = shape | axes | {"dtype": dtype}
        trial = Trial(problem, modules, edge, case, caller, torch.device("cpu"), None)
        trial.seed = seed
        try:
            trial.run()
        except Verdict as verdict:
            assert verdict.status.startswith("incorrect"), (edge_name, verdict.reason)
            return trial.case, verdict.reason
    return None
