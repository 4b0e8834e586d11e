"""Loads contract folders: ours at each start, and anyone's by `import contracts`."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from django.db import transaction
from msgspec import structs, to_builtins

from catalog import models
from catalog.contracts import (
    KEY_PREFIX,
    case_workload,
    operation_identity,
    stored_contract,
    stored_contracts,
)
from catalog.identity import distinct_slug, identity_of, manifest
from catalog.licenses import is_proprietary, spdx_expression
from contests import folders
from contests.bench import Entrant
from contests.contract import BASELINE_LIBRARY, SLUG_PREFIX, Adapter, Argument, Contract
from contests.files.documents import read_bytes
from contests.folders import (
    MANIFEST_NAME,
    SHIPPED_DIR,
    ContractFolder,
    folders_in,
    shipped_folder,
    shipped_names,
)
from contests.saved import EDGE_REPORTS_NAME, RESULTS_NAME, SUFFIXES, result_files
from evidence.measuring.recording import our_upstream
from evidence.ranking.grids import discard_grids
from jobs.locks import Lock, advisory_lock
from kernelproof.client.identity import json_digest
from mirror.contract_claims import check_claims, is_own_project, project_of
from mirror.contract_results import contract_names, result_items
from mirror.fetch.checkouts import Checkout, open_checkout
from mirror.fetch.request import Request
from mirror.publish.kinds import without_repeats
from mirror.publish.publishing import publish
from mirror.publish.records import Item, Link, Notice, Record, Report, file_records, with_terms
from mirror.readers import gpumode
from mirror.readers.licensing import TreeLicenses, terms_row
from mirror.starter import AUTHOR, OUR_LINKS, TERMS
from runner.dtypes import dtype_named
from runner.edge_cases.listing import COMMON, JUDGING_VERSION
from runner.errors import InputError
from runner.spec import Json, content_digest

# Raise this when the same files would give other rows. Every contract is then loaded again.
LOADER_VERSION = 4
# What a stored row takes from a later load.
OPERATION_TEXTS = ("name", "family", "description", "manifest")
ADAPTER_TEXTS = ("name", "description", "install_command", "authors", "project_id", "terms_id")
PROJECT_TEXTS = ("name", "repository_url", "license")
SAVED_FOLDERS = (RESULTS_NAME, EDGE_REPORTS_NAME)
# Many results name the same few of these.
SHARED_ROWS = (models.Project, models.Hardware, models.Workload, models.Terms)

# Given files and, for an adapter, its library's licence, returns the terms for a copy of them.
TermsOf = Callable[[list[Path], str], models.Terms | None]


@transaction.atomic
def load_contracts(root: Path = SHIPPED_DIR) -> Report:
    """Load contracts of our own. One whose files are as before is not read again."""
    advisory_lock(Lock.IMPORT)
    # An export brings a contract without its problem.
    loaded = {c.name: c.folder_digest for c in stored_contracts() if c.operation.current_problem()}
    digests = {path: _folder_digest(path) for path in folders_in(root)}
    changed = [path for path, digest in digests.items() if loaded.get(path.name) != digest]
    if not changed:
        return Report()
    our_upstream()
    items = (_folder_items(folders.read_folder(path), digests[path]) for path in changed)
    return publish(without_repeats(chain.from_iterable(items), *SHARED_ROWS))


def open_contracts(request: Request) -> Iterator[Item]:
    """Read anyone's contracts, adapters for ours, and results that `bench --save` wrote."""
    checkout = open_checkout(request)
    root = checkout.target.parent if checkout.target.name == MANIFEST_NAME else checkout.target
    below = [file for file in checkout.files(root, MANIFEST_NAME) if file.name == MANIFEST_NAME]
    # Deep in a repository, a file of this name may be some other tool's.
    places = folders_in(root) or [f.parent for f in below if b"kernelproof" in checkout.read(f)]
    files = [root] if root.is_file() else [*checkout.files(root, *SUFFIXES)]
    saved = [file for file in files if any(map(file.parent.match, SAVED_FOLDERS))]
    if not places:
        saved += [file for file in files if root in (file, file.parent) and file not in saved]
    if not (places or saved):
        raise InputError(
            f"{checkout.name} has no {MANIFEST_NAME}, and no results of `bench --save`."
        )
    for file in [*saved, *(place / MANIFEST_NAME for place in places)]:
        checkout.check(file)
    # The top of a clone or of an archive is a temporary folder, with a name of our making.
    is_temporary = checkout.root.is_relative_to(request.cache.resolve())
    names = {checkout.root: Path(checkout.name).name.lower()} if is_temporary else {}
    described = [_beside_ours(folders.read_folder(place, names.get(place))) for place in places]
    terms_of = partial(_stated_terms, checkout, TreeLicenses(checkout))
    return without_repeats(
        chain(checkout.skips, _imported_items(described, saved, terms_of)), *SHARED_ROWS
    )


