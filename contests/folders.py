"""Reads a contract's folder, one of ours or anyone's, without running any of its code."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import structs, to_builtins

from contests import manifests
from contests.bench import Entrant, with_cases
from contests.consistency import check_contract, try_formulas
from contests.contract import (
    ADAPTER_LINEAGE,
    NAME_PATTERN,
    Adapter,
    Argument,
    Axis,
    Contract,
    DtypeTolerance,
    Library,
    ListedEdgeCase,
    VllmKernels,
)
from contests.files.documents import read_bytes
from contests.files.text import decode_text
from contests.files.yaml_files import convert_written, read_yaml
from contests.training import training_of, training_problem
from runner.edge_cases.listing import edge_cases_of
from runner.errors import InputError
from runner.expressions import evaluate
from runner.options import condition_with_options, options_of
from runner.spec import (
    EDGE_CASES_FILE,
    REFERENCE_FILE,
    TRAINING_FILE,
    Case,
    Entry,
    Json,
    Kernel,
    Mode,
    Pass,
    Problem,
)

SHIPPED_DIR = Path(__file__).resolve().parents[1] / "contracts"
MANIFEST_NAME, LIBRARIES_NAME, DISPATCH_NAME = "contract.yml", "libraries.yml", "dispatch.py"
VLLM_NAME = "vllm.yml"
TRAINING_NAME = "training.yml"
# A file that is named like its library would hide that library from an import.
ADAPTER_ENTRY = Entry("adapter.py", "run")
# A library may compile for minutes in its first call, beside others that do the same.
TIMEOUT_S = 420


@dataclass(frozen=True)
class ContractFolder:
    """A contract with its code. A folder that extends one of ours has our adapters too."""

    path: Path
    contract: Contract
    # With the default cases.
    problem: Problem
    # One for each adapter.
    entrants: list[Entrant]
    is_extension: bool = False
    training_problem: Problem | None = None
    # One for each adapter that is for training only.
    training_entrants: list[Entrant] = field(default_factory=list)

    def in_pass(self, name: Pass) -> "ContractFolder":
        """Return it with the contract, problem and adapters of that pass."""
        if name == self.contract.pass_name:
            return self
        contract = self.contract.in_pass(name)
        assert self.training_problem is not None
        slugs = {one.slug for one in contract.adapters}
        return replace(
            self,
            contract=contract,
            problem=self.training_problem,
            entrants=[
                one for one in (*self.entrants, *self.training_entrants) if one.name in slugs
            ],
        )

    @property
    def own_entrants(self) -> list[Entrant]:
        """Return the adapters that this folder brings."""
        return [e for e in self.entrants if e.adapter and e.adapter.is_added == self.is_extension]

    def each_pass(self) -> list["ContractFolder"]:
        return [*map(self.in_pass, self.contract.passes)]

    @property
    def own_entrants_of_any_pass(self) -> list[Entrant]:
        return [*{e.name: e for one in self.each_pass() for e in one.own_entrants}.values()]

    def problem_for(self, cases: Iterable[Json]) -> Problem:
        return with_cases(self.problem, self.contract.cases(cases))


@cache
def shipped_names() -> list[str]:
    return [path.name for path in folders_in(SHIPPED_DIR)]


@cache
def shipped_folder(name: str) -> ContractFolder:
    if name not in (names := shipped_names()):
        raise InputError(
            f"No contract is named {name!r}. There are: {', '.join(names)}. "
            "Name a folder of your own by its path, such as ./my-contract."
        )
    return read_folder(SHIPPED_DIR / name)


def find_folders(reference: str, pass_name: Pass = "forward") -> list[ContractFolder]:
    """Read the contract of ours that has this name, or else those in the folder at this path.

    Of several, those that lack the pass are left out, unless all do.
    """
    path = Path(reference)
    if reference in shipped_names() or (path.name == reference and not path.exists()):
        return [shipped_folder(reference)]
    if path.name == MANIFEST_NAME:
        path = path.parent
    if not (paths := folders_in(path)):
        raise InputError(f"{path} has no {MANIFEST_NAME}, and nor has any folder in it.")
    found = [read_folder(one) for one in paths]
    return [one for one in found if pass_name in one.contract.passes] or found


def is_contract_folder(path: Path) -> bool:
    return (path / MANIFEST_NAME).is_file()


def folders_in(root: Path) -> list[Path]:
    """Return `root` if it is a contract's folder, or else the folders in it that are."""
    return (
        [root] if is_contract_folder(root) else sorted(filter(is_contract_folder, root.glob("*")))
    )


