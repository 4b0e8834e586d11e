"""Looks up the words that the grammar leaves: names and ids, code, and misspellings."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from django.db import connection
from django.db.models import BooleanField, Q, QuerySet, TextField, Value
from django.db.models.expressions import RawSQL
from django.db.models.functions import Concat, Length
from rapidfuzz import process
from rapidfuzz.distance import OSA

from catalog.db.prepared import prepared
from catalog.identity import is_id_or_digest, slug_of
from catalog.indexes import words
from catalog.indexes.internal_terms import spellings
from catalog.indexes.source import is_in_source
from catalog.models import (
    Implementation,
    Operation,
    OperationAlias,
    Project,
    SearchTerm,
    Upstream,
    known_as,
)
from evidence.measuring.recording import SUBMISSIONS_SLUG
from runner.dtypes import NAMES as DTYPE_NAMES
from search import vocabulary
from search.plain_words import WORDS, filter_for
from search.query import Query, SearchFilter, SizeRange

MAX_NAMED_KERNELS = 20
# `tl.dot`, `cub::DeviceScan`, `__shfl_down_sync`, `wgmma.mma_async`, `dot(`
CODE = re.compile(r"::|__|[A-Za-z_]\.[A-Za-z_]|\w[(<\[]|^[#@]\w")
# `m128`, where no name has it.
ABBREVIATED_SIZE = re.compile(r"([a-z]{1,2})([0-9]{2,9})")
TORCH_FUNCTION = re.compile(
    r"(?:(?:torch|nn|functional|F|ops|linalg|aten)(?:\.|::))+(\w+)(?:\(\))?"
)
PASSES = {("forward",): "forward", ("backward",): "backward", ("backward", "forward"): "full"}
# `3`, or the `1e` of `1e-6`
NUMBER = re.compile(r"\d+e?")
TRAINING = {
    word: ["forward", "backward"] for word in ("train", "training", "finetuning", "autograd")
}
REAL_WORDS = frozenset().union(
    words.SYNONYM_WORDS, words.STOP_WORDS, vocabulary.SMALL_TALK, vocabulary.PREFERENCES
)
# The least share of trigrams that a slip leaves: two edits in eight letters, the first one right.
TRIGRAM_SIMILARITY = "0.05"


@dataclass
class ReadQuery:
    """A query, with what the catalog knows of its words."""

    query: Query
    # The words that rank operations. Each is a term of some operation.
    terms: list[str] = field(default_factory=list)
    corrections: dict[str, str] = field(default_factory=dict)
    unknown_words: list[str] = field(default_factory=list)
    # What an operation must have in order to answer, whether or not any has it.
    required_terms: list[str] = field(default_factory=list)
    # What the query wants compared, other than time.
    other_metrics: list[str] = field(default_factory=list)
    # The models that the kernel is for. They rule out no operation.
    models: list[str] = field(default_factory=list)
    is_only_models: bool = False
    # Words that were taken for no part of the question, which the user is told.
    left_out: list[str] = field(default_factory=list)
    # The operations and kernels that the query names by a slug, an id or a digest.
    operations: list[Operation] = field(default_factory=list)
    kernels: list[Implementation] = field(default_factory=list)

    def name_kernels(self, found: list[Implementation]) -> bool:
        """Record that the query names these kernels, and say whether there are any."""
        self.kernels += found
        self.operations += [kernel.operation for kernel in found]
        return bool(found)


def _kernels(condition: Q) -> QuerySet[Implementation]:
    found = Implementation.objects.filter(condition).select_related("operation")
    return found.order_by("pk")[:MAX_NAMED_KERNELS]


@prepared
def _kernels_of_revision(revision: str) -> QuerySet[Implementation]:
    return _kernels(Q(revision=revision))


@prepared
def _kernels_with_slug(slug: str) -> QuerySet[Implementation]:
    return _kernels(Q(slug=slug))


def read(query: Query) -> ReadQuery:
    reading = ReadQuery(query)
    _read_submission_numbers(reading)
    for one in query.on("op"):
        if not one.is_negated:
            reading.operations += Operation.objects.filter(known_as(Operation, one.value))
    typed = [_without_torch_prefix(word) for word in _without_models(reading)]
    plain = [word for word in typed if not _read_name(word, reading)]
    terms = _question_terms([piece for word in plain for piece in words.pieces(word)], reading)
    if not (terms or reading.operations or query.code):
        # A model's name alone lists the operations that were taken from it, and picks none.
        terms, reading.is_only_models = words.terms(" ".join(reading.models)), bool(reading.models)
    query.timed_pass = PASSES.get(tuple(sorted({"forward", "backward"}.intersection(terms))))
    # An operation is a forward pass unless its name says otherwise.
    terms = [term for term in terms if term != "forward"] or terms
    if {*terms} - {"backward"} == {"loss"} and (reading.models or query.timed_pass == "full"):
        # A model's loss, with no other word, is the one that it is trained on.
        terms += words.terms("linear cross entropy")
    reading.required_terms = _required(terms)
    terms = list(dict.fromkeys([*terms, *reading.required_terms]))
    known = _known(terms)
    reading.terms = [term for term in terms if term in known]
    reading.unknown_words += [
        term for term in terms if term in reading.required_terms and term not in known
    ]
    if plain and not reading.operations:
        _read_kernel_name(plain, reading)
    # The `on` of "gemm-fp8 on B200" is no text to look for in source.
    is_filler = bool(reading.operations) and not terms
    if (
        len(plain) == 1
        and not (reading.terms or query.code or is_filler)
        and is_in_source(plain[0])
    ):
        query.code, reading.unknown_words, reading.required_terms = plain[0], [], []
    query.required_terms = reading.required_terms
    return reading


def _without_models(reading: ReadQuery) -> list[str]:
    """Move the names of models into `reading.models`, and return the query's other words."""
    text = " ".join(reading.query.words)
    reading.models = vocabulary.MODEL.findall(text)
    return vocabulary.MODEL.sub("", text).split() if reading.models else reading.query.words


