"""Turns a query's filters into conditions on operations, kernels, GPUs and runs."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, lru_cache, reduce
from operator import or_

from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.db.models.fields.json import KeyTextTransform, KeyTransform
from django.db.models.lookups import GreaterThan, In, IsNull, LessThanOrEqual

from catalog import licenses
from catalog.db.json_lists import lists
from catalog.db.prepared import prepared
from catalog.db.unindexed import unindexed_key
from catalog.hardware import CARDS, architecture_of, card_key
from catalog.identity import slug_of
from catalog.indexes import words
from catalog.indexes.families import family_named
from catalog.indexes.source import has_file_with
from catalog.models import Hardware, Implementation, Operation, OperationAlias, known_as
from catalog.source import is_served
from evidence.models import Run, RunQuerySet, peak_bytes
from evidence.ranking.policy import LEVELS
from evidence.recommending import LIMIT_VERBS
from runner.dtypes import is_kind_of
from search.memory import limit_bytes
from search.plain_words import GENERATIONS
from search.query import LEAST, Query, SearchFilter, passes

NOTHING = Q(pk__in=[])
# A publisher may time a kernel on the workload of another operation than the kernel's own.
OF_OWN_KERNEL = Q(implementation__operation=F("cohort__workload__operation"))
# A leaderboard calls every entry Python, whatever it holds.
LANGUAGE_WORDS = {"triton": ["triton", "jit"], "cuda": ["global", "threadidx"]}


class Criteria:
    def __init__(self, query: Query) -> None:
        self.query = query
        self._dtype_verdicts: dict[tuple[str, ...], bool] = {}
        self._misfits: dict[str, list[str]] = {}

    def _condition(self, key: str, holds: Callable[[str], Q]) -> Q:
        if not (filters := self.query.on(key)):
            return Q()
        wanted = reduce(or_, (holds(one.value) for one in filters if not one.is_negated), Q())
        return Q(wanted, *(~holds(one.value) for one in filters if one.is_negated))

    @cached_property
    def on_operations(self) -> Q:
        return (
            self._condition("op", _is_operation)
            & self._condition("family", _is_family)
            & self._condition("model", lambda name: Q(tags__icontains=f'"model:{slug_of(name)}'))
        )

    @cached_property
    def on_kernels(self) -> dict[str, Q]:
        """Return the condition on kernels for each filter key that the query has."""
        holds: dict[str, Callable[[str], Q]] = {
            "language": _is_language,
            "framework": lambda name: Q(framework=re.sub("^torch$", "pytorch", name.lower())),
            "author": _is_author,
            "source": _is_source,
            "installable": _is_installable,
        }
        found = {key: self._condition(key, holds[key]) for key in holds if self.query.on(key)}
        if filters := self.query.on("license"):
            found["license"] = Q(license_concluded__in=_expressions(filters))
        return found

    @cached_property
    def on_runs(self) -> dict[str, Q]:
        """Return the condition on runs for each filter key. The GPU's is in `on_cohorts`."""
        found = {key: of_kernel(condition) for key, condition in self.on_kernels.items()}
        if self.query.on("trust"):
            found["trust"] = self._condition("trust", _is_trusted)
        if filters := self.query.on("edge"):
            found["edge"] = Q(*map(_has_outcome, filters))
        if filters := self.query.on("memory"):
            found["memory"] = Q(*map(_has_memory, filters))
        return found

    @property
    def asks_for_evidence(self) -> bool:
        """Say whether it asks for a level, an edge case or a peak, which only a run has."""
        return any(map(self.query.on, ("trust", "edge", "memory")))

    @cached_property
    def on_all_runs(self) -> Q:
        return Q(*self.on_runs.values())

    @cached_property
    def on_keeping_runs(self) -> Q:
        """Match the runs that keep their operation among the matches."""
        # A filter on kernels counts only the operation's own kernels.
        return self.on_all_runs & self.on_cohorts & (OF_OWN_KERNEL if self.on_kernels else Q())

    @cached_property
    def card_ids(self) -> list[int] | None:
        """Return the keys of the GPUs that pass the filters, or None where any GPU will do."""
        if not (self.query.on("gpu") or self.query.on("arch")):
            return None
        return [card.pk for card in _cards() if not self.misfits(card)]

    @cached_property
    def on_cohorts(self) -> Q:
        return Q() if self.card_ids is None else on_cards(self.card_ids)

    def of_kernels_that_ran_there(self) -> Q:
        """Match the kernels that pass their filters, with a run of any GPU or level asked for."""
        condition = Q(*self.on_kernels.values())
        if not (self.on_cohorts or self.asks_for_evidence):
            return condition
        runs = eligible_runs(self.on_all_runs).filter(
            self.on_cohorts, implementation=OuterRef("pk")
        )
        has_run = Q(Exists(runs))
        return condition & (has_run if self.needs_a_run else has_run | self.on_declarations)

    @property
    def needs_a_run(self) -> bool:
        """Say whether only a run can meet the filters, as for a level or "any GPU but this one"."""
        gpus = self.query.on("gpu")
        return self.asks_for_evidence or bool(gpus and all(one.is_negated for one in gpus))

    def misfits(self, card: Hardware) -> list[str]:
        """Return which of the filters `gpu` and `arch` a card fails."""
        if card.model in self._misfits:
            return self._misfits[card.model]
        gpus, architectures = self.query.on("gpu"), self.query.on("arch")
        verdicts = {
            "gpu": passes(gpus, (is_card(card.model, card.vendor, one.value) for one in gpus)),
            "arch": passes(
                architectures,
                (architecture_of(card) in _architectures(a.value) for a in architectures),
            ),
        }
        return self._misfits.setdefault(card.model, [key for key in verdicts if not verdicts[key]])

    def admits_declared(self, architectures: list[str]) -> bool:
        """Say whether a kernel's declared architectures pass, as `on_declarations` does in SQL."""
        return all(
            passes(filters, (any(a in architectures for a in meant(f.value)) for f in filters))
            for key, meant in (("gpu", architectures_of), ("arch", _architectures))
            if (filters := self.query.on(key))
        )

    def admits_mode(self, mode: str) -> bool:
        """Say whether a timing mode passes. `device` is the default of both queries and cohorts."""
        filters, mode = self.query.on("mode"), mode or "device"
        return (
            passes(filters, (one.value == mode for one in filters)) if filters else mode == "device"
        )

    def admits_outcomes(self, outcomes: Mapping[str, str]) -> bool:
        """Say whether a kernel's edge cases pass, as `on_runs` does in SQL."""
        return all(outcomes.get(one.value) in _outcomes_meant(one) for one in self.query.on("edge"))

    def admits_dtypes(self, dtypes: list[str]) -> bool:
        if (asked := tuple(dtypes)) not in self._dtype_verdicts:
            filters = self.query.on("dtype")
            holds = (any(is_kind_of(dtype, one.value) for dtype in dtypes) for one in filters)
            self._dtype_verdicts[asked] = passes(filters, holds)
        return self._dtype_verdicts[asked]

    @cached_property
    def on_declarations(self) -> Q:
        """Match the kernels that declare the architecture asked for, or that of the GPU."""

        def declares(architectures: Sequence[str]) -> Q:
            claims = (lists("declared_architectures", a) for a in architectures)
            return reduce(or_, claims, NOTHING)

        by_gpu = self._condition("gpu", lambda name: declares(architectures_of(name)))
        return by_gpu & self._condition("arch", lambda name: declares(_architectures(name)))


