# SPDX-License-Identifier: Apache-2.0
from flashinfer.prefill import single_prefill_with_kv_cache

OPTIONS = ["mask", "prefix"]


def run(q, k, v, mask="causal"):
    is_causal = mask == "causal"
    return single_prefill_with_kv_cache(q[0], k[0], v[0], causal=is_causal, backend="fa2")[None]
