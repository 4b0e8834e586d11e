"""Lists the words that change what a search asks for, and those that are only talk around it.

A word in none of these lists is taken to change the question, unless it stands apart from it,
since a wrong answer costs more than none. Words are written as `catalog.indexes.words` terms.
"""

import re
from itertools import groupby, pairwise

from catalog.indexes import words


def _terms(text: str) -> frozenset[str]:
    return frozenset(words.pieces(text))


# Each is a computation of its own. A description that mentions one does not make it that one.
OPERATIONS = _terms("""
    gemm gemv bmm attention mla moe routing mlp softmax sampling rope embedding rmsnorm layernorm
    groupnorm batchnorm conv conv1d conv2d conv3d scan sort histogram entropy dequant quant ssm
    deltanet linearattention trimul allreduce allgather alltoall backward
""")
ACTIVATIONS = _terms("silu gelu relu swiglu geglu reglu sigmoid tanh softplus mish")
# Each makes another form of an operation.
VARIANTS = _terms("""
    causal noncausal local crossattention window sparse ragged paged alibi softcap sink
    cross linear log bias dropout
    mask group block pertoken perchannel interleaved topk topp minp greedy speculative lora residual
    add deterministic distributed parallel inplace transposed sparsemax mrope yarn smoothing
    weightonly awq gptq gguf marlin smoothquant bitnet ternary decode prefill forward
""")
# `w4a16`, `4bit`, `nf4`, `mxfp6`, `q4`
NUMBER_FORMAT = re.compile(r"w\d+a\d+|\d+bit|(mx|nv)?(fp|bf|nf|u?int)\d+|e\dm\d|i?q\d")
# Search ranks by time. A rate, such as throughput, gives the same order and is not listed.
OTHER_METRICS = _terms("""
    memory vram ram footprint energy power watt joule accuracy error compile
    compilation cost cheapest price occupancy register
""")
# These rank the operations that have them first, and rule out none.
PREFERENCES = _terms("""
    fused flash layer function batch token hidden context sequence seq length head row column wise
    input output loss activation vocab expert forward eps epsilon
""")
# Other names for plain attention.
PLAIN_ATTENTION = _terms("mha mqa fmha sdpa")
# Only operations with a state differ by stage. For the others, a stage stands for a size.
STAGES, STATEFUL = _terms("decode prefill"), _terms("attention linearattention ssm conv")
# What an operation usually includes. One that is silent about it cannot be taken to go without.
USUAL_PARTS = {
    "attention": _terms("causal mask"),
    "layernorm": _terms("bias weight affine"),
    "rmsnorm": _terms("weight affine"),
    "rope": _terms("neox"),
    "moe": _terms("gated"),
}
SMALL_TALK = _terms("""
    hi hello hey thanks thank thx cheers pls plz ok okay sorry help m d t re ve ll don doesn isn
    im id us he she they them was were been being had did done doing got getting go going goes
    make makes making made take try trying tried see know think wonder wondering curious guess
    hope hoping love wish needed needing wanted seeking search searching pick choose choice option
    recommend recommended recommendation suggest suggestion advice compare comparison versus vs
    than then when why while whether but because since though although else other another any
    anything anybody someone somebody somewhere here out up down off around right now today
    still yet already again ever even only very quite pretty super more much many lot few bit
    too well way kind thing stuff actually basically ideally preferably probably maybe
    simply definitely absolute absolutely overall really must shall let able worth sure
    great nice decent solid reliable correct accurate precise robust stable simple easy
    plain basic standard regular
    ordinary normal usual typical common vanilla modern new newest latest recent popular ready
    peak top leading winner win winning beat speedy speedier speediest quicker quickly rapid blazing
    blazingly highest slow slower slowest tuned optimal optimize optimise optimizing accelerate
    improve boost speedup sota art time timing runtime throughput tflop flop bandwidth bound
    benchmark benchmarked measured result ranking leaderboard bottleneck
    small smaller tiny large larger big bigger huge long short
    inference serving serve server service production prod deployment app application product
    project company startup team work works working job workload stack pipeline engine
    system setup machine box cluster node cloud hardware device library package repo version
    variant alternative replacement replace swap drop custom own existing write writing written
    build building built install download call compute computing calculate support supporting
    supported llm ai ml model transformer network chatbot chat research paper
    performing performed achieve offer provide provided known proven tested trusty
    free real realtime online offline generation generating generate edge locally scale
    people everyone folk day year moment morning evening codebase example tutorial
    purpose case scenario general experiment demo prototype customer user business thesis
    core consumer datacenter efficiency lightweight lightning ultra highly extremely reasonably
    asap maintained documented handle implement idea
    vllm sglang tensorrt huggingface hf python plus via per each both either such
""")
# Libraries whose names are also talk, or words of operations, with their projects' names.
LIBRARIES = {
    "vllm": "vLLM",
    "sglang": "SGLang",
    "flashinfer": "FlashInfer",
    "deepgemm": "DeepGEMM",
    "liger": "Liger Kernel",
    "tilegym": "TileGym",
}
BEFORE_A_SETTING = _terms("on for in with to into under using use run than vs versus beat my our")
# What follows a lead is a demand, and so is what stands on either side of a join.
JOINS = _terms("with and plus")
LEADS = JOINS | _terms("on for in using support supporting has does handle implement")
MODEL = re.compile(
    r"(?<!\S)(?:[\w-]+/)?(?:meta-)?(?:(?:code|tiny)?llama|qwen|qwq|deepseek|mistral|mixtral|gemma"
    r"|phi|gpt|chatgpt|bert|t5|vit|glm|kimi|minimax|olmo|granite|nemotron|falcon|whisper|flux|sdxl"
    r"|stable[ -]diffusion|grok|dbrx|ernie|hunyuan|internlm|starcoder|smollm|yi|moe(?= model))"
    r"(?:[ ._-]?(?:[vrk]?\d{1,2}|(?:\d+x|a)?\d+[bme]|oss|instruct|chat|base|next|coder|vl|scout"
    r"|maverick|mini|distill|style|like))*(?:-fp8)?(?:'s)?(?!\S)",
    re.IGNORECASE,
)
KNOWN = OPERATIONS.union(ACTIVATIONS, VARIANTS, OTHER_METRICS, PLAIN_ATTENTION, words.BROADER)
# Superlatives, adverbs and the sizes of models: `snappiest`, `kindly`, `70b`.
TALK_BY_FORM = re.compile(r"(?!nearest)[a-z]{4,}(est|ly)(?<!multiply)(?<!weightonly)|\d+b")


