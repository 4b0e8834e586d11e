"""Reads a search: a plain sentence, `key:value` filters, or both. Pure, and it refuses nothing."""

import re
import unicodedata

from rapidfuzz import fuzz, process

from catalog.indexes.axes import axis_named
from catalog.indexes.words import ARTICLES, NEGATIONS
from runner.dtypes import dtype_named
from runner.spec import MODES
from search import memory, plain_words, sizes
from search.query import KEYS, LEAST, Query, SearchFilter

MAX_QUERY_CHARACTERS = 500
MAX_TOKENS = 60
KEY_SPELLINGS = {
    "operation": "op",
    "hardware": "gpu",
    "architecture": "arch",
    "lang": "language",
    "project": "author",
    "user": "author",
    "evidence": "trust",
    "licence": "license",
    "edge_case": "edge",
}
YES_OR_NO = dict.fromkeys(("true", "yes", "1"), "true") | dict.fromkeys(
    ("false", "no", "0"), "false"
)
CHOICES = {
    "trust": ("reported", "reproducible", "verified", "replicated"),
    "installable": ("true", "false"),
    "mode": MODES,
}
TOKEN = re.compile(r'[-!]?\w+:"[^"]*"|"[^"]*"|`[^`]*`|\S+')
KEYED = re.compile(r"([-!]?)([A-Za-z_]\w*):(?!:)(.*)")


def parse(text: str) -> Query:
    query = Query()
    text = unicodedata.normalize("NFKC", text).translate(str.maketrans("“”×", '""x'))
    text = "".join(c if c.isprintable() else " " for c in text)
    # Quoted text stays as it is.
    parts = re.split(r'("[^"]*"|`[^`]*`)', text)
    parts[::2] = [sizes.joined(plain_words.joined(part)) for part in parts[::2]]
    tokens = TOKEN.findall("".join(parts))
    if len(tokens) > MAX_TOKENS:
        query.hints.append(f"Only the first {MAX_TOKENS} words were read.")
    tokens = tokens[:MAX_TOKENS]
    pending, is_negated, start = list(tokens), False, 0
    while pending:
        token, known = pending.pop(0), len(query.filters)
        if is_negated and token.lower() in ARTICLES:
            continue
        if token.lower() not in NEGATIONS:
            _read(token, pending, query, is_negated=is_negated)
            end = len(tokens) - len(pending)
            query.phrases.append((" ".join(tokens[start:end]), query.filters[known:]))
            start = end
        is_negated = token.lower() in NEGATIONS
    query.filters = list(dict.fromkeys(query.filters))
    return query


def _read(token: str, pending: list[str], query: Query, *, is_negated: bool) -> None:
    if token[0] == "`" == token[-1] and token.strip("` "):
        query.code = token.strip("`")
        return
    token = token if token.endswith('"') else token.rstrip(",.;?!") or token
    if (keyed := KEYED.fullmatch(token)) and keyed[2].lower() not in ("sha256", "http", "https"):
        sign, key, value = keyed.groups()
        if not value and pending and _key(key):
            value = pending.pop(0)
        _read_keyed(key, value, query, is_negated=is_negated or bool(sign))
        return
    if re.match(r"[-!][A-Za-z]", token):
        token, is_negated = token[1:], True
    word = token.strip("\"'(),;:?!") if "::" not in token else token
    if plain := plain_words.filter_for(word, is_negated=is_negated):
        query.filters.append(plain)
    elif word.lower() == plain_words.OWN_GPU:
        query.hints.append("Name your GPU, such as H100, to see only what ran on it.")
    elif not sizes.read(word, pending, query, is_negated=is_negated) and word:
        (query.excluded_words if is_negated else query.words).append(word)


def _key(name: str) -> str | None:
    key = KEY_SPELLINGS.get(name.lower(), name.lower())
    return key if key in (*KEYS, "code") else None


def _read_keyed(name: str, value: str, query: Query, *, is_negated: bool) -> None:
    key, is_quoted, value = _key(name), value.startswith('"'), value.strip('"').strip()
    if not value and not key:
        query.words.append(name)
    elif key is None:
        if (size := sizes.parse_size(name.lower(), value, is_negated=is_negated)) and (
            axis_named(name) or not _closest_key(name)
        ):
            query.sizes.append(size)
        else:
            advice = f"Did you mean `{near}:`?" if (near := _closest_key(name)) else ""
            advice = advice or f"The filters are {', '.join(KEYS)} and code."
            query.hints.append(
                f"`{name}:` is not a filter, so its value was read as a word. {advice}"
            )
            _read(value, [], query, is_negated=is_negated)
    elif not value:
        query.hints.append(f"`{key}:` has no value, and was left out.")
    elif key == "code":
        if is_negated:
            query.hints.append("`code:` cannot be negated, and was left out.")
        else:
            query.code = value
    else:
        for one in [value] if is_quoted or key == "shape" else filter(None, value.split(",")):
            query.filters.append(stated_filter(key, one, query.hints, is_negated=is_negated))


def stated_filter(
    key: str, value: str, hints: list[str], *, is_negated: bool = False
) -> SearchFilter:
    """Return the filter for `key:value`. An unknown value is kept, and so matches nothing."""
    if key in ("source", "installable"):
        value = YES_OR_NO.get(value.lower(), value)
    elif key == "shape":
        value = "x".join(re.findall(r"[0-9]{1,15}", value)) or value
    elif key == "dtype":
        value = dtype_named(value) or value.lower()
    elif key == "edge":
        value = plain_words.EDGE_CASES.get(value.lower(), value.lower().replace("-", "_"))
    elif key == "arch":
        value = plain_words.architecture_named(value) or value.lower()
    elif key == "license":
        value = plain_words.LICENSES.get(value.lower(), value)
    elif (
        key == "memory" and memory.limit_bytes(value) is None and (value := value.lower()) != LEAST
    ):
        hints.append(f"`memory:` takes `{LEAST}`, or a limit such as `2GB` or `512MiB`.")
    if key in CHOICES and (value := value.lower()) not in CHOICES[key]:
        hints.append(f"`{key}:` takes {', '.join(CHOICES[key])}.")
    # An operation whose kernels all hold too much stays, to say how much they hold.
    return SearchFilter(key, value, is_negated, is_strict=key != "memory")


def _closest_key(name: str) -> str | None:
    found = process.extractOne(
        name.lower(), [*KEYS, "code", *KEY_SPELLINGS], score_cutoff=65, scorer=fuzz.ratio
    )
    return _key(found[0]) if found else None