def of_kernel(condition: Q) -> Q:
    return Q(Exists(Implementation.objects.filter(condition, pk=OuterRef("implementation"))))


def on_cards(card_ids: Collection[int]) -> Q:
    """Match the runs that were measured on one of these GPUs."""
    return Q(In(unindexed_key("cohort__hardware_id"), card_ids))


def eligible_runs(condition: Q) -> RunQuerySet:
    """Return the ranked runs in no doubt that pass `condition`, a query's `on_all_runs`."""
    return Run.objects.filter(condition, standing__rank__isnull=False, doubts=None)


@prepared
def _cards() -> QuerySet[Hardware]:
    return Hardware.objects.all()


def is_card(model: str, vendor: str, name: str) -> bool:
    return name.lower() == vendor or card_key(model) == card_key(name)


@lru_cache(maxsize=256)
def architectures_of(name: str) -> Sequence[str]:
    known = ((model, card.architecture) for model, card in CARDS.items())
    return [a for model, a in known if is_card(model, model.split()[0].lower(), name)]


def _architectures(name: str) -> list[str]:
    return list(GENERATIONS.get(name, [name]))


def _is_operation(name: str) -> Q:
    if (named := Operation.objects.filter(known_as(Operation, name))).exists():
        return Q(profile__kin__in=named.values("profile__kin"))
    aliased = OperationAlias.objects.filter(name=name).values("operation")
    return Q(slug__contains=slug_of(name)) | Q(pk__in=aliased)


