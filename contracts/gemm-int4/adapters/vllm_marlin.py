# SPDX-License-Identifier: Apache-2.0
import torch
import vllm._C_stable_libtorch  # noqa: F401
from vllm.scalar_type import scalar_types


def setup(weight, scales, n, k):
    no_order = weight.new_empty(0)
    packed = torch.ops._C.gptq_marlin_repack(weight.T.contiguous(), no_order, k, n, 4, False)
    # Marlin reads the scales of each 64 outputs as a transposed 8 by 8 tile.
    tiled = scales.T.reshape(-1, 8, 8).mT.reshape(-1, n).contiguous()
    locks = weight.new_zeros(torch.cuda.get_device_properties(weight.device).multi_processor_count)
    return packed, tiled, locks


def run(x, weight, scales, state):
    (packed, tiled, locks), (m, k), n = state, x.shape, weight.shape[0]
    # No scales of activations, global scale, zero points or reordered features.
    unused = [None] * 5
    # As vLLM does by default, it adds partial sums in float32 and without atomics.
    is_k_full, use_atomic_add, use_fp32_reduce, is_zp_float = True, False, True, False
    return torch.ops._C.marlin_gemm(
        *(x, None, packed, None, tiled, *unused, locks, scalar_types.uint4b8.id, m, n, k),
        *(is_k_full, use_atomic_add, use_fp32_reduce, is_zp_float),
    )
