"""A tiny Llama, with made-up results for its step from a GPU that does not exist."""

from collections import defaultdict

from mirror.contracts import load_contracts
from planning.calls import performers
from planning.configs import read_architecture
from planning.steps import Serving, Step
from tests.helpers.contracts import copy_contract, made_up, write_results

TINY = {
    "model_type": "llama",
    "num_hidden_layers": 2,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 200,
}
# Each call's time is 1,000 ns with PyTorch. These others are set against it.
RIVALS = {
    "First norm": [("liger", 990)],
    "Residual and norm": [("flashinfer", 250), ("liger", "incorrect_numerical")],
    "Down projection": [("tilegym", 500), ("torch-compile", 800)],
}


def load_tiny_model(root, config=TINY, dtype="bf16", modes=("graph",), rivals=RIVALS):
    """Load results for one decode step of one sequence with 32 cached tokens."""
    calls = defaultdict(list)
    for call in Step(read_architecture(config), Serving(context=32, dtype=dtype)).calls:
        for contract in performers(call):
            calls[contract.name].append(call)
    copy_contract(root, "attention-prefill")
    for name, of_contract in calls.items():
        contract = copy_contract(root, name)
        results = [
            made_up(contract, adapter, call.case_in(contract.contract), outcome, mode)
            for mode in modes
            for call in of_contract
            for adapter, outcome in [("pytorch", 1000), *rivals.get(call.role, [])]
        ]
        for result in results:
            result["software"]["packages"].pop("torch", None)
        write_results(contract, results)
    assert load_contracts(root).skips == []
