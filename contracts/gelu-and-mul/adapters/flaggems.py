# SPDX-License-Identifier: Apache-2.0
import flag_gems


def run(x):
    return flag_gems.gelu_and_mul(*x.chunk(2, -1), approximate="tanh")