def _stated_terms(
    checkout: Checkout, licenses: TreeLicenses, files: list[Path], library_license: str
) -> models.Terms | None:
    """A library's licence is its adapter's if that states none, and always if it is proprietary."""
    found = licenses.conclude({checkout.relative(file): checkout.read(file) for file in files})
    spdx = spdx_expression(library_license)
    if spdx and (is_proprietary(spdx) or not found.evidence):
        found = replace(found, concluded=spdx, is_proprietary=is_proprietary(spdx))
    return found.terms(checkout.name, checkout.remote)


def _beside_ours(folder: ContractFolder) -> ContractFolder:
    """Take a copy of one of our folders as an extension of it, since each start loads ours."""
    if folder.is_extension or folder.contract.name not in shipped_names():
        return folder
    ours = shipped_folder(folder.contract.name)
    sources = {one.name: one.kernel.digest for one in ours.own_entrants_of_any_pass}
    digests = {one.problem.digest for one in ours.each_pass()}
    if any(one.problem.digest not in digests for one in folder.each_pass()) or any(
        sources.get(one.name, one.kernel.digest) != one.kernel.digest
        for one in folder.own_entrants_of_any_pass
    ):
        raise InputError(
            f"{folder.path} differs from our contract of that name, in its signature, its "
            "reference or one of our adapters. Rename the folder, or the adapter."
        )
    added = [
        replace(one, adapter=structs.replace(one.adapter, is_added=True))
        for one in folder.entrants
        if one.adapter and one.name not in sources
    ]
    entrants = [*ours.entrants, *added]
    contract = structs.replace(ours.contract, adapters=[e.adapter for e in entrants if e.adapter])
    return replace(ours, path=folder.path, contract=contract, entrants=entrants, is_extension=True)


def _imported_items(
    described: list[ContractFolder], saved: list[Path], terms_of: TermsOf
) -> Iterator[Item]:
    our_upstream()
    needed = {one.contract.name for one in described} | set(contract_names(saved))
    for name in sorted(needed & {*shipped_names()}):
        load_contracts(SHIPPED_DIR / name)
    # What this import has published so far is not yet in the database.
    contracts: dict[str, Contract] = {one.name: one for one in stored_contracts()}
    check_claims(described, contracts.values())
    for folder in described:
        known = contracts.get(folder.contract.name)
        digest = known.folder_digest if known and folder.is_extension else ""
        contract = contracts[folder.contract.name] = _as_stored(folder, digest, known)
        yield from _definition_items(folder, contract, terms_of)
    yield from result_items(contracts, saved, is_ours=False)


