# SPDX-License-Identifier: Apache-2.0
from liger_kernel.transformers.functional import liger_geglu


def run(x):
    # Liger copies each half to make it contiguous, and that is timed.
    return liger_geglu(*x.chunk(2, -1))
