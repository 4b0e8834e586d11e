"""Keeps what search needs to know of each operation."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

from django.db import transaction
from django.db.models import QuerySet

from catalog.contracts import contract_of
from catalog.db.batches import KEYS_PER_BATCH, batches
from catalog.descriptions import proprietary_operation_ids, taken_down_operation_ids
from catalog.indexes import words
from catalog.indexes.families import family_named
from catalog.indexes.internal_terms import MARK
from catalog.indexes.labels import name_formats, tell_apart
from catalog.indexes.text_index import OPERATION_TEXT, TERM_TRIGRAMS, settle_index
from catalog.indexes.variants import variants_of
from catalog.models import (
    PREPARING_METHODS,
    Implementation,
    Operation,
    OperationProfile,
    SearchTerm,
    Workload,
)
from catalog.workloads import constant_axes, dtypes_of, sizes_of
from kernelproof.client.identity import json_digest
from runner.dtypes import AMBIGUOUS, dtype_named, is_kind_of
from runner.spec import Json

# Raise this when the same operation would get another profile. Stored ones then follow.
PROFILE_VERSION = 10
# A description that may not be served is indexed in another way, under a version of its own.
PROPRIETARY_VERSION, TAKEN_DOWN_VERSION = PROFILE_VERSION + 1000, PROFILE_VERSION + 2000
# How far a term says what an operation is, by where it stands.
NAME_WEIGHT, FAMILY_WEIGHT, TAG_WEIGHT, DESCRIPTION_WEIGHT = 1.0, 0.8, 0.7, 0.35
# In a name, these say whose it is or at what size, and not what it computes.
NOT_DESCRIPTIVE = re.compile(
    r"gpumode|amd|nvidia|starter|contract|sol|liger|tilegym|flashinfer|[a-z]{0,3}\d+"
)
# What four-bit formats are stored as.
BYTES = {"int8", "uint8"}


def index_operations(changed_ids: Iterable[int] = ()) -> None:
    """Index these operations, and any whose profile is missing or of an older version."""
    versions = dict.fromkeys(proprietary_operation_ids(), PROPRIETARY_VERSION)
    versions |= dict.fromkeys(taken_down_operation_ids(), TAKEN_DOWN_VERSION)
    unusual = Operation.objects.exclude(profile__version=PROFILE_VERSION)
    stored = dict(unusual.values_list("pk", "profile__version"))
    outdated = {
        pk
        for pk in stored.keys() | versions.keys()
        if stored.get(pk, PROFILE_VERSION) != versions.get(pk, PROFILE_VERSION)
    }
    if ids := {*changed_ids, *outdated}:
        for batch in batches(ids):
            _index(batch, versions)
        OPERATION_TEXT.settle()
        settle_index(TERM_TRIGRAMS)


def equivalents(operation_id: int) -> QuerySet[Operation]:
    """Return other publishers' operations with the same name and signature."""
    kin = OperationProfile.objects.filter(operation=operation_id).values("kin")
    return Operation.objects.filter(profile__kin__in=kin).exclude(pk=operation_id).order_by("pk")


@transaction.atomic
def _index(ids: list[int], versions: dict[int, int]) -> None:
    kernels = Implementation.objects.filter(operation__in=ids)
    declared: dict[int, set[str]] = defaultdict(set)
    for operation_id, dtypes in kernels.values_list("operation", "dtypes").distinct():
        declared[operation_id].update(dtypes)
    # Locked, so that two writers to one operation take turns.
    operations = Operation.objects.select_for_update(no_key=True).filter(pk__in=ids).order_by("pk")
    found = list(operations.prefetch_related("aliases", "workloads"))
    _tidy_names(found)
    profiles = [
        _profile(one, declared[one.pk], versions.get(one.pk, PROFILE_VERSION)) for one in found
    ]
    earlier = OperationProfile.objects.filter(operation__in=ids)
    withheld = earlier.filter(operation__in=versions.keys() & ids).values_list("weights", flat=True)
    dropped = {term for weights in withheld for term in weights}
    earlier.delete()
    OperationProfile.objects.bulk_create(profiles)
    OPERATION_TEXT.remove(ids)
    OPERATION_TEXT.add({profile.operation_id: profile.weights for profile in profiles})
    terms = {(term, w > DESCRIPTION_WEIGHT) for one in profiles for term, w in one.weights.items()}
    SearchTerm.objects.bulk_create(
        (SearchTerm(text=text, is_name=is_name) for text, is_name in sorted(terms)),
        ignore_conflicts=True,
    )
    # Search says which words it does not know, and so would tell those of a withheld text.
    for term in dropped - {text for text, _ in terms}:
        if not OPERATION_TEXT.has(term):
            SearchTerm.objects.filter(text=term).delete()