def _folder_digest(folder: Path) -> str:
    paths = [path for path in folder.rglob("*") if path.suffix in (".yml", ".py", ".jsonl", ".zst")]
    files = {str(path.relative_to(folder)): content_digest(path.read_bytes()) for path in paths}
    libraries = content_digest(read_bytes(SHIPPED_DIR / folders.LIBRARIES_NAME))
    # A stored contract lists the common edge cases too, which no file of its own has.
    return json_digest([LOADER_VERSION, files, libraries, COMMON, JUDGING_VERSION])


def _folder_items(folder: ContractFolder, folder_digest: str) -> Iterator[Item]:
    contract = _as_stored(folder, folder_digest, stored_contract(folder.contract.name))
    yield from _definition_items(folder, contract, None)
    yield from result_items({contract.name: contract}, result_files(folder.path), is_ours=True)


def _as_stored(folder: ContractFolder, folder_digest: str, known: Contract | None) -> Contract:
    """Give the adapters their digests in the catalog, and keep those that other folders added."""

    def with_digests(entrants: list[Entrant]) -> dict[str, Adapter]:
        return {
            e.name: structs.replace(e.adapter, digest=json_digest(_revision(folder.contract, e)))
            for e in entrants
            if e.adapter
        }

    adapters = with_digests(folder.entrants)
    added = [a for a in known.adapters if a.is_added and a.slug not in adapters] if known else []
    # An extension's cases are only for its own benches.
    stated = (shipped_folder(folder.contract.name) if folder.is_extension else folder).contract
    own = [*with_digests(folder.training_entrants).values()]
    training = stated.training and structs.replace(stated.training, adapters=own)
    return structs.replace(
        stated,
        adapters=[*adapters.values(), *added],
        training=training,
        folder_digest=folder_digest,
    )


def _definition_items(
    folder: ContractFolder, contract: Contract, terms_of: TermsOf | None
) -> Iterator[Item]:
    """Our own folders have no `terms_of`."""
    name, key = contract.name, KEY_PREFIX + contract.name
    if (known := stored_contract(name)) and _grid_basis(known) != _grid_basis(contract):
        discard_grids(known.operation)
    operation = models.Operation(
        **operation_identity(name),
        slug=SLUG_PREFIX + name,
        name=contract.title,
        family=next(iter(contract.families), "other"),
        description=contract.summary,
        problem_key=key,
        manifest=manifest("OperationSpec", _operation_spec(contract)),
    )
    yield Record(operation, name, replaces=OPERATION_TEXTS)
    owner = {"operation": Link("digest", operation.digest)}
    if not folder.is_extension:
        yield Record(models.OperationAlias(name=name), name, owner)
        for one in folder.each_pass():
            yield from _problem_items(one, operation, terms_of)
    for entrant in folder.own_entrants_of_any_pass:
        if adapter := entrant.adapter:
            yield from _adapter_items(folder, entrant, adapter, owner, terms_of)


def _problem_items(
    folder: ContractFolder, operation: models.Operation, terms_of: TermsOf | None
) -> Iterator[Item]:
    """Yield the problem and the default cases of one pass."""
    contract = folder.contract
    key = operation.problem_key_of(contract.pass_name)
    code = [folder.path / file for file in (*folder.problem.files, folders.DISPATCH_NAME)]
    terms = terms_of([*filter(Path.exists, code)], "") if terms_of else terms_row(**TERMS)
    if terms is None:
        yield Notice(f"The code of {contract.name} states no licence that lets us serve it.")
    for record in gpumode.problem_records(key, folder.problem, key, terms):
        if isinstance(record.row, models.Problem):
            # Its cases, tests and edge cases are no part of its digest.
            record.replaces = ("spec_json", "file_digests", "terms_id")
        yield record
    owner = {"operation": Link("digest", operation.digest)}
    for case in contract.default_cases:
        yield Record(case_workload(contract, case), contract.name, owner)


def _grid_basis(contract: Contract) -> object:
    """Return what decides which runs stand in a contract's grids, and how they are summed up."""
    adapters = [(one.digest, one.library.name, one.detour) for one in contract.adapters]
    return contract.problem_digest, contract.axes, contract.edge_cases, adapters, contract.training


