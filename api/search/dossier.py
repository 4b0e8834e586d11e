"""Builds the answer to a search: how it was read, what matches, and which kernel to use."""

from collections.abc import Collection
from copy import deepcopy
from dataclasses import replace
from functools import reduce

from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone

from api.common import parts
from api.http.cursors import slice_of
from api.http.queries import api_url, parameters
from api.search import rows, schema
from api.search.measuring import measuring_offer
from api.search.named_models import NamedModels
from api.search.reported import reported_answer
from api.search.resolution import UNRESOLVED, resolution
from api.search.schema import SearchQuery
from api.skills.listing import skill_rows
from catalog.contracts import is_contract
from catalog.db.prepared import prepared
from catalog.indexes.source import Hit
from catalog.models import Implementation
from catalog.skills.weights import stem
from contests.contract import SLUG_PREFIX
from evidence.ranking.policy import RANKING_VERSION
from search import grammar
from search.choosing import choose, kin_of
from search.criteria import Criteria
from search.explaining import (
    MAX_SOURCE_HITS,
    differences,
    hints_for,
    hints_on_graph_rivals,
    interpretation,
    mode_of,
    source_hits,
)
from search.facets import facets
from search.matching import OperationMatch, match_operations
from search.query import Query, SearchFilter
from search.reading import ReadQuery, read
from search.reported import reported_case
from search.resolving import Survey
from search.skills import matching
from search.unmeasured_case import unmeasured_case
from search.vocabulary import LIBRARIES, is_small_talk, library_among

MAX_SKILLS = 5
IN_A_GRAPH = Query(filters=[SearchFilter("mode", "graph", is_strict=False)])


def search_dossier(
    text: str,
    query: Query,
    api_url: str,
    *,
    cohort: str | None = None,
    cursor: str | None = None,
    limit: int = schema.DEFAULT_MATCHES,
) -> schema.Search:
    skill_ids, skill_stems = matching(query)
    reading = read(query)
    unexplained = [word for word in reading.unknown_words if stem(word) not in skill_stems]
    criteria = Criteria(query)
    hits = source_hits(reading, criteria) if query.code else []
    among = {hit.file.implementation.operation_id for hit in hits}
    matches = match_operations(reading, among if query.code else None)
    page, next_cursor = slice_of(matches, lambda match: match.operation.slug, cursor, limit)
    fitting = [match for match in matches if match.fits]
    names_operation = (reading.terms or reading.operations) and not reading.is_only_models
    kin = kin_of(fitting[0]) if fitting and names_operation else []
    models = NamedModels(reading)
    survey = Survey([*(match.profile for match in page), *kin], criteria, models.have)
    resolved = UNRESOLVED
    if kin:
        choice = choose(fitting, kin, reading, criteria, survey)
        kin, resolved = choice.kin, resolution(survey, choice, criteria, api_url, cohort)
    unmeasured = {row["operation"]["slug"] for row in resolved["groups"]["supportedUnmeasured"]}
    shown = [*page, *(match for match in matches if match.operation.slug in unmeasured)]
    publishers = [*_publishers({*(match.pk for match in shown), *(one.pk for one in kin)})]
    if reported := reported_case(reading, criteria):
        publishers.append(reported.times[0].table.upstream_id)
    operation = kin[0].operation if kin else None
    is_answered = operation and is_contract(operation) and resolved["bestEligible"]
    lacking = None if is_answered else unmeasured_case(reading, criteria, kin[0] if kin else None)
    hints = hints_for(replace(reading, unknown_words=unexplained), matches, kin)
    is_models_case = None
    if is_answered and (shown_cohort := resolved["cohort"]):
        cases = survey.cases([one.pk for one in kin])
        case = next(one for one in cases if one.key == shown_cohort["key"])
        is_models_case = models.have(case)
        hints += models.hints_on(case)
        hints += [] if query.on("mode") else hints_on_graph_rivals(case.key, criteria)
    is_only_skills = skill_ids and not (matches or hits or reading.kernels)
    return {
        "query": text,
        "interpretation": "Agent skills" if is_only_skills else interpretation(reading, kin),
        "reading": _reading(reading),
        "hints": [*query.hints, *hints],
        "models": [{"name": model.name, "slug": model.slug} for model in models.shipped],
        "isModelsCase": is_models_case,
        "mode": mode_of(matches, kin, is_named=bool(reading.operations)),
        "operation": parts.named(operation) if operation else None,
        "orderedBy": "memory" if query.wants_least_memory else "time",
        "policyVersion": f"ranking-v{RANKING_VERSION}",
        **resolved,
        "reported": reported_answer(reported) if reported else None,
        "toMeasure": measuring_offer(lacking, query, api_url) if lacking else None,
        "matches": list(map(_marked, rows.match_rows(page, survey, api_url), page)),
        "matchCount": len(matches),
        "nextCursor": next_cursor,
        "facets": [_facet(key, counts, text) for key, counts in facets(matches, reading).items()],
        "chosenFilters": [
            {"text": " ".join(map(str, filters)), "query": query.without_phrase(place)}
            for place, (_, filters) in enumerate(query.phrases)
            if filters
        ],
        "implementations": rows.kernel_rows(reading.kernels, api_url),
        "skills": skill_rows(skill_ids[:MAX_SKILLS]),
        "skillCount": len(skill_ids),
        "sourceMatches": [_hit(hit) for hit in hits[:MAX_SOURCE_HITS]],
        "moreSourceMatches": len(hits) > MAX_SOURCE_HITS,
        "attributions": parts.attributions_of(publishers),
        "generatedAt": parts.timestamp(timezone.now()),
    }


