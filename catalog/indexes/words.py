"""Reduces names and sentences to terms, the same way for a query and for what it searches."""

import re
import unicodedata

# Each term, and what else the field calls it.
SYNONYMS = {
    "scan": "prefix sum, prefixsum, cumsum, cumulative sum, prefix scan, running sum, "
    "running total, partial sum, inclusive scan",
    "gemm": "matmul, mm, matrix multiplication, matrix multiply, matrix product, mat mul, "
    "matrix matrix multiplication, multiply matrices, sgemm, hgemm, general matrix multiply, "
    "linear layer",
    "gemv": "matvec, matrix vector multiplication, matrix vector multiply, matrix vector product, "
    "matrix vector",
    "bmm": "batched gemm, batched matmul, batch matmul, batched matrix multiplication",
    "rmsnorm": "rms norm, rms normalization, root mean square norm, rms layernorm, rms, "
    "root mean square normalization, root mean square layer normalization, root mean square",
    "layernorm": "layer norm, layer normalization",
    "groupnorm": "group norm, group normalization",
    "batchnorm": "batch norm, batch normalization",
    "norm": "normalization, normalisation, normalize",
    "attention": "attn, self attention",
    "mha": "multi head attention, multihead attention",
    "gqa": "grouped query attention, group query attention, grouped query",
    "mla": "multi head latent attention, multihead latent attention, latent attention",
    "sdpa": "scaled dot product attention",
    "moe": "mixture of experts, mixture expert, mixture of expert",
    "rope": "rotary, rotary embedding, rotary position embedding, rotary positional embedding, "
    "rotary positional encoding, rotary position encoding",
    "conv": "convolution, convolve, convolutional",
    "conv1d": "conv 1d, 1d conv, 1d convolution",
    "conv2d": "conv 2d, 2d conv, 2d convolution",
    "conv3d": "conv 3d, 3d conv, 3d convolution",
    "quant": "quantization, quantisation, quantize, quantise, quantized",
    "dequant": "dequantization, dequantize",
    "reduce": "reduction",
    "add": "addition",
    "vector add": "vectoradd, vecadd, vadd, add vector, add two vector, elementwise add",
    "vector sum": "vectorsum, vecsum",
    "sort": "sorting, radix sort, argsort",
    "histogram": "bincount, histc, histo",
    "grayscale": "greyscale, gray scale, grey scale, rgb2gray, gray, grey",
    "topk": "top k",
    "topp": "top p, nucleus",
    "sampling": "sample, sampler",
    "backward": "bwd, backprop, gradient, grad, backward pass",
    "forward": "fwd, forward pass",
    "decode": "decoding",
    "group": "grouped",
    "fused": "fusion, fuse",
    "mlp": "ffn, feedforward, feed forward",
    "embedding": "embed",
    "projection": "proj",
    "routing": "router",
    "silu": "swish",
    "swiglu": "silu and mul, silu mul, silu and multiply, silu multiply, gated silu",
    "geglu": "gelu and mul, gelu mul, gelu and multiply, gelu multiply, gated gelu",
    "geglu tanh": "gelu tanh and mul",
    "causal": "causal mask, causal masking",
    "noncausal": "bidirectional, acausal",
    "window": "sliding window, windowed, swa",
    "softcap": "soft cap, softcapping, soft capping",
    "block": "blockwise, block wise, blockscale, block scale, block scaled, block scaling, "
    "blockscaled, per block, groupwise",
    "skewed": "skewed routing, unbalanced routing, imbalanced routing",
    "pertoken": "per token, per row",
    "perchannel": "per channel",
    "weightonly": "weight only",
    "inplace": "in place",
    "minp": "min p",
    **{f"{bits}bit": f"{bits} bit" for bits in (1, 2, 3, 4, 6, 8)},
    "softmax": "soft max",
    "cross entropy": "crossentropy, xent, xentropy",
    "kv cache": "kvcache, key value cache",
    "deltanet": "delta net, delta rule",
    "crossattention attention": "cross attention, cross attn",
    "linearattention": "linear attention, linear attn",
    # A whole MoE layer with DeepSeek's way of routing, and not the router alone.
    "dsrouting": "ds routing",
    "gated deltanet": "gdn",
    "trimul": "triangle multiplicative update, triangle multiplication, "
    "triangular multiplicative update",
    "allreduce": "all reduce",
    "allgather": "all gather",
    "alltoall": "all to all, all2all, a2a",
    "ssm": "state space model, state space",
    "ragged": "varlen, variable length",
    "elementwise": "element wise, pointwise",
    "paged attention": "pagedattention",
    "flash attention": "flashattention, flashattn, flash attn, fa",
    **{
        f"flash attention fa{n}": f"fa{n}, fa {n}, flash attention {n}, flash attention v{n}, "
        f"flash attn {n}, flashattn {n}, flashattention {n}"
        for n in (2, 3, 4)
    },
}
# What each term is a kind of.
BROADER = {
    **dict.fromkeys(("gqa", "mla", "mha", "fmha", "sdpa", "dsa"), "attention"),
    **dict.fromkeys(("rmsnorm", "layernorm", "groupnorm", "batchnorm"), "norm"),
    **dict.fromkeys(("conv1d", "conv2d", "conv3d"), "conv"),
    **dict.fromkeys(("silu", "gelu", "relu", "swiglu", "geglu"), "activation"),
    "bmm": "gemm",
    "mamba": "ssm",
    "deltanet": "linearattention",
    "sum": "reduce",
}
NEGATIONS = frozenset(("not", "no", "without", "except", "excluding", "non"))
ARTICLES = frozenset(("a", "an", "the", "any"))
# `attn2` and `mamba2` are also typed apart. A dtype's digit is no version.
VERSIONED = re.compile(r"(?<![^\W_])([a-z]{4,})(?<!fp)(?<!int)(?<!float)v?([0-9])(?![^\W_])")
# The glue of a question, and what is true of every search here.
STOP_WORD_TEXT = """
    a about all also am an and any anyone are as at available be best better by can card code could
    current currently do does efficient fast faster fastest find for from get give good gpu has have
    high how i if implementation implemented in into is it its just kernel latency like list look
    looking low lowest may me might most my need number of on one op operation operator optimized
    optimised or our over performance performant please possible quick quickest really run running
    shape should show size so some something speed that the their there these this to trust two use
    used using want we what whats where which who will with would written you your
    dimension dim precision dtype type licence license licensed under tensor element array s
    pytorch torch tell me evidence trustworthy trusted
"""