def _question_terms(pieces: list[str], reading: ReadQuery) -> list[str]:
    """Return the terms that say what is to be computed, without the talk around them."""
    asides = vocabulary.asides(pieces)
    pieces = [new for piece in pieces for new in TRAINING.get(piece, [piece])]
    terms = words.canonical(_spelled(pieces, reading, asides))
    terms = [term for term in terms if not vocabulary.is_small_talk(term)]
    kinds = {kind for term in terms for kind in (term, *words.broader(term))}
    if not kinds.isdisjoint((vocabulary.OPERATIONS - {"backward"}) | vocabulary.ACTIVATIONS):
        asides -= vocabulary.PREFERENCES
        stages = () if kinds & vocabulary.STATEFUL else vocabulary.STAGES
        reading.left_out = [term for term in terms if term in asides or term in stages]
    if len(terms) > 1 or reading.operations:
        reading.other_metrics = [term for term in terms if term in vocabulary.OTHER_METRICS]
    terms = [term for term in terms if term not in (*reading.left_out, *reading.other_metrics)]
    return [*terms, *_absent_parts(kinds, reading.query)]


def _absent_parts(kinds: set[str], query: Query) -> list[str]:
    """Turn the exclusion of an operation's usual part into a demand, such as `noncausal`."""
    usual = {part for kind in kinds for part in vocabulary.USUAL_PARTS.get(kind, ())}
    absent = [word for word in query.excluded_words if usual.intersection(words.terms(word))]
    query.excluded_words = [word for word in query.excluded_words if word not in absent]
    return [term for word in absent for term in words.terms(f"non {word}")]


def _required(terms: list[str]) -> list[str]:
    """Return the terms that an answer must have: all but those that only state a preference."""
    plain = ["attention" if term in vocabulary.PLAIN_ATTENTION else term for term in terms]
    required = [t for t in plain if t not in vocabulary.PREFERENCES and not NUMBER.fullmatch(t)]
    if "moe" in required and "routing" not in required:
        # Every MoE layer has a `top_k`.
        required = [term for term in required if term != "topk"]
    return list(dict.fromkeys(required or plain))


def _read_kernel_name(typed: list[str], reading: ReadQuery) -> None:
    """Find submitted kernels by name. One called `rmsnorm` does not take over that search."""
    name = re.sub(r"-v\d+$", "", slug_of(*typed))
    found = _submitted_as(name) if name else []
    latest = list({kernel.lineage: kernel for kernel in reversed(found)}.values())
    if reading.terms and not reading.unknown_words:
        reading.kernels += latest
    elif reading.name_kernels(latest):
        reading.unknown_words, reading.required_terms, reading.other_metrics = [], [], []


