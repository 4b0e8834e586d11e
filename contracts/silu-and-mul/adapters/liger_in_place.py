# SPDX-License-Identifier: Apache-2.0
from liger_kernel.ops import LigerFusedGateUpSiLUMulFunction


def run(x):
    in_place = True
    return LigerFusedGateUpSiLUMulFunction.apply(x, in_place)
