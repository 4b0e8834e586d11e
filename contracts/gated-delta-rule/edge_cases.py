# SPDX-License-Identifier: Apache-2.0
import torch

# Two chunks, of which the second is not full.
CASES = [{"batch": 1, "tokens": 77, "k_heads": 16, "v_heads": 32, "head_dim": 128}]


def fast_decay(g):
    """Every `g` is -20, so a chunk's decay underflows, and dividing by it gives NaN."""
    g.fill_(-20)


def no_decay(g):
    """Every `g` is 0, so nothing is forgotten."""
    g.zero_()


def skipped_tokens(beta):
    """Every other `beta` is 0, as for padding, and the rest are 1."""
    beta[:, ::2] = 0
    beta[:, 1::2] = 1


def empty_state(initial_state):
    """The state is all zeros, as at the start of a prompt."""
    initial_state.zero_()


def large_values(v, initial_state, dtype):
    """Values and the state are large: about a million, or 100 in fp16."""
    for one in (v, initial_state):
        one *= 100 if dtype == torch.float16 else 1e6


def one_token(*, batch=3, tokens=1):
    """Each sequence has one new token, as in decode."""