@prepared
def _submitted_as(name: str) -> QuerySet[Implementation]:
    """Return the revisions of the submitted kernel of this name. Each is stored as `NAME v2`."""
    submissions = Upstream.objects.filter(slug=SUBMISSIONS_SLUG)
    named = Concat(Value(name), Value(" "), "revision", output_field=TextField())
    found = Implementation.objects.filter(upstream__in=submissions, name=named)
    return found.select_related("operation").order_by("-pk")[:MAX_NAMED_KERNELS]


def _without_torch_prefix(word: str) -> str:
    """Read `torch.cumsum` as the operation `cumsum`, if there is one, and not as source text."""
    if not (match := TORCH_FUNCTION.fullmatch(word)):
        return word
    terms = words.terms(match[1])
    named = (
        t in words.SYNONYM_WORDS or Operation.objects.filter(slug__contains=t).exists()
        for t in terms
    )
    return " ".join(terms) if terms and all(named) else word


def _read_submission_numbers(reading: ReadQuery) -> None:
    """Read bare numbers as submissions. Beside other words, a multiple of 16 stays a size."""
    query = reading.query
    is_said = "submission" in [piece for word in query.words for piece in words.pieces(word)]
    for size in [s for s in query.sizes if s.axis is None and s.low == s.high]:
        if not is_said and query.words and size.low % 16 == 0:
            continue
        if reading.name_kernels(_kernels_of_revision(f"submission-{size.low}")):
            query.sizes.remove(size)
            query.words = [word for word in query.words if word.lower() != "submission"]


def _read_name(word: str, reading: ReadQuery) -> bool:
    """Read a word as an id, a slug, source text or a project, and say whether it is one."""
    query, lower = reading.query, word.lower()
    if re.fullmatch(r"[0-9a-f]{64}", lower):
        lower = f"sha256:{lower}"
    if re.fullmatch(r"#[0-9]{1,18}", word):
        return reading.name_kernels(_kernels_of_revision(f"submission-{word[1:]}"))
    if is_id_or_digest(lower) or re.fullmatch(r"(sha256:)?[0-9a-f]{12,64}", lower):
        if not _read_id(lower, reading):
            reading.unknown_words.append(word)
        return True
    if re.search(r"\w[-_.]\w", word) and _read_slug(word, reading):
        return True
    is_identifier = bool(re.search(r"[a-z]_[a-z]|[a-z][A-Z]", word))
    terms = words.terms(word)
    is_unknown = len(_known(terms, in_names=True)) < len(terms)
    may_be_code = CODE.search(word) or (is_identifier and is_unknown)
    is_only_code = CODE.search(word) and (is_unknown or "::" in word or "__" in word)
    if not query.code and (is_only_code or (may_be_code and is_in_source(word))):
        query.code = word
        return True
    is_foreign = not words.SYNONYM_WORDS.issuperset(words.pieces(word)) and is_unknown
    may_be_project = len(word) > 2 and is_foreign and len(_known(terms)) < len(terms)
    # Where such a word asks for a library's kernel, it has been made a filter already.
    is_setting = lower in vocabulary.LIBRARIES and vocabulary.is_small_talk(lower)
    if may_be_project and not is_setting and (project := _project_called(word)):
        query.filters.append(SearchFilter("author", project))
        return True
    return False


def _project_called(word: str) -> str | None:
    """Return a name for `author:`, if the word is a project's. Liger-Kernel also goes by Liger."""
    if Project.objects.filter(Q(name__iexact=word) | Q(slug=word.lower())).exists():
        return word
    longer = Project.objects.filter(name__iregex=rf"^{re.escape(word)}[ -]kernel$")
    return longer.values_list("slug", flat=True).first()


def _read_id(reference: str, reading: ReadQuery) -> bool:
    """Look up an operation, kernel, run or file by its id, or by the start of its digest."""
    if is_id_or_digest(reference) and not reference.startswith("sha256:"):
        kernel = known_as(Implementation, reference)
        found = [kernel, Q(runs__public_id=reference)]
        operation = known_as(Operation, reference)
    else:
        start = "sha256:" + reference.removeprefix("sha256:")
        span = (start, start + "g")
        operation = Q(digest__range=span) | known_as(Operation, start)
        found = [Q(digest__range=span) | known_as(Implementation, start)]
        found += [Q(files__digest__range=span), Q(runs__digest__range=span)]
    operations = list(Operation.objects.filter(operation))
    reading.operations += operations
    kernels = (
        list(_kernels(Q(pk__in=Implementation.objects.filter(condition).values("pk"))))
        for condition in found
    )
    return bool(operations) or any(map(reading.name_kernels, kernels))


