"""Says how an operation differs from the one that a search asks for.

Only an operation with no difference may answer. The others are shown as its neighbours.
"""

from functools import lru_cache

from catalog.indexes import words
from catalog.indexes.operations import DESCRIPTION_WEIGHT, TAG_WEIGHT
from catalog.models import OperationProfile
from runner.dtypes import CASE_DTYPES, DTYPES, QUANTIZED, is_kind_of
from search import vocabulary
from search.plain_words import BACKENDS, backend_of
from search.reading import ReadQuery

# Most kernels take any of these, so a time in another of them is a near case of the same operation.
# In an operation's name, each of these is work that a search must have asked for.
EXTRA_WORK = (vocabulary.OPERATIONS - {"embedding"}) | {
    *("norm", "projection", "qkv", "neighborhood", "multi", "sink", "lora", "dual"),
    *(
        "add",
        "linear",
        "crossattention",
        "sparse",
        "window",
        "group",
        "topk",
        "topp",
        "minp",
        "dropout",
    ),
}
QUANTIZING = ("awq", "gptq", "weightonly", "w4a16", "w8a8", "4bit", "8bit")
# With more words than this in each of its names, an operation is a larger block. What its
# description mentions may then be any one of its steps.
MAX_PLAIN_NAME_TERMS = 4
# So is one with more words than this that were not asked for, and say more than how it is called.
MAX_OTHER_NAME_TERMS = 1
INTERFACE_WORDS = words.terms("kv cache wrapper probs logits scale trtllm cudnn cute dsl dsrouting")
USUAL_WORDS = vocabulary.KNOWN.union(vocabulary.PREFERENCES, DTYPES, INTERFACE_WORDS)
# A search that has the key has asked for these too.
IMPLIED = {
    "residual": ("add",),
    "moe": ("topk", "group", "sparse"),
    "routing": ("topk", "group", "moe"),
    "sampling": ("topp",),
    "sparse": ("topk",),
    "entropy": ("softmax",),
}
# An activation's gated form, which also multiplies. Its name is read as that one word.
GATED = {"silu": "swiglu", "gelu": "geglu"}


def lacking(profile: OperationProfile, reading: ReadQuery, *, ran_there: bool) -> list[str]:
    """Return the words of the search that the operation does not meet.

    `ran_there` says that it has a time on the device that the search names.
    """
    required = reading.required_terms
    has_subject = bool(reading.operations) or any(_is_named(profile, term) for term in required)
    absent = [t for t in required if not _has(profile, t, reading, has_subject=has_subject)]
    devices = [] if ran_there else _lacking_devices(profile, reading)
    return [*absent, *reading.other_metrics, *_lacking_formats(profile, reading), *devices]


def unasked(profile: OperationProfile, reading: ReadQuery) -> list[str]:
    """Return what the operation does beyond the search, such as a backward pass."""
    if reading.operations or not reading.terms:
        return []
    terms = set(reading.required_terms)
    found = _unasked_formats(profile, reading)
    asked = terms.union(*(IMPLIED.get(t, ()) for t in terms), *map(words.broader, terms))
    if asked & vocabulary.OPERATIONS or asked & vocabulary.ACTIVATIONS:
        if _asked_bits(reading) or not terms.isdisjoint(QUANTIZING):
            asked.add("quant")
        if "topk" in terms and "topp" not in terms:
            asked.discard("topp")
        found += [
            term
            for term in _name_terms(profile.operation.name)
            if term in EXTRA_WORK and term not in asked
            # "Norm" asks for any kind of norm. MLA takes other inputs than attention does.
            if term == "mla" or terms.isdisjoint(words.broader(term))
        ]
        if any(_is_only_gated(profile, term) for term in terms):
            found.append("mul")
        found = found or _other_steps(profile, asked)
    return found


def _other_steps(profile: OperationProfile, asked: set[str]) -> list[str]:
    """Return the rest of a larger block's name, as in `audio_encoder_attention_with_chunking`."""
    rests = ([t for t in name if t not in asked and t not in USUAL_WORDS] for name in profile.names)
    rest = min(rests, key=len, default=[])
    return rest if len(rest) > MAX_OTHER_NAME_TERMS else []


