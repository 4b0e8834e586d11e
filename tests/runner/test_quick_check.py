"""The quick check may doubt a right output, but never passes one that the exact check refuses."""

import pytest
import torch

from runner.formats.contract import outside_tolerance
from runner.formats.quick_check import QuickCheck
from runner.judge.memory import MemoryReading

TOLERANCE = {"relative": 0.02, "absolute": 0.005}
MIB = 1 << 20


def passes(got, want):
    flags = QuickCheck([(one,) for one in want], [TOLERANCE]).doubts([(one,) for one in got])
    return flags is not None and not any(flags)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize("shape", [(), (9,), (3, 9), (2, 3, 9)])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e3])
def test_it_passes_only_what_the_exact_check_does(dtype, shape, scale):
    torch.manual_seed(0)
    verdicts = set()
    for error in torch.linspace(0, 0.06, 60).tolist():
        want = (scale * torch.randn(3, *shape)).to(dtype)
        got = want.clone()
        got.view(-1)[-1] *= 1 + error
        pairs = zip(got, want.float(), strict=True)
        is_right = not any(outside_tolerance(*pair, TOLERANCE).any() for pair in pairs)
        verdicts.add((passes(got, want), is_right))
    assert (True, False) not in verdicts
    if scale >= 1:
        assert {(True, True), (False, False)} <= verdicts


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
def test_it_doubts_what_is_not_finite_on_either_side(value):
    right = torch.ones(2, 4)
    spoiled = right.clone()
    spoiled[1, 2] = value
    assert not any(passes(*pair) for pair in [(spoiled, right), (right, spoiled), (spoiled,) * 2])


def test_it_leaves_another_shape_or_dtype_to_the_exact_check():
    right = torch.ones(2, 4)
    assert not passes(right[:, :1], right)
    assert not passes(right.half(), right)


def test_a_claim_of_peak_memory_stands_only_if_it_explains_what_the_device_lost():
    assert MemoryReading(1000 * MIB, 1200 * MIB).peak_bytes == 1000 * MIB
    assert MemoryReading(1, 20 * MIB).peak_bytes == 1
    assert MemoryReading(1, 1200 * MIB).peak_bytes == 1200 * MIB