def pieces(text: str) -> list[str]:
    """Split text into lower-case words. `BatchDecode` is two; `RoPE` and `RMSNorm` are one each."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    parted = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z]{2})|(?<=[a-z]{4})(?=[A-Z]{2})", " ", plain)
    parted = VERSIONED.sub(r"\1 \2", parted.lower())
    return [_singular(word) for word in re.findall(r"[^\W_]{1,40}", parted)]


def _singular(word: str) -> str:
    is_plural = len(word) > 3 and word.isalpha() and not word.endswith(("ss", "us", "is", "as"))
    return word.removesuffix("s") if is_plural else word


STOP_WORDS = frozenset(pieces(STOP_WORD_TEXT))
_PHRASES = {
    tuple(pieces(other)): term.split()
    for term, others in SYNONYMS.items()
    for other in others.split(",")
}
_LONGEST_PHRASE = max(map(len, _PHRASES))
# A misspelling may be of a word that no operation's name has.
SYNONYM_WORDS = frozenset(w for phrase, term in _PHRASES.items() for w in (*phrase, *term))


def canonical(words: list[str]) -> list[str]:
    """Replace each synonym, the longest first, and leave out stop words.

    A negated word is a term of its own, so that "with no bias" is not found by `bias`.
    """
    found: list[str] = []
    at, prefix = 0, ""
    while at < len(words):
        sizes = range(min(_LONGEST_PHRASE, len(words) - at), 0, -1)
        size = next((n for n in sizes if tuple(words[at : at + n]) in _PHRASES), 0)
        if size:
            found += (prefix + term for term in _PHRASES[tuple(words[at : at + size])])
        elif words[at] not in STOP_WORDS and words[at] not in NEGATIONS:
            found.append(prefix + words[at])
        prefix = "non" if words[at] in NEGATIONS else prefix * (words[at] in ARTICLES)
        at += size or 1
    return list(dict.fromkeys(found))


def terms(text: str) -> list[str]:
    return canonical(pieces(text))


def broader(term: str) -> list[str]:
    """Return what a term is a kind of, the nearest first: `norm` for `rmsnorm`."""
    return [BROADER[term], *broader(BROADER[term])] if term in BROADER else []
