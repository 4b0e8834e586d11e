# SPDX-License-Identifier: Apache-2.0
import flag_gems
import torch


def setup():
    return torch.ones(1, device="cuda")


def run(k, v, k_cache, v_cache, slots, state):
    flag_gems.reshape_and_cache_flash(k, v, k_cache, v_cache, slots, "auto", state, state)
    return k_cache, v_cache
