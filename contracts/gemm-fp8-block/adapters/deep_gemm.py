# SPDX-License-Identifier: Apache-2.0
from vllm.third_party import deep_gemm


def setup(dtype):
    # As vLLM does. A kernel may then start while the one before it ends.
    deep_gemm.set_pdl(True)
    return dtype


def run(x, weight, x_scale, weight_scale, state):
    y = x.new_empty(x.shape[0], weight.shape[0], dtype=state)
    deep_gemm.fp8_gemm_nt((x, x_scale.T), (weight, weight_scale), y)
    return y