def _adapter_items(
    folder: ContractFolder,
    entrant: Entrant,
    adapter: Adapter,
    owner: dict[str, Link],
    terms_of: TermsOf | None,
) -> Iterator[Item]:
    library, document = adapter.library, _revision(folder.contract, entrant)
    revisions = models.Implementation.objects.filter(lineage=adapter.lineage)
    # Its few lines have their own terms. The kernel that they call is the library's.
    facts = {
        "language": adapter.language,
        "license_declared": library.license,
        "license_concluded": spdx_expression(library.license) or "",
    }
    revisions.update(**facts)
    _free_plain_slug(revisions, adapter.slug, json_digest(document))
    kernel = models.Implementation(
        **identity_of(document),
        **facts,
        slug=adapter.slug,
        upstream_slug=adapter.slug,
        name=adapter.title,
        description=f"Calls `{adapter.calls}` as the contract {folder.contract.name}.",
        authors=[library.title if terms_of else AUTHOR],
        is_baseline=library.name == BASELINE_LIBRARY,
        lineage=adapter.lineage,
        sequence=revisions.count() + 1,
        framework="pytorch",
        entry_path=entrant.kernel.entry.path,
        entry_symbol=entrant.kernel.entry.symbol,
        install_kind="pip",
        install_command=library.install,
        manifest=document,
    )
    project = project_of(library)
    yield Record(project, adapter.slug, replaces=PROJECT_TEXTS if is_own_project(library) else ())
    links = {**owner, "project": Link("slug", project.slug), "upstream": OUR_LINKS["upstream"]}
    file = folder.path / adapter.path
    terms = terms_of([file], library.license) if terms_of else terms_row(**TERMS)
    if terms and terms.is_internal:
        # Its earlier revisions call the same library, so they must not stay public.
        models.Terms.objects.bulk_create([terms], ignore_conflicts=True)
        stored = models.Terms.objects.get(digest=terms.digest)
        revisions.exclude(digest=kernel.digest).update(terms=stored)
    yield from with_terms(Record(kernel, adapter.slug, links, replaces=ADAPTER_TEXTS), terms)
    yield from file_records(kernel, entrant.kernel.files, adapter.slug)


def _free_plain_slug(revisions: models.ImplementationQuerySet, slug: str, digest: str) -> None:
    """An adapter's plain slug is its current revision's. A retired one takes its digest's start."""
    if retired := revisions.filter(slug=slug).exclude(digest=digest).first():
        revisions.filter(pk=retired.pk).update(slug=distinct_slug(slug, retired.digest))
        revisions.filter(digest=digest).update(slug=slug)
        # Their summaries name kernels by slug.
        discard_grids(retired.operation)


def _revision(contract: Contract, entrant: Entrant) -> Json:
    files = {path: content_digest(content) for path, content in entrant.kernel.files.items()}
    operation_digest = operation_identity(contract.name)["digest"]
    spec = {"operation": operation_digest, "adapter": entrant.name, "files": files}
    return manifest("ImplementationRevision", spec)


def _operation_spec(contract: Contract) -> Json:
    """Describe it also as imported operations are described, for search and for its page."""

    def argument(one: Argument) -> Json:
        if one.shape is None:
            return {"name": one.name, "scalar": {"dtype": one.dtype or "number"}}
        dtype = dtype_named(one.dtype) if one.dtype else contract.default_cases[0]["dtype"]
        return {"name": one.name, "tensor": {"dtype": dtype or one.dtype, "shape": one.shape}}

    sizes = (axis.name for axis in contract.axes if not axis.choices)
    return {
        "axes": {name: {"role": "variable", "type": "integer"} for name in sizes},
        "inputs": [argument(one) for one in contract.inputs],
        "outputs": [argument(one) for one in contract.outputs],
        "contract": to_builtins(contract),
    }
