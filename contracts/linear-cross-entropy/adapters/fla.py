# SPDX-License-Identifier: Apache-2.0
from fla.modules.fused_linear_cross_entropy import fused_linear_cross_entropy_loss


def run(x, weight, labels):
    # By default the weight's gradient is a float32 product, which no tensor core runs.
    return fused_linear_cross_entropy_loss(x, labels, weight, accumulate_grad_in_fp32=False)
