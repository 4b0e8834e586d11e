# SPDX-License-Identifier: Apache-2.0
import torch
from torch.nn.attention.varlen import AuxRequest, varlen_attn

OPTIONS = ["window", "sinks", "mask", "prefix", "lengths"]


def setup(batch, tokens, prefix, starts):
    """Return where each prompt's queries and keys start, and the most that any has."""
    if starts is not None:
        longest = int(starts.diff().max())
        return starts, starts, longest, longest
    prompts = torch.arange(batch + 1, dtype=torch.int32, device="cuda")
    return prompts * tokens, prompts * (prefix + tokens), tokens, prefix + tokens


def run(q, k, v, state, window=0, sinks=None, mask="causal", starts=None):
    output, lse = varlen_attn(
        *(x.flatten(0, 1) for x in (q, k, v)),
        *state,
        window_size=(window - 1, 0 if mask == "causal" else -1),
        return_aux=AuxRequest(lse=True),
    )
    if sinks is not None:
        output *= (lse.T - sinks).sigmoid()[..., None]
    return output.view(q.shape)
