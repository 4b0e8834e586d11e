# SPDX-License-Identifier: Apache-2.0
import torch
import vllm._C_stable_libtorch  # noqa: F401 (it registers torch.ops._C)


def setup(cos_sin_cache, dtype):
    # vLLM keeps the cache in the model's dtype.
    return cos_sin_cache.to(dtype)


def run(q, k, positions, cos, sin, cos_sin_cache, state):
    torch.ops._C.rotary_embedding(positions, q, k, q.shape[-1], state, is_neox=True)
    return q, k
