# SPDX-License-Identifier: Apache-2.0
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

OPTIONS = ["mask", "value_dim"]


def run(q, k, v, mask="causal"):
    q, k, v = q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)
    is_causal = mask == "causal"
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        output = F.scaled_dot_product_attention(q, k, v, is_causal=is_causal, enable_gqa=True)
    return output.transpose(1, 2).contiguous()
