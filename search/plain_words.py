"""Recognises the words in a sentence that mean a filter."""

import re
from collections.abc import Callable

from catalog.hardware import card_key
from runner.dtypes import dtype_named
from search import memory
from search.query import SearchFilter

OWN_GPU = "my-gpu"
GPU = re.compile(
    r"(a100|h100|h200)(-(pcie|nvl))?(-40gb)?|t4|l4|l40s?|a10g?|a30|a40|a800|v100|h20|h800|gh200"
    r"|g?b[123]00|mi[23]\d\d[ax]?|rtx-?a?\d{4}|amd|nvidia"
)
# What kernels are built for, with the devices that need each. NVIDIA's are too many to list.
BACKENDS = {
    "cuda": "nvidia",
    "rocm": r"amd( .*)?|mi\d+[ax]?|gfx\w+|cdna\d|rdna\d?|radeon",
    "cpu": r"cpu|x86(.64)?|arm(64)?|aarch64|xeon|epyc|graviton\d?|avx.?\d*",
    "metal": "metal|mps|apple|mac|macbook|macos",
    "xpu": "xpu|intel",
    "other": r"tpu-?(v\d\w?)?|npu|ipu|fpga|(trainium|inferentia|gaudi)\d?|ascend|vulkan|webgpu",
}
GENERATIONS = {
    "turing": ("sm_75",),
    "ampere": ("sm_80", "sm_86", "sm_87"),
    "ada": ("sm_89",),
    "hopper": ("sm_90",),
    "blackwell": ("sm_100", "sm_103", "sm_110", "sm_120", "sm_121"),
    "cdna3": ("gfx942",),
    "cdna4": ("gfx950",),
}
LICENSES = dict.fromkeys(("apache", "apache2", "apache-2", "apache-2.0"), "Apache-2.0") | {
    "mit": "MIT",
    "bsd": "BSD",
    "bsd-2-clause": "BSD-2-Clause",
    "bsd-3-clause": "BSD-3-Clause",
    "gpl": "GPL",
}
SHIPPING = "ship shippable deploy deployable permissive permissively commercial commercially"
EDGE_CASES = {
    **dict.fromkeys(
        ("deterministic", "deterministically", "determinism", "repeatable"), "repeatable_bits"
    ),
    "batch-invariant": "batch_invariant",
    "strided-inputs": "strided_rows",
}
WORDS = {
    **{word: ("edge", name) for word, name in EDGE_CASES.items()},
    **{word: ("license", name) for word, name in LICENSES.items()},
    **dict.fromkeys(SHIPPING.split(), ("license", "permissive")),
    **{level: ("trust", level) for level in ("reproducible", "verified", "replicated")},
    **{name: ("language", name) for name in ("triton", "cuda", "cutile")},
    **dict.fromkeys(("cutedsl", "cute_dsl", "cute-dsl"), ("language", "cute_dsl")),
    **dict.fromkeys(("with-source", "vendor", "vendorable"), ("source", "true")),
    "open-source": ("license", "open"),
    "installable": ("installable", "true"),
    **{mode: ("mode", mode) for mode in ("eager", "graph")},
}


def _board(name: re.Match[str]) -> str:
    """Keep the parts of a GPU's name that tell one card from another."""
    return "-".join([name[1], *re.findall("pcie|nvl|40gb", card_key(name[0]))])


