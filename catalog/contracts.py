"""Reads the contracts that the catalog holds.

A contract is an operation, and is stored in that operation's manifest. That is no part of the
operation's digest, so a later release may add an adapter or reword a title.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import lru_cache

import msgspec
from django.db.models import QuerySet, Value
from django.db.models.functions import StrIndex

from catalog.db.json_lists import spellings
from catalog.db.prepared import prepared
from catalog.db.unindexed import unindexed_text
from catalog.identity import identity_of, manifest
from catalog.models import Implementation, Operation, Problem, Takedown, Workload
from contests.contract import Adapter, Contract
from runner.spec import Json, Pass, case_label, content_digest

KEY_PREFIX = "contract:"
# A range can use the index, where `startswith` would read every operation.
KEY_RANGE = ("contract", "contracu")
# How the lineages of the kernels that adapters call begin.
LIBRARY_LINEAGES = ("library/", "liger:")


class StoredContract(Contract, frozen=True, kw_only=True):
    operation: Operation

    def adapter_of(self, kernel: Implementation) -> Adapter | None:
        """Return the adapter of which `kernel` is a revision."""
        return next((one for one in self.all_adapters if one.lineage == kernel.lineage), None)

    def each_pass(self) -> list["StoredContract"]:
        return [*map(self.in_pass, self.passes)]

    def current_problem(self) -> Problem | None:
        return self.operation.current_problem(self.pass_name)

    def withholds_dispatch(self) -> bool:
        """Say whether its `dispatch.py` was taken down, or has terms that forbid serving it."""
        if self.dispatch is None:
            return False
        problem, digest = self.operation.current_problem(), content_digest(self.dispatch.encode())
        is_closed = problem is not None and not (problem.terms and problem.terms.allow_serving)
        return is_closed or Takedown.in_force().filter(digest=digest).exists()


@lru_cache(maxsize=256)
def operation_identity(name: str) -> Json:
    return identity_of(["contract", name])


def is_contract(operation: Operation) -> bool:
    return operation.problem_key.startswith(KEY_PREFIX)


def contract_of(operation: Operation) -> StoredContract | None:
    """Return the contract that an operation is. An export's claim to be one is checked."""
    name = operation.problem_key.removeprefix(KEY_PREFIX)
    if is_contract(operation) and operation.digest == operation_identity(name)["digest"]:
        texts = {"name": name, "title": operation.name, "summary": operation.description}
        with suppress(msgspec.ValidationError, TypeError):
            stated = operation.manifest.get("spec", {}).get("contract")
            return msgspec.convert({**stated, **texts, "operation": operation}, StoredContract)
    return None


def stored_contracts() -> list[StoredContract]:
    """Return every contract, by name."""
    return _by_name(_operations())


def contracts_among(operation_ids: Collection[int]) -> dict[int, StoredContract]:
    """Return those of the operations that are contracts, by their keys."""
    return {one.operation.pk: one for one in _by_name(_operations_among(operation_ids))}


def contracts_meaning(family: str, slug: str) -> list[StoredContract]:
    """Return the contracts that mean the same as an imported operation, by name."""
    found = _by_name(one for text in spellings(family) for one in _operations_with(text))
    return [one for one in found if one.means_the_same_as(family, slug)]


def _by_name(operations: Iterable[Operation]) -> list[StoredContract]:
    return sorted(filter(None, map(contract_of, set(operations))), key=lambda found: found.name)


def stored_contract(name: str) -> StoredContract | None:
    found = _operation(operation_identity(name)["digest"])
    return contract_of(found[0]) if found else None


def adapters_calling(
    lineage: str, pass_name: Pass = "forward"
) -> list[tuple[StoredContract, Adapter]]:
    """Return the adapters that call a library's kernel, each with its contract."""
    if not lineage.startswith(LIBRARY_LINEAGES):
        return []
    return [
        (contract, adapter)
        for contract in stored_contracts()
        if pass_name in contract.passes
        for adapter in contract.in_pass(pass_name).adapters
        if adapter.called_lineage == lineage
    ]


def library_twins(contract: StoredContract) -> dict[int, list[Adapter]]:
    """Return, by their keys, the imported kernels that the contract's adapters stand for.

    Such a kernel is for an operation that means the same. Its install line brings the adapters'
    library, and it is in their language.
    """
    rows = _installable_in(contract.families).values_list(
        "pk", "operation__family", "operation__slug", "language", "install_command"
    )
    twins = defaultdict(list)
    for pk, family, slug, language, command in rows:
        if contract.means_the_same_as(family, slug):
            installed = re.findall(r"[\w.-]+", command.removeprefix("pip install"))[:1]
            for one in contract.adapters:
                if [one.library.package] == installed and one.language == language:
                    twins[pk].append(one)
    return twins


def possible_twins(operation_ids: Collection[int]) -> set[int]:
    """Return the kernels that may be `library_twins` of any contracts among the operations."""
    families = {name for one in contracts_among(operation_ids).values() for name in one.families}
    return set(_installable_in(families).values_list("pk", flat=True))


def _installable_in(families: Collection[str]) -> QuerySet[Implementation]:
    kernels = Implementation.objects.filter(operation__family__in=families)
    return kernels.exclude(install_command="").exclude(operation__problem_key__range=KEY_RANGE)


def case_workload(contract: Contract, case: Json) -> Workload:
    """Return the unsaved workload of one case in its pass. It is the same everywhere."""
    axes = {name: one for name, one in contract.without_defaults(case).items() if name != "dtype"}
    operation_digest = operation_identity(contract.name)["digest"]
    spec = {"operationSpecDigest": operation_digest, "axes": axes, "dtype": case["dtype"]}
    is_training = contract.pass_name == "training"
    document = manifest("WorkloadCase", spec | ({"pass": "training"} if is_training else {}))
    return Workload(
        **identity_of(document),
        label=f"{case['dtype']} · {case_label(axes)}" + ", forward and backward" * is_training,
        dtypes=[case["dtype"]],
        manifest=document,
    )


def pass_of_workload(workload_manifest: Json) -> Pass:
    """Return the pass of a contract's workload."""
    return "training" if workload_manifest["spec"].get("pass") == "training" else "forward"


def case_of(contract: Contract, workload_manifest: Json) -> Json:
    """Return the case that `case_workload` was given."""
    spec = workload_manifest["spec"]
    return contract.complete({**spec.get("axes", {}), "dtype": spec.get("dtype")})


@prepared
def _operations() -> QuerySet[Operation]:
    return Operation.objects.filter(problem_key__range=KEY_RANGE)


@prepared
def _operations_among(ids: Collection[int]) -> QuerySet[Operation]:
    return Operation.objects.filter(pk__in=ids, problem_key__startswith=KEY_PREFIX)


@prepared
def _operations_with(text: str) -> QuerySet[Operation]:
    """Decoding every contract would take a fifth of an operation's page."""
    found = Operation.objects.alias(place=StrIndex(unindexed_text("manifest"), Value(text)))
    return found.filter(problem_key__range=KEY_RANGE, place__gt=0)


@prepared
def _operation(digest: str) -> QuerySet[Operation]:
    return Operation.objects.filter(digest=digest)
