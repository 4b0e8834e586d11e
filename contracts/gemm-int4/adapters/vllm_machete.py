# SPDX-License-Identifier: Apache-2.0
import torch
import vllm._C_stable_libtorch  # noqa: F401
from vllm.scalar_type import scalar_types

INT4 = scalar_types.uint4b8.id


def setup(weight, scales, group, dtype):
    packed = torch.ops._C.machete_prepack_B(weight.T, dtype, INT4, dtype)
    return packed, scales.T.contiguous(), group


def run(x, weight, scales, state):
    packed, by_group, group = state
    return torch.ops._C.machete_mm(x, packed, INT4, None, by_group, None, group, None, None, None)
