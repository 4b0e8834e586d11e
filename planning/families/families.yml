# By `model_type`. `layers` names a function of compositions.py. `defaults` has every key that the
# family reads, with the value that `transformers` takes where a config leaves it out.
families:
  llama:
    architecture: LlamaForCausalLM
    layers: llama
    defaults: {
      hidden_size: 4096, vocab_size: 32000, num_attention_heads: 32, num_hidden_layers: 32,
      tie_word_embeddings: false, layer_types: null, num_key_value_heads: null, head_dim: null,
      attention_bias: false, partial_rotary_factor: null, intermediate_size: 11008,
      hidden_act: silu, mlp_bias: false}
  mistral:
    architecture: MistralForCausalLM
    layers: llama
    defaults: {
      hidden_size: 4096, vocab_size: 32000, num_attention_heads: 32, num_hidden_layers: 32,
      tie_word_embeddings: false, layer_types: null, num_key_value_heads: 8, head_dim: null,
      sliding_window: 4096, intermediate_size: 14336, hidden_act: silu}
  ministral3:
    architecture: Ministral3ForCausalLM
    layers: llama
    defaults: {
      hidden_size: 4096, vocab_size: 131072, num_attention_heads: 32, num_hidden_layers: 34,
      tie_word_embeddings: false, num_key_value_heads: 8, head_dim: 128, sliding_window: null,
      intermediate_size: 14336, hidden_act: silu}
  mixtral:
    architecture: MixtralForCausalLM
    layers: mixtral
    defaults: {
      hidden_size: 4096, vocab_size: 32000, num_attention_heads: 32, num_hidden_layers: 32,
      tie_word_embeddings: false, num_key_value_heads: 8, head_dim: null, sliding_window: null,
      intermediate_size: 14336, hidden_act: silu, num_experts: 8, num_experts_per_tok: 2}
  phi3:
    architecture: Phi3ForCausalLM
    layers: phi3
    defaults: {
      hidden_size: 3072, vocab_size: 32064, num_attention_heads: 32, num_hidden_layers: 32,
      tie_word_embeddings: false, num_key_value_heads: null, head_dim: null,
      partial_rotary_factor: null, sliding_window: null, intermediate_size: 8192, hidden_act: silu}
  qwen2:
    architecture: Qwen2ForCausalLM
    layers: qwen2
    defaults: {
      hidden_size: 4096, vocab_size: 151936, num_attention_heads: 32, num_hidden_layers: 32,
      tie_word_embeddings: false, layer_types: null, num_key_value_heads: 32, head_dim: null,
      sliding_window: 4096, use_sliding_window: false, max_window_layers: 28,
      intermediate_size: 22016, hidden_act: silu}
  qwen2_moe:
    architecture: Qwen2MoeForCausalLM
    layers: qwen2_moe
    defaults: {
      hidden_size: 2048, vocab_size: 151936, num_attention_heads: 16, num_hidden_layers: 24,
      tie_word_embeddings: false, layer_types: null, num_key_value_heads: 16, head_dim: null,
      qkv_bias: true, sliding_window: 4096, use_sliding_window: false, max_window_layers: 28,
      intermediate_size: 5632, hidden_act: silu, num_experts: 60, num_experts_per_tok: 4,
      moe_intermediate_size: 1408, norm_topk_prob: false, shared_expert_intermediate_size: 5632,
      mlp_only_layers: null, decoder_sparse_step: 1}
  qwen3:
    architecture: Qwen3ForCausalLM
    layers: qwen3
    defaults: {
      hidden_size: 4096, vocab_size: 151936, num_attention_heads: 32, num_hidden_layers: 32,
      tie_word_embeddings: false, layer_types: null, num_key_value_heads: 32, head_dim: 128,
      attention_bias: false, sliding_window: 4096, use_sliding_window: false, max_window_layers: 28,
      intermediate_size: 22016, hidden_act: silu}
  qwen3_moe:
    architecture: Qwen3MoeForCausalLM
    layers: qwen3
    defaults: {
      hidden_size: 2048, vocab_size: 151936, num_attention_heads: 32, num_hidden_layers: 24,
      tie_word_embeddings: false, num_key_value_heads: 4, head_dim: null, attention_bias: false,
      sliding_window: 4096, use_sliding_window: false, intermediate_size: 6144, hidden_act: silu,
      num_experts: 128, num_experts_per_tok: 8, moe_intermediate_size: 768, norm_topk_prob: false,
      mlp_only_layers: null, decoder_sparse_step: 1}
  qwen3_vl_text:
    architecture: Qwen3VLTextModel
    layers: qwen3
    defaults: {
      hidden_size: 4096, vocab_size: 151936, num_attention_heads: 32, num_hidden_layers: 32,
      tie_word_embeddings: false, num_key_value_heads: 32, head_dim: 128, attention_bias: false,
      intermediate_size: 22016, hidden_act: silu}
  qwen3_vl_moe_text:
    architecture: Qwen3VLMoeTextModel
    layers: qwen3
    defaults: {
      hidden_size: 2048, vocab_size: 151936, num_attention_heads: 16, num_hidden_layers: 24,
      tie_word_embeddings: true, num_key_value_heads: 16, head_dim: null, attention_bias: false,
      intermediate_size: 5632, hidden_act: silu, num_experts: 60, num_experts_per_tok: 4,
      moe_intermediate_size: 1408, norm_topk_prob: true, mlp_only_layers: null,
      decoder_sparse_step: 1}
  qwen3_next:
    architecture: Qwen3NextForCausalLM
    layers: qwen3_next
    defaults: {
      hidden_size: 2048, vocab_size: 151936, num_attention_heads: 16, num_hidden_layers: 48,
      tie_word_embeddings: false, layer_types: null, num_key_value_heads: 2, head_dim: 256,
      attention_bias: false, partial_rotary_factor: 0.25, full_attention_interval: 4,
      linear_num_key_heads: 16, linear_num_value_heads: 32, linear_key_head_dim: 128,
      linear_value_head_dim: 128, linear_conv_kernel_dim: 4, intermediate_size: 5632,
      hidden_act: silu, num_experts: 512, num_experts_per_tok: 10, moe_intermediate_size: 512,
      norm_topk_prob: true, shared_expert_intermediate_size: 512, mlp_only_layers: null,
      decoder_sparse_step: 1}
  qwen3_5_text:
    architecture: Qwen3_5ForCausalLM
    layers: qwen3_5
    defaults: {
      hidden_size: 4096, vocab_size: 248320, num_attention_heads: 16, num_hidden_layers: 32,
      tie_word_embeddings: false, layer_types: null, num_key_value_heads: 4, head_dim: 256,
      attention_bias: false, partial_rotary_factor: 0.25, full_attention_interval: 4,
      linear_num_key_heads: 16, linear_num_value_heads: 32, linear_key_head_dim: 128,
      linear_value_head_dim: 128, linear_conv_kernel_dim: 4, intermediate_size: 12288,
      hidden_act: silu}
  qwen3_5_moe_text:
    architecture: Qwen3_5MoeForCausalLM
    layers: qwen3_5
    defaults: {
      hidden_size: 2048, vocab_size: 248320, num_attention_heads: 16, num_hidden_layers: 40,
      tie_word_embeddings: false, layer_types: null, num_key_value_heads: 2, head_dim: 256,
      attention_bias: false, partial_rotary_factor: 0.25, full_attention_interval: 4,
      linear_num_key_heads: 16, linear_num_value_heads: 32, linear_key_head_dim: 128,
      linear_value_head_dim: 128, linear_conv_kernel_dim: 4, hidden_act: silu, num_experts: 256,
      num_experts_per_tok: 8, moe_intermediate_size: 512, norm_topk_prob: true,
      shared_expert_intermediate_size: 512}
  gpt_oss:
    architecture: GptOssForCausalLM
    layers: gpt_oss
    defaults: {
      hidden_size: 2880, vocab_size: 201088, num_attention_heads: 64, num_hidden_layers: 36,
      tie_word_embeddings: false, layer_types: null, num_key_value_heads: 8, head_dim: 64,
      attention_bias: true, sliding_window: 128, intermediate_size: 2880, num_experts: 128,
      num_experts_per_tok: 4}
  deepseek_v3:
    architecture: DeepseekV3ForCausalLM
    layers: deepseek_v3
    defaults: {
      hidden_size: 7168, vocab_size: 129280, num_attention_heads: 128, num_hidden_layers: 61,
      tie_word_embeddings: false, v_head_dim: 128, attention_bias: false, q_lora_rank: 1536,
      kv_lora_rank: 512, qk_nope_head_dim: 128, qk_rope_head_dim: 64, intermediate_size: 18432,
      hidden_act: silu, num_experts: 256, num_experts_per_tok: 8, moe_intermediate_size: 2048,
      norm_topk_prob: true, n_group: 8, topk_group: 4, n_shared_experts: 1, first_k_dense_replace: 3}
  deepseek_v32:
    architecture: DeepseekV32ForCausalLM
    layers: deepseek_v3
    defaults: {
      hidden_size: 7168, vocab_size: 129280, num_attention_heads: 128, num_hidden_layers: 61,
      tie_word_embeddings: false, v_head_dim: 128, attention_bias: false, q_lora_rank: 1536,
      kv_lora_rank: 512, qk_nope_head_dim: 128, qk_rope_head_dim: 64, index_topk: 2048,
      index_n_heads: 64, index_head_dim: 128, intermediate_size: 18432, hidden_act: silu,
      num_experts: 256, num_experts_per_tok: 8, moe_intermediate_size: 2048, norm_topk_prob: true,
      n_group: 8, topk_group: 4, n_shared_experts: 1, mlp_layer_types: null,
      first_k_dense_replace: 3}
  glm_moe_dsa:
    architecture: GlmMoeDsaForCausalLM
    layers: deepseek_v3
    defaults: {
      hidden_size: 6144, vocab_size: 154880, num_attention_heads: 64, num_hidden_layers: 78,
      tie_word_embeddings: false, v_head_dim: 256, attention_bias: false, q_lora_rank: 2048,
      kv_lora_rank: 512, qk_nope_head_dim: 192, qk_rope_head_dim: 64, index_topk: 2048,
      index_n_heads: 32, index_head_dim: 128, indexer_types: null, index_topk_pattern: null,
      index_topk_freq: 1, index_skip_topk_offset: 2, intermediate_size: 12288, hidden_act: silu,
      num_experts: 256, num_experts_per_tok: 8, moe_intermediate_size: 2048, norm_topk_prob: true,
      n_group: 1, topk_group: 1, n_shared_experts: 1, mlp_layer_types: null,
      first_k_dense_replace: 3}
  deepseek_v4:
    architecture: DeepseekV4ForCausalLM
    layers: deepseek_v4
    defaults: {
      hidden_size: 4096, vocab_size: 129280, num_attention_heads: 64, num_hidden_layers: 43,
      tie_word_embeddings: false, layer_types: null, hc_mult: 4, head_dim: 512, sliding_window: 128,
      q_lora_rank: 1024, compress_ratios: null, o_groups: 8, o_lora_rank: 1024, index_topk: 512,
      index_n_heads: 64, index_head_dim: 128, mlp_bias: false, num_experts: 256,
      num_experts_per_tok: 6, moe_intermediate_size: 2048, mlp_layer_types: null, num_hash_layers: 3}
  glm4_moe_lite:
    architecture: Glm4MoeLiteForCausalLM
    layers: deepseek_v3
    defaults: {
      hidden_size: 2048, vocab_size: 154880, num_attention_heads: 20, num_hidden_layers: 47,
      tie_word_embeddings: false, v_head_dim: 256, attention_bias: false, q_lora_rank: 768,
      kv_lora_rank: 512, qk_nope_head_dim: 192, qk_rope_head_dim: 64, intermediate_size: 10240,
      hidden_act: silu, num_experts: 64, num_experts_per_tok: 4, moe_intermediate_size: 1536,
      norm_topk_prob: true, n_group: 1, topk_group: 1, n_shared_experts: 1, mlp_layer_types: null,
      first_k_dense_replace: 1}
  step3p5:
    architecture: Step3p5ForCausalLM
    layers: step3
    defaults: {
      hidden_size: 4096, vocab_size: 128815, num_attention_heads: 64, num_hidden_layers: 45,
      tie_word_embeddings: false, layer_types: null, num_key_value_heads: 8, head_dim: 128,
      attention_bias: false, partial_rotary_factors: null, sliding_window: null,
      num_sliding_attention_heads: null, attention_other_setting: null, intermediate_size: 11264,
      mlp_bias: false, num_experts: 288, num_experts_per_tok: 8, moe_intermediate_size: 1280,
      shared_intermediate_size: 1280, mlp_layer_types: null, moe_layer_freq: null,
      moe_layers_enum: null}
  granite:
    architecture: GraniteForCausalLM
    layers: llama
    defaults: {
      hidden_size: 4096, vocab_size: 32000, num_attention_heads: 32, num_hidden_layers: 32,
      tie_word_embeddings: false, num_key_value_heads: null, head_dim: null, attention_bias: false,
      intermediate_size: 11008, hidden_act: silu, mlp_bias: false}
  qwen2_5_vl_text:
    architecture: Qwen2_5_VLTextModel
    layers: qwen2
    defaults: {
      hidden_size: 8192, vocab_size: 152064, num_attention_heads: 64, num_hidden_layers: 80,
      tie_word_embeddings: false, layer_types: null, num_key_value_heads: 8, sliding_window: 4096,
      use_sliding_window: false, max_window_layers: 80, intermediate_size: 29568, hidden_act: silu}
  glm4_moe:
    architecture: Glm4MoeForCausalLM
    layers: glm4_moe
    defaults: {
      hidden_size: 4096, vocab_size: 151552, num_attention_heads: 96, num_hidden_layers: 46,
      tie_word_embeddings: false, num_key_value_heads: 8, head_dim: null, attention_bias: false,
      use_qk_norm: false, partial_rotary_factor: 0.5, intermediate_size: 10944, hidden_act: silu,
      num_experts: 128, num_experts_per_tok: 8, moe_intermediate_size: 1408, norm_topk_prob: true,
      n_group: 1, topk_group: 1, n_shared_experts: 1, first_k_dense_replace: 1}
  minimax_m2:
    architecture: MiniMaxM2ForCausalLM
    layers: minimax_m2
    defaults: {
      hidden_size: 3072, vocab_size: 200064, num_attention_heads: 48, num_hidden_layers: 62,
      tie_word_embeddings: false, num_key_value_heads: 8, head_dim: 128,
      partial_rotary_factor: null, rotary_dim: null, intermediate_size: 1536, hidden_act: silu,
      num_experts: 256, num_experts_per_tok: 8}
  minimax_m3_vl_text:
    architecture: MiniMaxM3VLForCausalLM
    layers: minimax_m3
    defaults: {
      hidden_size: 6144, vocab_size: 200064, num_attention_heads: 64, num_hidden_layers: 60,
      tie_word_embeddings: false, layer_types: null, num_key_value_heads: 4, head_dim: 128,
      partial_rotary_factor: null, rotary_dim: 64, index_n_heads: 4, index_head_dim: 128,
      index_block_size: 128, index_topk_blocks: 16, sparse_attention_config: null,
      intermediate_size: 3072, dense_intermediate_size: 12288, num_experts: 128,
      num_experts_per_tok: 4, shared_intermediate_size: 3072, mlp_layer_types: null,
      moe_layer_freq: null}
  mimo_v2_flash:
    architecture: MiMoV2FlashForCausalLM
    layers: mimo_v2
    defaults: {
      hidden_size: 4096, vocab_size: 152576, num_attention_heads: 64, num_hidden_layers: 48,
      tie_word_embeddings: false, layer_types: null, num_key_value_heads: 4, head_dim: 192,
      v_head_dim: 128, attention_bias: false, partial_rotary_factor: 0.334, sliding_window: 129,
      sliding_window_size: null, hybrid_layer_pattern: null, swa_num_key_value_heads: null,
      intermediate_size: 16384, hidden_act: silu, num_experts: 256, num_experts_per_tok: 8,
      moe_intermediate_size: 2048, norm_topk_prob: true, n_group: 1, topk_group: 1,
      mlp_layer_types: null, first_k_dense_replace: 1, moe_layer_freq: null}
  llama4_text:
    architecture: Llama4ForCausalLM
    layers: llama4
    defaults: {
      hidden_size: 5120, vocab_size: 202048, num_attention_heads: 40, num_hidden_layers: 48,
      tie_word_embeddings: false, layer_types: null, num_key_value_heads: 8, head_dim: 128,
      attention_bias: false, use_qk_norm: true, no_rope_layers: null, no_rope_layer_interval: 4,
      attention_chunk_size: 8192, intermediate_size: 8192, intermediate_size_mlp: 16384,
      hidden_act: silu, num_experts: 16, num_experts_per_tok: 1, moe_layers: null,
      interleave_moe_layer_step: 1}
  gemma2:
    architecture: Gemma2ForCausalLM
    layers: gemma2
    defaults: {
      hidden_size: 2304, vocab_size: 256000, num_attention_heads: 8, num_hidden_layers: 26,
      tie_word_embeddings: true, layer_types: null, num_key_value_heads: 4, head_dim: 256,
      attention_bias: false, attn_logit_softcapping: 50.0, use_bidirectional_attention: null,
      sliding_window: 4096, intermediate_size: 9216, hidden_activation: gelu_pytorch_tanh}
  gemma3_text:
    architecture: Gemma3ForCausalLM
    layers: gemma3
    defaults: {
      hidden_size: 2304, vocab_size: 262208, num_attention_heads: 8, num_hidden_layers: 26,
      tie_word_embeddings: true, layer_types: null, num_key_value_heads: 4, head_dim: 256,
      attention_bias: false, use_bidirectional_attention: false, sliding_window: 4096,
      sliding_window_pattern: 6, intermediate_size: 9216, hidden_activation: gelu_pytorch_tanh}
  gemma4_text:
    architecture: Gemma4ForCausalLM
    layers: gemma4
    defaults: {
      hidden_size: 2304, vocab_size: 262144, num_attention_heads: 8, num_hidden_layers: 30,
      tie_word_embeddings: true, layer_types: null, num_key_value_heads: 4, head_dim: 256,
      attention_bias: false, use_bidirectional_attention: null, sliding_window: 512,
      global_head_dim: 512, num_global_key_value_heads: null, per_layer_config: null,
      attention_k_eq_v: false, num_kv_shared_layers: 0, intermediate_size: 9216,
      hidden_activation: gelu_pytorch_tanh, use_double_wide_mlp: false,
      hidden_size_per_layer_input: 256, vocab_size_per_layer_input: 262144, num_experts: null,
      num_experts_per_tok: null, moe_intermediate_size: null, enable_moe_block: false}
  nemotron_h:
    architecture: NemotronHForCausalLM
    layers: nemotron_h
    roots: [backbone, model]
    defaults: {
      hidden_size: 4096, vocab_size: 131072, num_attention_heads: 32, tie_word_embeddings: false,
      layer_types: null, num_key_value_heads: 8, head_dim: 128, sliding_window: null,
      hybrid_override_pattern: "ME*-", mamba_num_heads: 128, mamba_head_dim: 64, n_groups: 8,
      ssm_state_size: 128, conv_kernel: 4, use_bias: false, use_conv_bias: true,
      intermediate_size: 21504, mlp_hidden_act: relu2, mlp_bias: false, num_experts: 8,
      num_experts_per_tok: 2, moe_intermediate_size: 7688, moe_latent_size: null,
      norm_topk_prob: true, n_group: 1, topk_group: 1, moe_shared_expert_intermediate_size: 7688}
  # `transformers` does not have it. Its layers are as vLLM builds them.
  nemotron-nas:
    architecture: DeciLMForCausalLM
    layers: nemotron_nas
    defaults: {
      hidden_size: null, vocab_size: null, num_attention_heads: null, num_hidden_layers: null,
      tie_word_embeddings: false, block_configs: null, attention_bias: false, hidden_act: silu,
      mlp_bias: false}

