# SPDX-License-Identifier: Apache-2.0
import torch
import vllm._C_stable_libtorch  # noqa: F401

OPTIONS = ["scales"]
BLOCK, LARGEST, MIN_MAGNITUDE = 128, 448.0, 1e-10


def run(x, scales="token"):
    tokens, hidden = x.shape
    q = x.new_empty(tokens, hidden, dtype=torch.float8_e4m3fn)
    if scales == "block":
        scale = x.new_empty(hidden // BLOCK, tokens, dtype=torch.float32)
        as_powers_of_two, is_transposed, is_padded = False, True, False
        torch.ops._C.per_token_group_fp8_quant(
            *(x, q, scale.T, BLOCK, MIN_MAGNITUDE, -LARGEST, LARGEST),
            *(as_powers_of_two, is_transposed, is_padded),
        )
    elif scales == "tensor":
        scale = x.new_empty(1, 1, dtype=torch.float32)
        torch.ops._C.dynamic_scaled_fp8_quant(q, x, scale)
    else:
        scale = x.new_empty(1, tokens, dtype=torch.float32)
        torch.ops._C.dynamic_per_token_scaled_fp8_quant(q, x, scale, None)
    return q, scale