def _is_family(name: str) -> Q:
    families = Operation.objects.values_list("family", flat=True).distinct()
    name = family_named(name)
    terms = words.terms(name)
    return Q(family__in=[f for f in families if f == name or (terms and words.terms(f) == terms)])


def _is_language(name: str) -> Q:
    condition = Q(language__iexact=name.replace("-", "_"))
    return condition | embeds(name.lower()) if name.lower() in LANGUAGE_WORDS else condition


def embeds(language: str) -> Q:
    """Match the kernels that are filed as Python, and hold source in one of `LANGUAGE_WORDS`."""
    return Q(language="python") & Q(has_file_with(LANGUAGE_WORDS[language]))


def _is_author(name: str) -> Q:
    # SGLang publishes some of its kernels as sglang-kernel.
    slugs = name.lower(), f"{name.lower()}-kernel"
    project = Q(project__slug__in=slugs) | Q(project__name__iexact=name)
    return project | lists("authors", name)


def _is_source(value: str) -> Q:
    """Match kernels by whether their source is served (`true`, `false`), or by their publisher."""
    if value in ("true", "false"):
        return is_served() if value == "true" else ~is_served()
    return Q(upstream__slug__contains=slug_of(value))


def _is_installable(value: str) -> Q:
    return {"true": ~Q(install_command=""), "false": Q(install_command="")}.get(value, NOTHING)


def _is_trusted(level: str) -> Q:
    """Match the runs of at least this level. `reported`, the lowest, matches only itself."""
    if level not in LEVELS:
        return NOTHING
    return Q(standing__level__in=LEVELS[LEVELS.index(level) :] if level != LEVELS[0] else [level])


def _has_outcome(edge: SearchFilter) -> Q:
    if not re.fullmatch(r"[a-z]\w*", edge.value, re.ASCII):
        return NOTHING
    outcome = KeyTextTransform(edge.value, KeyTransform("outcomes", "standing__edge_verdict"))
    return Q(In(outcome, _outcomes_meant(edge)))


def _outcomes_meant(edge: SearchFilter) -> list[str]:
    """A filter asks for kernels that are right on an edge case or, negated, have it as a limit."""
    return [*LIMIT_VERBS] if edge.is_negated else ["right"]


def _has_memory(asked: SearchFilter) -> Q:
    """Match the runs whose peak is known and within the limit or, if it is negated, beyond it."""
    if asked.value == LEAST:
        return Q() if asked.is_negated else Q(IsNull(peak_bytes(), False))
    if (limit := limit_bytes(asked.value)) is None:
        return NOTHING
    return Q((GreaterThan if asked.is_negated else LessThanOrEqual)(peak_bytes(), limit))


def _expressions(filters: list[SearchFilter]) -> list[str]:
    return [one for one in _stored_expressions() if admits_license(tuple(filters), one)]


@prepared
def _stored_expressions() -> QuerySet[Implementation, str]:
    return Implementation.objects.values_list("license_concluded", flat=True).distinct()


@lru_cache(maxsize=1024)
def admits_license(filters: tuple[SearchFilter, ...], expression: str) -> bool:
    """Say whether a user can comply with an expression by accepting only the licences asked for."""

    def is_named(spdx_id: str, name: str) -> bool:
        classes = {
            "permissive": spdx_id in licenses.PERMISSIVE,
            "open": licenses.standard_text(spdx_id) is not None,
            "known": True,
        }
        return classes.get(name.lower(), f"{spdx_id}-".lower().startswith(f"{name}-".lower()))

    def accepts(spdx_id: str) -> bool:
        return passes([*filters], (is_named(spdx_id, one.value) for one in filters))

    if not expression:
        return passes([*filters], (one.value.lower() == "unknown" for one in filters))
    return licenses.is_satisfied(expression, accepts)
