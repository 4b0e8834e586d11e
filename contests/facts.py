"""Describes a library and a contract's signature as JSON, for the API and dispatch packages."""

from typing import TypedDict

import msgspec

from contests.contract import Contract, Library


class AdaptedLibrary(TypedDict):
    """The library's own licence and install line. Its adapter is ours, under Apache-2.0."""

    name: str
    title: str
    package: str
    license: str
    url: str
    install: str
    # Libraries of different environments cannot be installed together.
    environment: str
    # Those of `transformers` and `numpy` that it pins to an older release than the current one.
    downgrades: list[str]


class ContractAxis(TypedDict):
    """A size has no `choices`. A case may leave out an axis that has a `default`."""

    name: str
    meaning: str
    choices: list[str | int]
    default: str | int | None
    optIn: bool


class ContractArgument(TypedDict):
    """A plain number has no `shape`. Without a `dtype`, a tensor has the case's.

    An input with `when` is passed by keyword, in cases that meet it. With `dtypeWhen`, its `dtype`
    holds only in cases that meet that.
    """

    name: str
    shape: list[str | int] | None
    dtype: str | None
    static: bool
    overwritten: bool
    when: str | None
    dtypeWhen: str | None


class Tolerance(TypedDict):
    dtype: str
    relative: float
    absolute: float


class Signature(TypedDict):
    call: str
    axes: list[ContractAxis]
    inputs: list[ContractArgument]
    outputs: list[ContractArgument]
    tolerances: list[Tolerance]
    requires: list[str]
    bytes: str
    flops: str
    digest: str


def library_facts(library: Library) -> AdaptedLibrary:
    return msgspec.convert(msgspec.to_builtins(library), AdaptedLibrary)


def signature_of(contract: Contract) -> Signature:
    inputs, outputs = (
        ", ".join(f"{a.name}=…" if a.when else a.name for a in side)
        for side in (contract.inputs, contract.outputs)
    )
    return {
        "call": f"run({inputs}) -> {outputs}",
        "axes": msgspec.to_builtins(contract.axes),
        "inputs": msgspec.to_builtins(contract.inputs),
        "outputs": msgspec.to_builtins(contract.outputs),
        "tolerances": msgspec.to_builtins(contract.tolerances),
        "requires": contract.requires,
        "bytes": contract.bytes,
        "flops": contract.flops,
        "digest": contract.problem_digest,
    }