# Models that are one of those families under another name, or that have one as their `text_config`.
# `ties` is the default of their own `tie_word_embeddings`.
relatives:
  deepseek_ref: {family: deepseek_v4, architecture: DeepseekV4ForCausalLM}
  kimi_k2: {family: deepseek_v3, architecture: DeepseekV3ForCausalLM}
  mimo: {family: qwen2, architecture: MiMoForCausalLM}
  minimax_m3: {family: minimax_m3_vl_text, architecture: MiniMaxM3ForCausalLM}
  gemma3: {family: gemma3_text, architecture: Gemma3ForConditionalGeneration, ties: true}
  gemma4: {family: gemma4_text, architecture: Gemma4ForConditionalGeneration, ties: true}
  kimi_k25:
    family: deepseek_v3
    architecture: KimiK25ForConditionalGeneration
    other_architectures: [Kimi_K25ForConditionalGeneration]
    ties: true
  llama4: {family: llama4_text, architecture: Llama4ForConditionalGeneration, ties: false}
  minimax_m3_vl: {family: minimax_m3_vl_text, architecture: MiniMaxM3SparseForConditionalGeneration, ties: false}
  mistral3: {family: mistral, architecture: Mistral3ForConditionalGeneration, ties: true}
  qwen2_5_vl: {family: qwen2_5_vl_text, architecture: Qwen2_5_VLForConditionalGeneration, ties: false}
  step3p7:
    family: step3p5
    architecture: Step3p7ForConditionalGeneration
    other_architectures: [Step3p7FlashForCausalLM]
    ties: false
  qwen3_vl: {family: qwen3_vl_text, architecture: Qwen3VLForConditionalGeneration, ties: false}
  qwen3_vl_moe: {family: qwen3_vl_moe_text, architecture: Qwen3VLMoeForConditionalGeneration, ties: false}
  qwen3_5: {family: qwen3_5_text, architecture: Qwen3_5ForConditionalGeneration, ties: false}
  qwen3_5_moe: {family: qwen3_5_moe_text, architecture: Qwen3_5MoeForConditionalGeneration, ties: false}