def _read_slug(word: str, reading: ReadQuery) -> bool:
    """Look up an operation or kernel by its slug. A common alias, like `rms_norm`, is no slug."""
    operations = list(Operation.objects.filter(slug=word.lower()))
    if not operations and re.search(r"\d|\.", word) and len(words.pieces(word)) > 1:
        aliased = OperationAlias.objects.filter(name__in={word, word.lower()}).values("operation")
        operations = list(Operation.objects.filter(pk__in=aliased).order_by("pk"))
    reading.operations += operations
    return bool(operations) or reading.name_kernels(_kernels_with_slug(word.lower()))


def _known(terms: list[str], *, in_names: bool = False) -> set[str]:
    typed = {stored: term for term in terms for stored in spellings(term)}
    return {typed[text] for text, is_name in _stored_terms(list(typed)) if is_name or not in_names}


@prepared
def _stored_terms(terms: Collection[str]) -> QuerySet[SearchTerm, tuple[str, bool]]:
    return SearchTerm.objects.filter(text__in=terms).values_list("text", "is_name")


def _spelled(pieces: list[str], reading: ReadQuery, asides: set[str]) -> list[str]:
    """Correct misspelt words. A real word is left alone, though no operation here has it."""
    known = _known(pieces) | REAL_WORDS
    spelled = []
    for piece in pieces:
        if piece in known or piece.isdecimal() or vocabulary.changes_the_question(piece):
            spelled.append(piece)
        elif size := ABBREVIATED_SIZE.fullmatch(piece):
            axis = size[1] if size[1] in "mnk" else None
            reading.query.sizes.append(SizeRange(axis, int(size[2]), int(size[2])))
        elif (meant := _meant(piece)) and (piece not in asides or _is_about_kernels(meant)):
            reading.corrections[piece] = " ".join(meant)
            if plain := filter_for(meant[0], is_negated=False):
                reading.query.filters.append(plain)
            else:
                spelled += meant
        else:
            spelled.append(piece)
    return spelled


def _is_about_kernels(meant: list[str]) -> bool:
    is_filter = filter_for(meant[0], is_negated=False) is not None
    return is_filter or any(map(vocabulary.changes_the_question, words.canonical(meant)))


def _meant(word: str) -> list[str]:
    """Guess what an unknown word means: a near spelling, two words run together, or a start."""
    if len(word) < 4:
        return []
    edits = 1 if len(word) < 8 else 2
    filter_words = [name for name in (*WORDS, *DTYPE_NAMES) if len(name) > 5]
    near = [*_similar_terms(word, edits), *sorted(words.SYNONYM_WORDS), *filter_words]
    near += sorted(vocabulary.KNOWN)
    near += [stop_word for stop_word in sorted(words.STOP_WORDS) if len(stop_word) > 5]
    # People seldom get the first letter wrong, and short words are all one edit apart.
    near = [term for term in near if len(word) > 5 or (term[0] == word[0] and len(term) > 3)]
    closest = process.extractOne(word, near, scorer=OSA.distance, score_cutoff=edits)
    if closest and closest[1] <= 1:
        return [closest[0]]
    halves = [[word[:cut], word[cut:]] for cut in range(3, len(word) - 2)]
    parts = _known([part for pair in halves for part in pair], in_names=True) | words.SYNONYM_WORDS
    if pair := next((pair for pair in halves if parts.issuperset(pair)), None):
        return pair
    longer = SearchTerm.objects.filter(is_name=True, text__range=(word, word + "zzzz"))
    completed = longer.order_by(Length("text"), "text").values_list("text", flat=True)[:1]
    return [*completed] or ([closest[0]] if closest and closest[0][0] == word[0] else [])


def _similar_terms(word: str, edits: int) -> list[str]:
    terms = SearchTerm.objects.filter(is_name=True).alias(length=Length("text"))
    terms = terms.filter(length__gte=len(word) - edits, length__lte=len(word) + edits)
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            sql = "SELECT set_config('pg_trgm.similarity_threshold', %s, false)"
            cursor.execute(sql, [TRIGRAM_SIMILARITY])
        terms = terms.filter(RawSQL("text %% %s", [word], output_field=BooleanField()))
    return list(terms.order_by("text").values_list("text", flat=True))