PHRASES: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"\b(my|our) (gpu|card)\b": OWN_GPU,
    # A strided convolution and a strided batched GEMM are operations of their own.
    r"^(?!.*(?:conv|batched))(.*)(?<![^\s:,])(?:strided|non[ -]?contiguous)"
    r"(?: (?:inputs?|rows|tensors?|views?))?(?![\w-])": r"\1strided-inputs",
    r"\bbatch[ -]invarian(t|ce)\b": "batch-invariant",
    r"\bbit(wise)?[ -](reproducible|deterministic)\b": "deterministic",
    r"(?<!\S)non-(?=[a-z])": "non ",
    r"\b(do not|don['’]?t) (need|want)\b": "no",
    r"\bcausal mask(ing)?\b": "causal",
    r"\b(memory|compute)[ -](bound|bandwidth)\b": r"\2",
    r"\b(most|more) (accurate|precise)\b": "accuracy",
    r"\bstate[ -]of[ -]the[ -]art\b": "best",
    r"\bfine[ -]?tun(e|ing)\b": "training",
    r"(?<!\S)rocm(?!\S)": "amd",
    r"(?<!\S)(cpu|tpu|npu)s\b": r"\1",
    r"\bapple (silicon|m\d)\b": "apple",
    r"\bopen source\b": "open-source",
    r"\bwith (the )?source\b(?!:)( code)?|\bsource (code|available)\b": "with-source",
    r"\bapache (licen[cs]e )?2(\.0)?\b": "apache",
    r"\b(half|single|double)[ -]precision\b": r"\1-precision",
    r"\b(ada lovelace|lovelace)\b": "ada",
    r"\bada(?= (layer|norm))": "adaptive",
    r"(?<!\S)hgemm(?!\S)": "fp16 gemm",
    r"\b(cuda[ -]?)graphs?\b|\bgraph mode\b": "graph",
    r"\beager mode\b": "eager",
    r"\bcute dsl\b": "cute_dsl",
    r"\b(nvidia )?(geforce )?rtx (a?\d{4})\b": r"rtx-\3",
    r"\bon (an? |my |the )?([2-5]0[5-9]0)\b": r"rtx-\2",
    r"\b(nvidia|geforce) ([2-5]0[5-9]0)\b": r"rtx-\2",
    r"(?<!\S)(?<!size )(?<!submission )([345]090)(?!\S)": r"rtx-\1",
    r"\b([abh][123]00)s\b": r"\1",
    r"\b(nvidia|amd)( instinct| tesla)? (?=[a-z]{1,2}\d{1,3}[a-z]?\b)(?!fp|bf)": "",
    # A board's name, as a driver or a cloud writes it.
    r"\b(g?[abh][1-3]00|h20)([ -](sxm\d?|pcie|nvl|ac|\d{2,3} ?gb?|hbm\de?))+\b": _board,
    **memory.PHRASES,
    r"\b(sm|gfx|fp|bf) (\d{1,3})\b": r"\1\2",
    r"\bcompute capability (\d\d?)\.(\d)\b": r"sm_\1\2",
}
PRECISIONS = {"half-precision": "fp16", "single-precision": "fp32", "double-precision": "fp64"}


def joined(text: str) -> str:
    """Make one word of each phrase that means one thing."""
    for phrase, word in PHRASES.items():
        text = re.sub(phrase, word, text, flags=re.IGNORECASE)
    return text


def architecture_named(word: str) -> str | None:
    word = word.lower()
    if match := re.fullmatch(r"sm[_-]?(\d{2,3})[af]?", word):
        return f"sm_{match[1]}"
    return word if word in GENERATIONS or re.fullmatch(r"gfx\d\w{2,3}", word) else None


def backend_of(device: str) -> str:
    """Return the key of `BACKENDS` that a device's or an architecture's name needs."""
    return _listed_backend(device) or "cuda"


def _listed_backend(device: str) -> str | None:
    return next((name for name in BACKENDS if re.fullmatch(BACKENDS[name], device.lower())), None)


def filter_for(word: str, *, is_negated: bool) -> SearchFilter | None:
    lower = re.sub(r"-licen[cs]ed$", "", word.lower())
    if GPU.fullmatch(lower):
        key, value = "gpu", word.upper()
    elif architecture := architecture_named(lower):
        key, value = "arch", architecture
    elif _listed_backend(lower):
        key, value = "gpu", word.upper()
    elif (dtype := PRECISIONS.get(lower) or dtype_named(lower)) and lower not in ("double", "bool"):
        key, value = "dtype", dtype
    elif is_negated and lower in EDGE_CASES:
        # Whoever does not need it has not asked for a kernel that lacks it.
        return None
    elif lower in WORDS:
        key, value = WORDS[lower]
    elif re.fullmatch(r"[0-9]{1,15}(x[0-9]{1,15})+", lower):
        key, value = "shape", lower
    else:
        return None
    return SearchFilter(key, value, is_negated, is_strict=is_negated)
