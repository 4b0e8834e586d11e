"""Keeps an imported contract's folder from claiming an adapter or a project that is another's."""

from collections.abc import Iterable

from catalog.identity import slug_of
from catalog.licenses import spdx_expression
from catalog.models import Implementation, Project
from contests.contract import ADAPTER_LINEAGE, Contract, Library
from contests.folders import ContractFolder, shipped_folder, shipped_libraries, shipped_names
from evidence.measuring.recording import OUR_SLUG
from mirror.readers.liger import implementations as liger
from mirror.starter import LICENSE
from runner.errors import InputError


def check_claims(imported: list[ContractFolder], stored: Iterable[Contract]) -> None:
    # `gemm` with `fp8_x` and `gemm-fp8` with `x` would give one slug.
    contracts = [*stored, *(shipped_folder(name).contract for name in shipped_names())]
    owners = {adapter.slug: one.name for one in contracts for adapter in one.all_adapters}
    claimed: dict[str, ContractFolder] = {}
    for folder in imported:
        name = folder.contract.name
        adapters = [one.adapter for one in folder.own_entrants_of_any_pass if one.adapter]
        for claim in [*([] if folder.is_extension else [name]), *(one.slug for one in adapters)]:
            if (first := claimed.setdefault(claim, folder)) is not folder:
                raise InputError(f"{first.path} and {folder.path} both define {claim}.")
        for adapter in adapters:
            if (owner := owners.get(adapter.slug, name)) != name:
                raise InputError(
                    f"{folder.path}: {owner} has an adapter {adapter.slug}. Rename yours."
                )
            if fault := _fault_of(adapter.library):
                raise InputError(f"{folder.path}: the library {adapter.library.name} {fault}")


def _fault_of(library: Library) -> str | None:
    if library.name == OUR_SLUG:
        return "is for our own kernels. List yours in libraries.yml."
    if library.name in (ours := shipped_libraries()):
        return None
    if spdx_expression(library.license) is None:
        return "needs an SPDX licence, such as MIT, or LicenseRef-Acme for one of your own."
    slug = slug_of(library.name)
    # A library whose source was imported is that project, if it gives the same address.
    others = Project.objects.filter(slug=slug).exclude(repository_url=library.url)
    if slug in (*ours, liger.PUBLISHER_SLUG) or (others.exists() and not is_own_project(library)):
        return f"would pass for the project {slug}. Rename it, or give that project's `url`."
    return None


def is_own_project(library: Library) -> bool:
    """Say whether the library's project was made by importing its adapters, and holds no more."""
    kernels = Implementation.objects.filter(project__slug=slug_of(library.name))
    others = kernels.exclude(lineage__startswith=ADAPTER_LINEAGE)
    return library.name not in shipped_libraries() and kernels.exists() and not others.exists()


def project_of(library: Library) -> Project:
    """Return the library as a project, under the slug that importing it gives it too."""
    if library.name == OUR_SLUG:
        return Project(slug=OUR_SLUG, name=library.title, license=LICENSE)
    is_liger = library.name in shipped_libraries() and library.url == liger.PUBLIC_URL
    return Project(
        slug=liger.PUBLISHER_SLUG if is_liger else slug_of(library.name),
        name=library.title,
        repository_url=library.url,
        license=library.license,
    )