def is_small_talk(term: str) -> bool:
    is_technical_adverb = term.startswith(("causal", "sparse", "determin", "bidirect", "non"))
    return term in SMALL_TALK or (bool(TALK_BY_FORM.fullmatch(term)) and not is_technical_adverb)


def changes_the_question(term: str) -> bool:
    """Say whether a term is known to matter, wherever in a sentence it stands."""
    return term in KNOWN or term.startswith("non") or bool(NUMBER_FORMAT.fullmatch(term))


def asides(pieces: list[str]) -> set[str]:
    """Return the words that stand apart from the request, such as `hobby` in "for my hobby".

    Stop words and small talk cut a sentence into phrases. A phrase is part of the request if it
    has a technical word ("zigzag attention"), or is joined to it ("attention with zigzags").
    """
    kept = [piece for piece in pieces if piece not in words.ARTICLES]
    groups = [list(group) for _, group in groupby(kept, key=_is_glue)]
    apart, requested = set(), set()
    for before, phrase, after in zip([[], *groups], groups, [*groups[1:], []], strict=False):
        # "On my …" names a device, where "for my …" names a purpose.
        is_led = before[-2:] in (["on", "my"], ["on", "our"]) or bool(LEADS & {*before[-1:]})
        if is_led or JOINS & {*after[:1]} or any(map(_is_technical, phrase)):
            requested.update(phrase)
        else:
            apart.update(phrase)
    return apart - requested


def _is_glue(piece: str) -> bool:
    return piece in words.STOP_WORDS or is_small_talk(piece)


def _is_technical(piece: str) -> bool:
    is_of_a_name = piece in words.SYNONYM_WORDS and piece not in PREFERENCES
    return changes_the_question(piece) or (is_of_a_name and not _is_glue(piece))


def library_among(typed: list[str]) -> str | None:
    """Return the word that asks for a library's kernel. In "rmsnorm for vllm", none does."""
    found = [
        word
        for before, word in pairwise(["", *typed])
        if word.lower() in LIBRARIES and before.lower() not in BEFORE_A_SETTING
    ]
    return found[0] if len(found) == 1 else None
