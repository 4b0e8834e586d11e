"""Defines the files that people write: `contract.yml`, `training.yml` and `libraries.yml`."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from contests.contract import Name, Performs, Reported, WebAddress
from contests.files.patterns import matching
from runner.shell import shell_command
from runner.spec import Mode

Identifier = Annotated[str, matching(r"[A-Za-z_]\w*", "a name that Python would take")]
Package = Annotated[
    str, matching(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", "the name of a package, as pip has it")
]
Axes = dict[str, int | str]
# A default case may also list its `modes`.
DefaultCase = dict[str, int | str | list[Mode]]


class ManifestPart(Struct, forbid_unknown_fields=True, frozen=True, omit_defaults=True):
    """A part of one of the files, in which an unknown key is an error."""


class LibraryEntry(ManifestPart, frozen=True):
    title: str
    package: Package
    # The name that Python imports.
    module: str
    license: str
    url: WebAddress
    # What follows `pip install`, where the package alone is not enough.
    install: str | None = None
    # What builds its kernels, beside Triton: packages, or `nvcc`. Results record their versions.
    compilers: list[Package] = []
    # Where `libraries install` puts one of ours. Libraries that conflict have different ones.
    environment: Name = "main"
    # Those of `transformers` and `numpy` that it pins to an older release than the current one.
    downgrades: list[Package] = []
    # What its kernels are written in.
    language: Name = "python"

    @property
    def requirements(self) -> list[str]:
        return (self.install or self.package).split()

    @property
    def install_command(self) -> str:
        return shell_command("pip install", *self.requirements)

    @property
    def pins(self) -> dict[str, str]:
        """Return the version that `install` asks of each package, where it asks for just one."""
        return dict(one.split("==", 1) for one in self.requirements if "==" in one)


class LibrariesFile(ManifestPart, frozen=True):
    format: Literal["kernelproof-libraries"]
    version: Literal[1]
    libraries: dict[Name, LibraryEntry]


class AxisEntry(ManifestPart, frozen=True):
    meaning: str
    default: str | int
    choices: list[str | int] = []
    opt_in: bool = False


class ArgumentEntry(ManifestPart, frozen=True):
    shape: list[str | int] | None = None
    dtype: str | None = None
    static: bool = False
    overwritten: bool = False
    when: str | None = None
    dtype_when: str | None = None


class ToleranceEntry(ManifestPart, frozen=True):
    relative: Annotated[float, Meta(ge=0)]
    absolute: Annotated[float, Meta(ge=0)]


class AdapterEntry(ManifestPart, frozen=True):
    library: str
    title: str
    # The dotted name of the library's function.
    calls: str
    supports: str | None = None
    cpu: bool = False
    # Where it is not the library's.
    language: Name | None = None
    # The catalog's lineage of that function, where it does not follow from its name.
    lineage: str | None = None
    # What it does in each call for want of a kernel, such as "unpacks the weights".
    detour: str | None = None


class ContractFile(ManifestPart, frozen=True):
    format: Literal["kernelproof-contract"]
    version: Literal[1]
    title: str
    description: str
    # A size needs only its meaning.
    axes: Annotated[dict[Identifier, str | AxisEntry], Meta(min_length=1)]
    inputs: Annotated[dict[Identifier, ArgumentEntry], Meta(min_length=1)]
    outputs: Annotated[dict[Identifier, ArgumentEntry], Meta(min_length=1)]
    tolerances: Annotated[dict[str, ToleranceEntry], Meta(min_length=1)]
    bytes: str
    flops: str
    tests: list[Axes]
    cases: Annotated[list[DefaultCase], Meta(min_length=1)]
    requires: list[str] = []
    tf32: bool = False
    families: list[str] = []
    names: list[str] = []
    kind: Annotated[str, Meta(max_length=60)] = ""
    performs: Performs | None = None
    reported: Reported | None = None
    adapters: dict[Name, AdapterEntry] = {}


class GradientToleranceEntry(ToleranceEntry, frozen=True):
    norm: Annotated[float, Meta(ge=0)]


class TrainingFile(ManifestPart, frozen=True):
    format: Literal["kernelproof-training"]
    version: Literal[1]
    # The inputs that have one.
    gradients: Annotated[list[Identifier], Meta(min_length=1)]
    tolerances: Annotated[dict[str, GradientToleranceEntry], Meta(min_length=1)]
    bytes: str
    flops: str
    cases: Annotated[list[Axes], Meta(min_length=1)]
    # Inputs that a backward may destroy, beside those that the forward may.
    overwritten: list[Identifier] = []
    # Whether the reference's products may be in TF32 for a bf16 case.
    tf32: bool = False
    # Edge cases in which rounding decides the gradients, so that they need only be finite.
    ill_conditioned: list[str] = []
    # Those of `contract.yml` that take part. By default, all.
    shared_adapters: list[Name] | None = None
    # These are for training only.
    adapters: dict[Name, AdapterEntry] = {}


class ExtensionFile(ManifestPart, frozen=True):
    """The `contract.yml` of a folder that only adds adapters to one of our contracts."""

    format: Literal["kernelproof-contract"]
    version: Literal[1]
    adapters: dict[Name, AdapterEntry]
    # By default, the contract that the folder is named for.
    extends: str | None = None
    # What `bench` times for this folder, in place of the contract's own cases.
    cases: list[Axes] = []