@prepared
def _publishers(operation_ids: Collection[int]) -> QuerySet[Implementation, int | None]:
    return parts.publishers(Implementation.objects.filter(operation__in=operation_ids))


def _marked(row: schema.Match, match: OperationMatch) -> schema.Match:
    """Say how a neighbour differs. It gets no pick, which would pass for an answer."""
    if match.fits:
        return row
    return {
        **row,
        "match": {"matching": 0, "withSource": 0, "best": None, "facetLabel": None},
        "bestEligible": None,
        "bestDeployable": None,
        "differs": differences(match),
    }


def _facet(key: str, counts: list[tuple[str, int]], text: str) -> schema.Facet:
    return {
        "key": key,
        "values": [
            {
                "value": value,
                "operations": count,
                "query": f"{text} {SearchFilter(key, value)}".strip(),
            }
            for value, count in counts
        ],
    }


def _hit(hit: Hit) -> schema.SourceMatch:
    kernel = hit.file.implementation
    return {
        "implementation": parts.named(kernel),
        "operation": parts.named(kernel.operation),
        "path": hit.file.path,
        "implementationCount": hit.kernel_count,
        "lineCount": hit.line_count,
        "lines": [{"number": number, "text": text} for number, text in hit.lines],
    }


def _reading(reading: ReadQuery) -> schema.Reading:
    query = reading.query
    return {
        "terms": reading.terms,
        "excludedWords": query.excluded_words,
        "corrections": [{"from": word, "to": meant} for word, meant in reading.corrections.items()],
        "unknownWords": reading.unknown_words,
        "sizes": [
            {
                "axis": size.axis,
                "low": size.low,
                "high": size.high if size.is_bounded else None,
                "negated": size.is_negated,
                "text": str(size),
            }
            for size in query.sizes
        ],
        "filters": [
            {"key": f.key, "value": f.value, "negated": f.is_negated, "strict": f.is_strict}
            for f in query.filters
        ],
        "code": query.code,
    }


def search_answer(request: HttpRequest, chosen: Query | None = None) -> schema.Search:
    """Fill in what the text leaves open about a contract, where that leads to a kernel.

    First comes the GPU, mode and pass that a reader has `chosen` on another page. Then comes
    `graph` mode, in which alone most cases are timed. A case of another model than the one named
    answers only if none of these leads to one of its own.
    """
    asked = parameters(SearchQuery, request)
    text = asked.pop("q")

    def answer(query: Query) -> schema.Search:
        # Reading a query changes it.
        return search_dossier(text, deepcopy(query), api_url(request), **asked)

    def filled_in(typed: Query) -> schema.Search:
        usual = answer(typed)
        if not any(match["slug"].startswith(SLUG_PREFIX) for match in usual["matches"]):
            return usual
        attempts = [[chosen], [chosen, IN_A_GRAPH]] if chosen else []
        is_answered = _is_answered_by_a_contract(usual)
        attempts += [] if is_answered and usual["isModelsCase"] is not False else [[IN_A_GRAPH]]
        tried, of_other_models = [typed], [usual] if is_answered and not chosen else []
        for defaults in attempts:
            if (query := reduce(Query.with_defaults, defaults, typed)) not in tried:
                tried.append(query)
                if (found := answer(query))["bestEligible"]:
                    if found["isModelsCase"] is not False:
                        return found
                    of_other_models.append(found)
                elif found["operation"] == usual["operation"] and _is_nearer(found, usual):
                    usual["nearest"] = found["nearest"]
        return of_other_models[0] if of_other_models else usual

    query = grammar.parse(text)
    if word := library_among(query.words):
        # Our own times of a library come before an operation that merely has it in its name.
        author = SearchFilter("author", LIBRARIES[word.lower()])
        others = [one for one in query.words if one != word]
        found = filled_in(replace(query, words=others, filters=[*query.filters, author]))
        if others and _is_answered_by_a_contract(found):
            return found
        # Without the filter, a word that is also talk would be skipped unseen.
        if is_small_talk(word.lower()):
            if found["operation"] or not others:
                return found
            query.hints.append(f"No kernel of {author.value} is known for this.")
    return filled_in(query)


def _is_nearer(found: schema.Search, usual: schema.Search) -> bool:
    """Say whether its nearest case differs from the question in fewer ways."""
    new, old = found["nearest"], usual["nearest"]
    if not (new and new["cases"]):
        return False
    return not old or len(new["cases"][0]["mismatches"]) < len(old["cases"][0]["mismatches"])


def _is_answered_by_a_contract(found: schema.Search) -> bool:
    operation = found["operation"]
    return bool(found["bestEligible"] and operation and operation["slug"].startswith(SLUG_PREFIX))
