"""Takes a kernel through a contract's training pass in this process, with no sandbox."""

import types

import torch

from runner.edge_cases.listing import edge_cases_of
from runner.edge_cases.trials import Trial
from runner.formats.contract import TORCH_DTYPES, conditional_values
from runner.formats.training import TrainingOracle, backward_values, reference_for
from runner.result import Verdict
from runner.spec import Case, Entry
from tests.helpers.edge_trials import module_of, shipped

CPU = torch.device("cpu")


def in_training(contract):
    return shipped(contract).in_pass("training")


def bound(kernel, static):
    """The kernel is an adapter's module, or its `run`."""
    module = types.SimpleNamespace(run=kernel) if callable(kernel) else kernel
    return TrainingOracle.bind(module, None, Entry("adapter.py", "run"), [static])[0]


def copied(values):
    return [one.clone() if torch.is_tensor(one) else one for one in values]


def timed_call_fault(contract, kernel, case):
    """Judge one call as a timed one is judged. Return why it is wrong, or None."""
    folder = in_training(contract)
    oracle, case = (
        TrainingOracle(folder.problem, folder.path, CPU),
        Case(folder.contract.case(case)),
    )
    data = oracle.generate(case)
    outputs = bound(kernel, oracle.static_inputs(case))(copied(data))
    return oracle.mismatch(case, data, outputs, oracle.reference(data))


class TrainingCaller:
    def __init__(self, kernel, problem):
        self.kernel, self.problem = kernel, problem

    def takes(self, case):
        return True

    def set_up(self, case, inputs, edge_name):
        static = case | inputs | {"dtype": TORCH_DTYPES[case["dtype"]]}
        static |= conditional_values(self.problem.definition, case)
        static |= backward_values(self.problem, edge_name)
        self.run = bound(self.kernel, static)

    def call(self, inputs, repeated=None):
        return self.run(copied(map(inputs.get, self.problem.definition["inputs"])))


def edge_faults(contract, kernel, dtype, seed=0):
    """Return the reason for each required edge case that does not end as right."""
    folder, faults = in_training(contract), {}
    problem = folder.problem
    forward, own = (module_of(problem.files[name]) for name in ("reference.py", "edge_cases.py"))
    modules = reference_for(problem, folder.path, forward), own
    for edge in (one for one in edge_cases_of(problem) if one.required):
        for shape in edge.shapes:
            caller = TrainingCaller(kernel, problem)
            trial = Trial(problem, modules, edge, shape | {"dtype": dtype}, caller, CPU, None)
            trial.seed = seed
            try:
                trial.run()
            except Verdict as verdict:
                faults[edge.name] = verdict.reason
    return faults
