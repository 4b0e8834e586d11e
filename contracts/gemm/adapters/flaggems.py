# SPDX-License-Identifier: Apache-2.0
import flag_gems


def run(x, weight):
    # On Hopper, FlagGems puts its TMA kernel under this name.
    return flag_gems.mm(x, weight.T)