@lru_cache(maxsize=4096)
def _name_terms(name: str) -> list[str]:
    return words.terms(name)


def _is_only_gated(profile: OperationProfile, term: str) -> bool:
    return term in GATED and _is_named(profile, GATED[term]) and not _is_named(profile, term)


def _is_named(profile: OperationProfile, term: str) -> bool:
    return bool(profile.weights.get(term, 0) > DESCRIPTION_WEIGHT)


def _has(profile: OperationProfile, term: str, reading: ReadQuery, *, has_subject: bool) -> bool:
    """Say whether an operation meets a term. What it computes must be in its name."""
    if term == "sampling":
        # Publishers also file the steps before a draw under sampling.
        return term in _name_terms(profile.operation.name)
    if _follows_from_dtypes(profile, term, reading) or _is_only_gated(profile, term):
        return True
    is_subject = term in vocabulary.OPERATIONS or (term in vocabulary.KNOWN and not has_subject)
    is_block = all(len(name) > MAX_PLAIN_NAME_TERMS for name in profile.names)
    # A product whose scales come in groups is no grouped GEMM.
    is_subject |= term == "group" and "gemm" in reading.required_terms
    if is_subject or (is_block and term in vocabulary.VARIANTS):
        return _is_named(profile, term)
    return term in profile.weights


@lru_cache(maxsize=1024)
def _bits(*dtypes: str) -> set[str]:
    """Return the widths of the quantized formats among these."""
    return {match[3] for match in map(QUANTIZED.match, dtypes) if match}


def _asked_bits(reading: ReadQuery) -> set[str]:
    return _bits(*reading.query.wanted("dtype"), *reading.terms)


def _follows_from_dtypes(profile: OperationProfile, term: str, reading: ReadQuery) -> bool:
    """Say whether the operation's formats meet a word such as `4bit`, `w4a16` or `quantized`."""
    bits = _bits(*profile.named_dtypes)
    if term == "quant":
        return bool(bits) and not vocabulary.OPERATIONS.isdisjoint({*reading.terms} - {term})
    if term in ("w4a16", "weightonly"):
        return "int4" in profile.named_dtypes
    if term in ("w8a8", "w4a4"):
        # Integers and floats both go by these names, so the search must say which.
        return term[1] in bits & _asked_bits(reading)
    return term.endswith("bit") and term.removesuffix("bit") in bits


def _lacking_formats(profile: OperationProfile, reading: ReadQuery) -> list[str]:
    wanted = [one for one in reading.query.wanted("dtype") if one not in CASE_DTYPES]
    # A library's package states no dtypes, and only its description tells.
    held = profile.dtypes + profile.named_dtypes or [t for t in profile.weights if t in DTYPES]
    return [] if any(is_kind_of(dtype, one) for dtype in held for one in wanted) else wanted


def _backends(profile: OperationProfile) -> set[str]:
    """Return what a package says that it is built for, in tags such as `backend:cpu`."""
    tagged = {name for name in BACKENDS if profile.weights.get(name, 0) >= TAG_WEIGHT}
    return tagged - {"other"} if "backend" in profile.weights else set()


def _lacking_devices(profile: OperationProfile, reading: ReadQuery) -> list[str]:
    devices = [*reading.query.wanted("gpu"), *reading.query.wanted("arch")]
    backends = _backends(profile) or {"cuda", "rocm"}
    if not devices:
        # A search is for a GPU unless it says otherwise, or names the package itself.
        is_meant = reading.operations or not reading.terms or backends & {"cuda", "rocm"}
        return [] if is_meant else ["GPU"]
    return [] if any(backend_of(device) in backends for device in devices) else devices


def _unasked_formats(profile: OperationProfile, reading: ReadQuery) -> list[str]:
    """Return the quantized formats in its name that have another width than was asked for."""
    if not reading.query.wanted("dtype") or "quant" in reading.terms:
        return []
    return [one for one in profile.named_dtypes if _bits(one) - _asked_bits(reading)]
