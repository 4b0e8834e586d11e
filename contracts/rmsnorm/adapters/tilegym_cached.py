# SPDX-License-Identifier: Apache-2.0
from tilegym.ops import rms_norm


def run(x, weight, eps):
    # It reads a row once. TileGym never chooses this mode by itself.
    return rms_norm(x, weight.shape, weight, eps, mode="multi_wave_cached")
