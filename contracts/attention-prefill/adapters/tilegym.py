# SPDX-License-Identifier: Apache-2.0
import cuda.tile as ct
import torch
from tilegym.suites.flashinfer.ops import prefill_attention_kv_ragged

# Without a mask, its kernel would count the padding of the last tile of keys.
OPTIONS = ["value_dim", "lengths"]
# TileGym's tuner drops a tile size that takes over 5 s to compile, as its best ones may.
compiler_timeout = ct.compiler_timeout
ct.compiler_timeout = lambda seconds: compiler_timeout(60)


def setup(batch, tokens, q_heads, starts):
    if starts is None:
        starts = tokens * torch.arange(batch + 1, dtype=torch.int32, device="cuda")
    lengths = starts.diff()
    return {
        "actual_seq_lens_q": lengths,
        "actual_seq_lens_kv": lengths,
        "actual_seq_offset": starts,
        "num_batch": batch,
        "max_seq_len": int(lengths.max()),
        "out_lse": torch.empty(batch * tokens, q_heads, device="cuda"),
    }


def run(q, k, v, state, starts=None):
    output, _lse = prefill_attention_kv_ragged(
        *(x.flatten(0, 1) for x in (q, k, v)),
        **state,
        block_tables=None,
        k_scale=q.shape[-1] ** -0.5,
        v_scale=1.0,
    )
    return output.unflatten(0, q.shape[:2])
