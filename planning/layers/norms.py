"""Describes the norms between a layer's blocks."""

from dataclasses import dataclass

from planning.steps import Step


@dataclass(frozen=True)
class AddAndNorm:
    """A residual addition, fused with the norm that follows it."""

    def add_to(self, step: Step) -> None:
        sizes = {"tokens": step.serving.tokens, "hidden": step.model.hidden}
        step.add(
            "Residual and norm", "residual_rms_norm", sizes, weights=step.hold(sizes["hidden"])
        )


@dataclass(frozen=True)
class Norm:
    role: str = "Norm of a block's output"

    def add_to(self, step: Step) -> None:
        step.norm(self.role, step.model.hidden)
