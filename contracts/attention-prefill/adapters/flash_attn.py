# SPDX-License-Identifier: Apache-2.0
from flash_attn.cute import flash_attn_func


def run(q, k, v):
    output, _lse = flash_attn_func(q, k, v, causal=True)
    return output
