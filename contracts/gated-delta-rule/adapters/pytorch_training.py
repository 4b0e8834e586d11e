# SPDX-License-Identifier: Apache-2.0
import torch
import torch.nn.functional as F

CHUNK_TOKENS = 64


def run(q, k, v, g, beta, initial_state):
    (tokens, v_heads, head_dim), dtype = v.shape[1:], v.dtype
    size = min(CHUNK_TOKENS, tokens)

    def in_chunks(x):
        """Return [chunks, batch, v_heads, size, width]. Zeros at the end change no state."""
        x = x.float().repeat_interleave(v_heads // x.shape[2], 2)
        x = F.pad(x, (0, 0, 0, 0, 0, -tokens % size))
        return x.unflatten(1, (-1, size)).permute(1, 0, 3, 2, 4).contiguous()

    q, k, v, g, beta = map(in_chunks, (q, k, v, g[..., None], beta[..., None]))
    g = g.cumsum(-2)
    # How much of each earlier token's write is left at each token.
    left = (g - g.mT).tril().exp().tril()
    # A token's write depends on the earlier writes of its chunk, and on the state before it.
    overlaps, sides = beta * (k @ k.mT) * left, beta * torch.cat([v, k * g.exp()], -1)
    solved = torch.linalg.solve_triangular(overlaps, sides, upper=False, unitriangular=True)
    last = g[..., -1:, :]
    states, writes = [initial_state], []
    for values, keys, decay, faded_keys in zip(
        *solved.chunk(2, -1), last.exp(), k * (last - g).exp(), strict=True
    ):
        writes.append(values - keys @ states[-1].mT)
        states.append(torch.addcmul(writes[-1].mT @ faded_keys, states[-1], decay))
    output = (q * g.exp()) @ torch.stack(states[:-1]).mT + (q @ k.mT * left) @ torch.stack(writes)
    output = output.permute(1, 0, 3, 2, 4).flatten(1, 2)[:, :tokens]
    return (output * head_dim**-0.5).to(dtype).contiguous(), states[-1]
