# SPDX-License-Identifier: Apache-2.0
import torch

CASES = [{"batch": 1, "tokens": 333, "q_heads": 12, "kv_heads": 3, "head_dim": 128}]


def large_scores(q, k):
    """Every score lies near 270, so its exponential overflows unless the maximum is taken off."""
    q[..., 0] = 96
    k[..., 0] = 32


def very_negative_scores(q, k):
    """Every score is about -56,000, as massive activations make it, and below a mask of -50,000."""
    # Other terms would be lost to rounding beside this one.
    q.zero_()
    q[..., 0] = -448
    k[..., 0] = 1408


def steep_scores(q, k, tokens):
    """Scores rise by 470 along the prompt in half of the heads, and fall by as much in the rest."""
    q[:, :, ::2, 0] = 16
    q[:, :, 1::2, 0] = -16
    k[..., 0] = torch.arange(tokens, device=k.device)[:, None]


def equal_scores(q):
    """The queries are all zeros, so the answer is the mean of the values."""
    q.zero_()


def large_values(v, dtype):
    """Values are large and positive: about a million, or 10,000 in fp16."""
    v.abs_().mul_(8000 if dtype == torch.float16 else 1e6)


def outlier_in_the_future(v):
    """The last token's value is 30,000, so the least weight on it shows in earlier rows."""
    v[:, -1] = 30_000


def one_token(*, tokens=1):
    """The prompt has one token, whose answer is its own value."""


def outlier_before_the_window(v, *, window=100):
    """The first token's value is 30,000, so the least weight on it shows once it has passed."""
    v[:, 0] = 30_000


def window_longer_than_prompt(*, window=4096):
    """The window holds the whole prompt, and so hides nothing."""


def negative_sinks(*, sinks="learned"):
    """Every other sink is -30, and takes no weight."""
    sinks[::2] = -30


def outlier_without_mask(v, *, mask="none"):
    """The last token's value is 30,000, and with no mask every query sees it."""
    v[:, -1] = 30_000


def one_token_after_prefix(*, tokens=1, prefix=332):
    """One new token follows a cached prefix, and sees all of it."""


def one_token_prompts(starts, *, batch=3, lengths="mixed"):
    """Two prompts of one token come before a long one."""
    starts[1:3] = starts.new_tensor([1, 2])