@cache
def shipped_libraries() -> dict[str, manifests.LibraryEntry]:
    return read_yaml(SHIPPED_DIR / LIBRARIES_NAME, manifests.LibrariesFile).libraries


def read_folder(path: Path, name: str | None = None) -> ContractFolder:
    """A contract takes its folder's name. A temporary copy must be told that `name`."""
    origin, name = path / MANIFEST_NAME, name or path.resolve().name
    document = read_yaml(origin, dict[str, Any], path)
    if "extends" in document or ("axes" not in document and name in shipped_names()):
        extension = convert_written(document, manifests.ExtensionFile, str(origin))
        if (extended := extension.extends or name) not in shipped_names():
            raise InputError(f"{origin}: `extends` is one of {', '.join(shipped_names())}.")
        return _extended(shipped_folder(extended), path, extension)
    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError(
            f"A contract takes its folder's name, so rename {path} to up to 60 small letters, "
            "digits, `-` and `_`."
        )
    stated = convert_written(document, manifests.ContractFile, str(origin))
    entrants = _entrants(name, path, stated.adapters, _options(stated))
    names = [REFERENCE_FILE, *[EDGE_CASES_FILE] * (path / EDGE_CASES_FILE).exists()]
    files = {name: read_bytes(path / name, path) for name in names}
    try:
        contract = _contract(name, stated, entrants, _dispatch(path))
        axes = [{key: one[key] for key in one if key != "modes"} for one in stated.cases]
        cases, tests = contract.cases(axes), [*map(contract.case, stated.tests)]
        case_modes = [
            (contract.case(case), _modes(one["modes"]))
            for case, one in zip(axes, stated.cases, strict=True)
            if "modes" in one
        ]
        try_formulas(contract, [*cases, *tests])
    except (InputError, ValueError) as error:
        raise InputError(f"{origin}: {error}") from None
    problem = with_cases(_problem(name, stated, files, tests), cases)
    edge_cases = _edge_cases(path, contract, problem)
    contract = structs.replace(contract, vllm=_vllm_kernels(path, contract, cases))
    contract = structs.replace(
        contract,
        default_cases=cases,
        problem_digest=problem.digest,
        edge_cases=edge_cases,
        case_modes=case_modes,
    )
    folder = ContractFolder(path, contract, problem, entrants)
    return _with_training(folder, stated) if (path / TRAINING_NAME).exists() else folder


def _with_training(folder: ContractFolder, forward: manifests.ContractFile) -> ContractFolder:
    path, contract, origin = folder.path, folder.contract, folder.path / TRAINING_NAME
    stated = read_yaml(origin, manifests.TrainingFile, path)
    entrants = _entrants(contract.name, path, stated.adapters, _options(forward))
    names = [TRAINING_FILE] * (path / TRAINING_FILE).exists()
    files = {name: read_bytes(path / name, path) for name in names}
    shared = forward.adapters if stated.shared_adapters is None else stated.shared_adapters
    try:
        if unknown := {*shared} - forward.adapters.keys():
            raise InputError(f"{MANIFEST_NAME} has no adapter {min(unknown)}.")
        if taken := {one.name for one in entrants} & {one.name for one in folder.entrants}:
            raise InputError(f"{MANIFEST_NAME} has the adapter {min(taken)} already.")
        pairs = zip(forward.adapters, contract.adapters, strict=True)
        training = structs.replace(
            training_of(contract, stated),
            forward_only=[adapter.lineage for name, adapter in pairs if name not in shared],
            adapters=[one.adapter for one in entrants if one.adapter],
        )
        in_pass = structs.replace(contract, training=training).in_pass("training")
        cases = in_pass.cases(stated.cases)
        try_formulas(in_pass, cases)
        problem = with_cases(training_problem(folder.problem, training, stated, files), cases)
    except (InputError, ValueError) as error:
        raise InputError(f"{origin}: {error}") from None
    training = structs.replace(
        training,
        problem_digest=problem.digest,
        default_cases=cases,
        edge_cases=_edge_cases(path, in_pass, problem),
    )
    contract = structs.replace(contract, training=training)
    return replace(folder, contract=contract, training_problem=problem, training_entrants=entrants)


