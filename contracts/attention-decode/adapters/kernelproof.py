# SPDX-License-Identifier: Apache-2.0
import torch
import triton
import triton.language as tl

OPTIONS = ["lengths"]
# A few sequences would leave most multiprocessors idle, so each is split among programs.
WANTED_PROGRAMS, MAX_SPLITS = 1024, 64
TILE_TOKENS = 64


@triton.jit(do_not_specialize=["table_width", "splits"])
def attend_to_a_part(
    q, k_cache, v_cache, page_table, lengths, parts, scale, table_width, splits,
    KV_HEADS: tl.constexpr, GROUP: tl.constexpr, HEAD_DIM: tl.constexpr, PAGE_SIZE: tl.constexpr,
    ROWS: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    """Store, for each query of one key head, its weighted sum, top score and sum of weights."""
    head, split = tl.program_id(0).to(tl.int64), tl.program_id(1)
    sequence, kv_head = head // KV_HEADS, head % KV_HEADS
    length = tl.load(lengths + sequence)
    share = tl.cdiv(tl.cdiv(length, splits), TILE) * TILE
    end = tl.minimum(length, (split + 1) * share)

    rows, dims = tl.arange(0, ROWS), tl.arange(0, HEAD_DIM)
    is_query, q_heads = rows < GROUP, head * GROUP + rows
    queries = tl.load(q + q_heads[:, None] * HEAD_DIM + dims, mask=is_query[:, None], other=0.0)
    top = tl.full([ROWS], -float("inf"), tl.float32)
    mass = tl.zeros([ROWS], tl.float32)
    total = tl.zeros([ROWS, HEAD_DIM], tl.float32)
    for start in range(split * share, end, TILE):
        tokens = start + tl.arange(0, TILE)
        used = tokens < end
        entries = page_table + sequence * table_width + tokens // PAGE_SIZE
        slots = tl.load(entries, mask=used, other=0).to(tl.int64) * PAGE_SIZE + tokens % PAGE_SIZE
        places = (slots * KV_HEADS + kv_head)[:, None] * HEAD_DIM + dims
        keys = tl.load(k_cache + places, mask=used[:, None], other=0.0)
        values = tl.load(v_cache + places, mask=used[:, None], other=0.0)
        scores = tl.where(used[None, :], tl.dot(queries, tl.trans(keys)) * scale, -float("inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, decay = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        mass = mass * decay + tl.sum(weights, 1)
        total = tl.dot(weights.to(values.dtype), values, total * decay[:, None])
        top = new_top

    part = parts + (q_heads * splits + split) * (HEAD_DIM + 16)
    tl.store(part[:, None] + dims, total, mask=is_query[:, None])
    tl.store(part + HEAD_DIM, top, mask=is_query)
    tl.store(part + HEAD_DIM + 1, mass, mask=is_query)


@triton.jit(do_not_specialize=["splits"])
def join_parts(parts, output, splits, HEAD_DIM: tl.constexpr, MAX_SPLITS: tl.constexpr):
    head, numbers = tl.program_id(0).to(tl.int64), tl.arange(0, MAX_SPLITS)
    dims, exists = tl.arange(0, HEAD_DIM), numbers < splits
    part = parts + (head * splits + numbers) * (HEAD_DIM + 16)
    tops = tl.load(part + HEAD_DIM, mask=exists, other=-float("inf"))
    masses = tl.load(part + HEAD_DIM + 1, mask=exists, other=0.0)
    totals = tl.load(part[:, None] + dims, mask=exists[:, None], other=0.0)
    shares = tl.where(tops == -float("inf"), 0.0, tl.exp(tops - tl.max(tops)))
    # A sequence of no tokens, which pads a batch, gets zeros.
    mass = tl.maximum(tl.sum(shares * masses), 1e-30)
    tl.store(output + head * HEAD_DIM + dims, tl.sum(totals * shares[:, None], 0) / mass)


def run(q, k_cache, v_cache, page_table, lengths):
    inputs = [one.contiguous() for one in (q, k_cache, v_cache, page_table, lengths)]
    (batch, q_heads, head_dim), (_, page_size, kv_heads, _) = q.shape, k_cache.shape
    group, table_width = q_heads // kv_heads, page_table.shape[1]
    tiles = -(-table_width * page_size // TILE_TOKENS)
    splits = max(min(WANTED_PROGRAMS // max(batch * kv_heads, 1), tiles, MAX_SPLITS), 1)
    # The 16 hold a part's two other numbers, and keep the next part aligned.
    parts = q.new_empty(batch, q_heads, splits, head_dim + 16, dtype=torch.float32)
    output = q.new_empty(q.shape)
    rows = max(1 << (group - 1).bit_length(), 16)
    attend_to_a_part[(batch * kv_heads, splits)](
        *inputs, parts, head_dim**-0.5, table_width, splits,
        kv_heads, group, head_dim, page_size, rows, TILE_TOKENS,
    )  # fmt: skip
    join_parts[(batch * q_heads,)](parts, output, splits, head_dim, MAX_SPLITS)
    return output
