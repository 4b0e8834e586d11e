# SPDX-License-Identifier: Apache-2.0
import torch
from flashinfer.sampling import top_k_top_p_sampling_from_probs, top_p_sampling_from_probs

OPTIONS = ["top_k"]
# Random numbers to set aside for each row of a call.
DRAWS = 32


def setup():
    # With the generator's state on the device, a replayed CUDA graph draws new samples.
    seed = torch.randint(2**62, (1,), device="cuda")
    return seed, torch.zeros_like(seed)


def run(probabilities, top_p, state, top_k=0):
    seed, offset = state
    offset += DRAWS
    if top_k:
        return top_k_top_p_sampling_from_probs(
            probabilities, top_k, top_p, seed=seed, offset=offset
        )
    return top_p_sampling_from_probs(probabilities, top_p, seed=seed, offset=offset)