def _modes(stated: int | str | list[Mode]) -> list[Mode]:
    if not isinstance(stated, list) or not stated:
        raise InputError("A case's modes are a list, such as [graph].")
    return stated


def _options(stated: manifests.ContractFile) -> Json:
    """Return each option's default."""
    axes = stated.axes.items()
    return {name: one.default for name, one in axes if not isinstance(one, str) and one.opt_in}


def _edge_cases(path: Path, contract: Contract, problem: Problem) -> list[ListedEdgeCase]:
    try:
        found = edge_cases_of(problem)
        for edge in found:
            for shape in edge.shapes:
                evaluate(edge.met_when or "1", contract.case(shape))
    except SyntaxError as error:
        origin = path / (error.filename or "")
        raise InputError(f"{origin}: its Python cannot be read, at line {error.lineno}.") from None
    except (InputError, ValueError, TypeError) as error:
        raise InputError(f"{path / EDGE_CASES_FILE}: {error}") from None
    return [ListedEdgeCase(e.name, e.about, e.required, e.digest, e.met_when) for e in found]


def _vllm_kernels(path: Path, contract: Contract, cases: list[Json]) -> VllmKernels | None:
    if not (file := path / VLLM_NAME).exists():
        return None
    stated, names = read_yaml(file, VllmKernels, path), [one.name for one in contract.adapters]
    for kernel in stated.kernels:
        if kernel.adapter not in names:
            raise InputError(f"{file}: {kernel.adapter} is none of {', '.join(names)}.")
        try:
            for case in cases:
                evaluate(kernel.when or "1", case)
        except ValueError as error:
            raise InputError(f"{file}: {error}") from None
    return stated


def _extended(base: ContractFolder, path: Path, stated: manifests.ExtensionFile) -> ContractFolder:
    options = options_of(base.problem)
    added = _entrants(base.contract.name, path, stated.adapters, options, is_added=True)
    ours = [*base.entrants, *base.training_entrants]
    if taken := {one.name for one in added} & {one.name for one in ours}:
        raise InputError(f"{path}: {min(taken)} is one of our adapters. Give yours another name.")
    entrants = [*base.entrants, *added]
    contract = structs.replace(base.contract, adapters=[e.adapter for e in entrants if e.adapter])
    try:
        contract = structs.replace(contract, default_cases=contract.cases(stated.cases))
        try_formulas(contract, contract.default_cases)
    except (InputError, ValueError) as error:
        raise InputError(f"{path / MANIFEST_NAME}: {error}") from None
    problem = with_cases(base.problem, contract.default_cases)
    contract = structs.replace(contract, case_modes=[]) if stated.cases else contract
    folder = replace(base, path=path, contract=contract, problem=problem, entrants=entrants)
    return replace(folder, is_extension=True)


def _contract(
    name: str, stated: manifests.ContractFile, entrants: list[Entrant], dispatch: str | None
) -> Contract:
    """Return it without its cases, which it must first check, and without its digests."""
    contract = Contract(
        name=name,
        title=stated.title,
        summary=stated.description,
        problem_digest="",
        folder_digest="",
        axes=[
            Axis(axis, one) if isinstance(one, str) else Axis(axis, **structs.asdict(one))
            for axis, one in stated.axes.items()
        ],
        inputs=[Argument(key, **structs.asdict(one)) for key, one in stated.inputs.items()],
        outputs=[Argument(key, **structs.asdict(one)) for key, one in stated.outputs.items()],
        tolerances=[
            DtypeTolerance(key, **structs.asdict(t)) for key, t in stated.tolerances.items()
        ],
        bytes=stated.bytes,
        flops=stated.flops,
        requires=stated.requires,
        default_cases=[],
        families=stated.families,
        names=stated.names,
        adapters=[one.adapter for one in entrants if one.adapter],
        dispatch=dispatch,
        kind=stated.kind,
        performs=stated.performs,
        reported=stated.reported,
    )
    check_contract(contract)
    return contract