def _tidy_names(operations: list[Operation]) -> None:
    """Merge twin families, and give each workload a label of its own. No digest holds either."""
    twins = [one for one in operations if one.family != family_named(one.family)]
    for operation in twins:
        operation.family = family_named(operation.family)
    Operation.objects.bulk_update(twins, ["family"])
    relabelled = [workload for one in operations for workload in name_formats(one)]
    relabelled += [workload for one in operations for workload in tell_apart(one.workloads.all())]
    Workload.objects.bulk_update(relabelled, ["label"], batch_size=KEYS_PER_BATCH)


def _profile(operation: Operation, declared_dtypes: set[str], version: int) -> OperationProfile:
    spec = operation.manifest.get("spec", {})
    spelled = [operation.slug, operation.name, *(alias.name for alias in operation.aliases.all())]
    names = [words.terms(name) for name in spelled]
    axis_names = spec["axes"] if isinstance(spec.get("axes"), dict) else {}
    contract = contract_of(operation)
    variants = variants_of(contract) if contract else []
    weights: dict[str, float] = {}
    for weight, terms in (
        (DESCRIPTION_WEIGHT, words.terms(" ".join(axis_names))),
        (DESCRIPTION_WEIGHT, [one.term for one in variants if one.term]),
        (TAG_WEIGHT, [term for tag in operation.tags for term in words.terms(tag)]),
        (FAMILY_WEIGHT, words.terms(operation.family)),
        (NAME_WEIGHT, list(chain(*names))),
    ):
        weights |= {other: weight for term in terms for other in (term, *words.broader(term))}
    described = [] if version == TAKEN_DOWN_VERSION else words.terms(operation.description[:1000])
    mark = MARK if version == PROPRIETARY_VERSION else ""
    for term in chain(described, *map(words.broader, described)):
        if term not in weights:
            weights[mark + term] = DESCRIPTION_WEIGHT
    if operation.name.endswith(PREPARING_METHODS):
        names, weights = [], {}
    workloads = list(operation.workloads.all())
    if any(
        workload.manifest["spec"].get("pass") in ("backward", "full", "training")
        for workload in workloads
    ):
        weights["backward"] = NAME_WEIGHT
    values: dict[str, set[int]] = defaultdict(set)
    for case in chain(*(workload.cases for workload in workloads)):
        for axis, size in sizes_of(case).items():
            values[axis].add(size)
    named = {dtype_named(term) for term in chain(*names) if term not in AMBIGUOUS} - {None}
    stated = {dtype for workload in workloads for dtype in workload.dtypes}
    stated |= {dtype for one in workloads for case in one.cases for dtype in dtypes_of(case)}
    stated |= {str(tensor.get("dtype")) for tensor in _tensors(spec, "inputs")}
    is_packed = any(is_kind_of(str(dtype), "fp4") for dtype in named)
    descriptive = (
        [t for t in name if not NOT_DESCRIPTIVE.fullmatch(t) or dtype_named(t)] for name in names
    )
    return OperationProfile(
        operation=operation,
        version=version,
        kin=_equivalence_key(operation, spec),
        names=[list(name) for name in dict.fromkeys(map(tuple, descriptive)) if name],
        weights=weights,
        constants=constant_axes(operation),
        variables={axis: sorted(sizes) for axis, sizes in values.items()},
        dtypes=sorted((stated or declared_dtypes) - (BYTES if is_packed else set())),
        named_dtypes=sorted(map(str, named)),
    )


def _tensors(spec: Json, side: str) -> list[Json]:
    arguments = spec.get(side) if isinstance(spec.get(side), list) else []
    tensors = (argument.get("tensor") for argument in arguments or [] if isinstance(argument, dict))
    return [tensor for tensor in tensors if isinstance(tensor, dict)]


def _equivalence_key(operation: Operation, spec: Json) -> str:
    """Return a key that equivalent operations share: a digest of their name and signature.

    A leading number is ignored, since SOL-ExecBench republishes FlashInfer's definitions with one.
    """
    constants = constant_axes(operation)
    signature = [
        [
            str(tensor.get("dtype")),
            [str(constants.get(str(s), s)) for s in tensor.get("shape") or []],
        ]
        for tensor in (*_tensors(spec, "inputs"), *_tensors(spec, "outputs"))
    ]
    name = re.sub(r"^(\d{3}|sol)-", "", operation.slug)
    return json_digest([name, signature]) if signature else operation.digest
