"""Describes what a job needs of a device, and checks whether a device has it."""

import re
from collections.abc import Collection
from typing import TypedDict

from jobs.card_names import card_key
from runner.result import Device

NVIDIA_ARCHITECTURE = re.compile(r"sm_(\d+)(\d)([af]?)")


class Needs(TypedDict, total=False):
    # The driver's name for the GPU.
    model: str
    # Any name for one that no live worker had when the job was asked for.
    card: str
    # Any one of these will do.
    architectures: list[str]
    toolchains: list[str]
    # A wish: the job goes to a live worker that has the most of these.
    packages: list[str]
    # Devices, or workers' places for other work, that have had their turn.
    otherThan: list[str]
    # A file or folder, which only some workers' disks may have.
    path: str


def model_of(needs: Needs) -> str:
    """Return the GPU that a job is meant for, or nothing where any will do."""
    return needs.get("model") or needs.get("card", "")


def unmet(needs: Needs, device: Device, toolchains: Collection[str]) -> list[str]:
    """Return the requirements that this device lacks, as phrases."""
    lacking = [name for name in needs.get("toolchains", []) if name not in toolchains]
    if needs.get("model", device["name"]) != device["name"]:
        lacking.append(f"the model {needs['model']}")
    if "card" in needs and card_key(needs["card"]) != card_key(device["name"]):
        lacking.append(f"the model {needs['card']}")
    built_for = needs.get("architectures")
    if built_for and not any(runs_on(name, device["architecture"]) for name in built_for):
        lacking.append(" or ".join(built_for))
    if device["uuid"] in needs.get("otherThan", []):
        lacking.append("a second GPU")
    return lacking


def runs_on(built_for: str, actual: str) -> bool:
    """Say whether a binary runs: on later chips of its major version too, unless it ends in `a`."""
    code, chip = (NVIDIA_ARCHITECTURE.fullmatch(name) for name in (built_for, actual))
    if not code or not chip:
        return built_for == actual
    return code[1] == chip[1] and (code[2] == chip[2] if code[3] == "a" else code[2] <= chip[2])