def _problem(
    name: str, stated: manifests.ContractFile, files: dict[str, bytes], tests: list[Json]
) -> Problem:
    fields = to_builtins(stated)
    return Problem(
        name=name,
        files=files,
        benchmarks=[],
        tests=[Case(test) for test in tests],
        timeout_s=TIMEOUT_S,
        flops=stated.flops,
        definition={
            "axes": list(stated.axes),
            **{key: fields[key] for key in ("inputs", "outputs", "tolerances", "bytes")},
            **({"tf32": True} if stated.tf32 else {}),
            **({"requires": stated.requires} if stated.requires else {}),
            **({"options": options} if (options := _options(stated)) else {}),
        },
        declared_format="contract",
    )


def _dispatch(path: Path) -> str | None:
    file = path / DISPATCH_NAME
    return decode_text(read_bytes(file, path), str(file)) if file.exists() else None


def _entrants(
    contract: str,
    path: Path,
    entries: dict[str, manifests.AdapterEntry],
    options: Json,
    *,
    is_added: bool = False,
) -> list[Entrant]:
    libraries, entrants = _libraries(path), {}
    for name, entry in entries.items():
        if (library := libraries.get(entry.library)) is None:
            raise InputError(
                f"{path / MANIFEST_NAME}: the adapter {name} names the library {entry.library}, "
                f"which no {LIBRARIES_NAME} lists. Known are: {', '.join(libraries)}."
            )
        source = read_bytes(path / (file := f"adapters/{name}.py"), path)
        kernel = Kernel({ADAPTER_ENTRY.path: source}, ADAPTER_ENTRY)
        adapter = Adapter(
            lineage=f"{ADAPTER_LINEAGE}{contract}-{name.replace('_', '-')}",
            title=entry.title,
            library=Library(
                entry.library,
                library.title,
                library.package,
                library.license,
                library.url,
                library.install_command,
                library.module,
                library.compilers,
                is_shipped=entry.library in shipped_libraries(),
                environment=library.environment,
                downgrades=library.downgrades,
            ),
            calls=entry.calls,
            called_lineage=entry.lineage or _usual_lineage(entry.calls),
            condition=condition_with_options(entry.supports, kernel, options),
            runs_on_cpu=entry.cpu,
            language=entry.language or library.language,
            path=file,
            source_digest=kernel.digest,
            is_added=is_added,
            detour=entry.detour,
        )
        if adapter.slug in entrants:
            raise InputError(f"{path / MANIFEST_NAME}: two adapters would be {adapter.slug}.")
        entrants[adapter.slug] = Entrant(
            adapter.slug, kernel, adapter, is_fixed=path.parent == SHIPPED_DIR
        )
    return [*entrants.values()]


def _libraries(path: Path) -> dict[str, manifests.LibraryEntry]:
    """Return those that are listed beside the folder or in it, and ours, which stay as they are."""
    libraries: dict[str, manifests.LibraryEntry] = {}
    ours = shipped_libraries()
    for file in (path.resolve().parent / LIBRARIES_NAME, path / LIBRARIES_NAME):
        if file.exists() and file.parent != SHIPPED_DIR:
            libraries |= read_yaml(file, manifests.LibrariesFile, file.parent).libraries
            for name in libraries.keys() & ours.keys():
                if libraries[name].package != ours[name].package:
                    raise InputError(f"{file}: {name} is one of our libraries. Rename yours.")
    return libraries | ours


def _usual_lineage(calls: str) -> str | None:
    """Return the lineage that the library's reader gives a function, if there is such a reader."""
    match calls.split("."):
        case ["flashinfer", *_]:
            return f"library/flashinfer/{calls}"
        case ["tilegym", "ops", "ops", name]:
            return f"library/tilegym/{name}/cutile"
        case ["liger_kernel", "transformers", "functional", name]:
            return f"liger:{name.removeprefix('liger_')}:liger"
    return None
