# SPDX-License-Identifier: Apache-2.0
import torch
import vllm._C_stable_libtorch  # noqa: F401 (it registers torch.ops._C_cache_ops)

OPTIONS = ["cache"]


def setup(k_scale, v_scale):
    scales = (torch.tensor(scale or 1.0, device="cuda") for scale in (k_scale, v_scale))
    return "fp8" if k_scale else "auto", *scales


def run(k, v, k_cache, v_cache, slots, state, k_scale=None, v_scale=None):
    torch.ops._C_cache_ops.reshape_and_cache_flash(k, v, k_cache, v_cache, slots, *state)
    return k_cache, v_cache
