# SPDX-License-Identifier: Apache-2.0
from vllm.model_executor.layers.fused_moe import deep_gemm_utils
from vllm.model_executor.layers.quantization.utils import fp8_utils
from vllm.utils.deep_gemm import m_grouped_fp8_gemm_nt_contiguous, mk_alignment_scope


def run(x, expert_ids, expert_weights, w_gate_up, w_down, gate_up_scale, down_scale):
    experts, width, hidden = w_gate_up.shape
    quantized = fp8_utils.per_token_group_quant_fp8(x, 128, use_ue8m0=False)
    rows, row_scales, row_experts, places, alignment = deep_gemm_utils.deepgemm_moe_permute(
        *quantized, expert_ids, experts, expert_map=None, expert_tokens_meta=None
    )
    both, routed = x.new_empty(len(rows), width), x.new_empty(len(rows), hidden)
    with mk_alignment_scope(alignment):
        gate_up = w_gate_up, gate_up_scale
        m_grouped_fp8_gemm_nt_contiguous((rows, row_scales), gate_up, both, row_experts)
        active = fp8_utils.silu_mul_per_token_group_quant_fp8_colmajor(both, use_ue8m0=False)
        m_grouped_fp8_gemm_nt_contiguous(active, (w_down, down_scale), routed, row_experts)
    y = x.new_empty(x.shape)
    deep_gemm_utils.deepgemm_unpermute_and_reduce(
        routed, expert_ids, expert_weights, places, expert_map=None, output=y
    )
    return y
