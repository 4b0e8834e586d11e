import pytest
import torch

from tests.helpers.judging import definition, task, tensor

ROWS, TOKENS = 16, 64
SAMPLES = {"samples": tensor(ROWS, dtype="int64")}


def sample(weights):
    return torch.multinomial(weights, 1)[:, 0]


def top(probs, k):
    return probs * (probs >= probs.topk(k).values[:, -1:])


def race(probs):
    """Another way to sample, which uses other random numbers."""
    return (probs / torch.empty_like(probs).exponential_()).argmax(-1)


def one_row_greedy(probs):
    return torch.cat([probs[:1].argmax(-1), sample(probs[1:])])


SAMPLERS = {
    "another algorithm": (lambda probs: race(top(probs, 20)), "passed"),
    "greedy": (lambda probs: probs.argmax(-1), "not distributed"),
    "uniform": (lambda probs: sample((top(probs, 20) > 0).float()), "not distributed"),
    "too cold": (lambda probs: sample(top(probs, 20) ** 2), "not distributed"),
    "one row greedy": (lambda probs: one_row_greedy(top(probs, 20)), "not distributed"),
    "no filter": (sample, "cannot be sampled"),
    "out of range": (lambda probs: sample(probs) + TOKENS, "cannot be sampled"),
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_token_sampler(judge, name):
    reference = """
        def run(probs, top_k):
            return torch.multinomial(probs * (probs >= probs.topk(top_k).values[:, -1:]), 1)[:, 0]
    """
    inputs = {"probs": tensor(ROWS, TOKENS), "top_k": {"shape": None, "dtype": "int32"}}
    workload = {"inputs": {"top_k": {"type": "scalar", "value": 20}}}
    problem = definition(reference, inputs, SAMPLES, op_type="sampling", workload=workload)
    kernel, expected = SAMPLERS[name]
    assert expected in judge(problem, lambda probs, top_k: kernel(probs))


def test_the_token_that_crosses_top_p_belongs_to_the_nucleus(judge):
    source = """
        def run(probs, top_p):
            ordered, order = probs.sort(descending=True)
            kept = ordered * (ordered.cumsum(-1) - ordered <= top_p)
            return order.gather(1, torch.multinomial(kept, 1))[:, 0]
    """
    inputs = {"probs": tensor(ROWS, 4), "top_p": {"shape": None, "dtype": "float32"}}
    workload = {"inputs": {"top_p": {"type": "scalar", "value": 0.5}}}
    problem = definition(source, inputs, SAMPLES, op_type="sampling", workload=workload)
    assert judge(problem, judge.oracle(problem).module.run) == "passed"
    assert "cannot be sampled" in judge(problem, lambda probs, top_p: sample(probs))


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (lambda x: race(x.softmax(-1)), "passed"),
        (lambda x: sample((x * 2).softmax(-1)), "not distributed"),
    ],
)
def test_a_sampler_that_only_its_reference_describes(judge, kernel, expected):
    reference = "def run(x):\n    return torch.multinomial(x.softmax(-1), 1)[:, 0]"
    assert expected in judge(definition(reference, {"x": tensor(ROWS, 8)}, SAMPLES), kernel)


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (lambda x: (x * (torch.rand_like(x) > 0.25) / 0.75, x + x), "passed"),
        (lambda x: (x * (torch.rand_like(x) > 0.4) / 0.75, x + x), "not distributed"),
        (lambda x: (x * (torch.rand_like(x) > 0.25), x + x), "not distributed"),
        (lambda x: (torch.dropout(x, 0.25, True), x), "twice"),
    ],
)
def test_dropout_beside_an_output_that_is_not_random(judge, kernel, expected):
    reference = "def run(x):\n    return torch.dropout(x, 0.25, True), x * 2"
    outputs = {"dropped": tensor(128), "twice": tensor(128)}
    assert expected in judge(definition(reference, {"x": tensor(128)}, outputs), kernel)


def test_a_checker_may_accept_a_large_samples_neighbour(judge):
    problem = task("""
        def generate_input(seed): return 2 * torch.randint(1 << 12, 1 << 20, [1])
        def ref_kernel(first): return first + torch.randint(64, [1])
        def check_implementation(first, output): return bool(first <= output < first + 64)
    """)
    assert judge(problem, lambda first: first + torch.randint(64, [1])) == "passed"
    assert judge(problem, lambda first: first + 64).startswith("incorrect_numerical")


def test_integers_beside_random_floats_stay_exact(judge):
    reference = "def run(x):\n    return torch.dropout(x, 0.5, True), x.argsort()"
    problem = definition(reference, {"x": tensor(ROWS)}, {"y": tensor(ROWS)} | SAMPLES)
    assert "match exactly" in judge(
        problem, lambda x: (torch.dropout(x, 0.5, True), (-x).argsort())
    )


def test_random_numbers_that_change_nothing_leave_the_check_exact(judge):
    reference = "def run(x):\n    torch.nn.Linear(2, 2)\n    return x.argsort()"
    problem = definition(reference, {"x": tensor(ROWS)}, SAMPLES)
    calls = iter(range(10**6))
    wrong_once = judge(problem, lambda x: x.argsort().roll(int(next(calls) == 3)))
    assert "integers must match exactly" in wrong_once
