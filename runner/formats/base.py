"""The problem's own code, as the judge uses it: fresh inputs, the reference and the checker."""

import random
import secrets
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from runner import classes
from runner.candidate.loading import import_file
from runner.comparison import first_mismatch
from runner.formats.quick_check import QuickCheck
from runner.names import tensor_names
from runner.spec import REFERENCE_FILE, Case, Entry, Json, Problem
from runner.tensors import flatten
from runner.tolerance import ErrorBounds


class Oracle(ABC):
    """The base class of a problem format."""

    # Whether a correct kernel has to read every byte of the inputs, which the floor relies on.
    reads_all_inputs = True
    # Whether `mismatch` runs the problem's code, which does not use the expected answer.
    has_own_checker = False
    # How far a case's `seed` argument is moved at random.
    seed_offsets = 1 << 12

    def __init__(self, problem: Problem, folder: Path, device: torch.device) -> None:
        self.problem = problem
        self.folder = folder
        self.device = device
        self._static: tuple[Case, Json] | None = None
        classes.refuse_descriptions()
        sys.path.insert(0, str(folder))
        self.module = import_file(classes.REFERENCE_MODULE, folder / REFERENCE_FILE)

    def generate(self, case: Case, seed_offset: int | None = None) -> Any:
        """Inputs that nobody has seen or can predict."""
        if seed_offset is None:
            seed_offset = secrets.randbelow(self.seed_offsets)
        with _secret_randomness(self.device), _distributions_on(self.device):
            return self._generate(case, seed_offset)

    def static_inputs(self, case: Case) -> Json:
        """Return what a kernel may see before its calls. Every draw holds these very tensors."""
        if self._static is None or self._static[0] is not case:
            # The last case's are let go first, since both may be large.
            self._static = None
            with _secret_randomness(self.device):
                self._static = case, self._generate_static(case)
        return self._static[1]

    def forget_static_inputs(self) -> None:
        self._static = None

    def _generate_static(self, case: Case) -> Json:
        return {}

    @abstractmethod
    def _generate(self, case: Case, seed_offset: int) -> Any: ...

    @abstractmethod
    def reference(self, data: Any) -> Any:
        """The right answer. It may write to `data`."""

    def tolerance(self, case: Case) -> ErrorBounds | None:
        """Return the case's tolerance, or None if the problem's checker keeps it to itself."""
        return None

    def mismatch(self, case: Case, data: Any, output: Any, expected: Any) -> str | None:
        """Say why the problem refuses `output`, or return None.

        `output` has the structure of `expected`, which is the reference's answer to `data`. Only
        a format that `has_own_checker` may write to `data`. By default, every tensor must have
        the reference's shape and dtype, and be within the case's tolerance.
        """
        tolerance = self.tolerance(case)
        assert tolerance is not None
        skeleton, wanted = flatten(expected)
        named = list(zip(self.output_names(skeleton), flatten(output)[1], wanted, strict=True))
        for name, got, want in named:
            if got.shape != want.shape or got.dtype not in self.output_dtypes(name, want):
                return f"{name} is {got.dtype} {list(got.shape)}"
        return first_mismatch([(name, got, want, tolerance) for name, got, want in named])

    def quick_check(self, case: Case, expected: list[Any]) -> QuickCheck | None:
        """Return what can pass several calls' outputs in one quick step, if the format has it."""
        return None

    def output_dtypes(self, name: str, expected: torch.Tensor) -> set[torch.dtype]:
        """Return the dtypes in which a kernel may give an output."""
        return {expected.dtype}

    def allows_infinity(self, case: Case, infinity: float) -> bool:
        """Tell whether the reference may answer with this infinity. It may never answer NaN."""
        return True

    def destinations(self, data: Any, expected: Any) -> dict[int, int | None]:
        """Return the inputs that the problem offers for outputs, with each output's position.

        Positions count tensors. None stands for an output that the reference does not give.
        """
        return {}

    def overwritten_inputs(self) -> set[int]:
        """Return the positions of the input tensors that a kernel may destroy."""
        return set()

    def stated_bytes(self, case: Case) -> int | None:
        """Return how many bytes a call must move, if the problem says."""
        return None

    def allowed_error(self, case: Case) -> float | None:
        """Return the relative error of full precision, where the outputs' dtypes do not tell."""
        return None

    def optional_outputs(self) -> set[int]:
        """Return the positions of the output tensors that a kernel may leave out."""
        return set()

    def probabilities(self, data: Any) -> list[torch.Tensor]:
        """Return the distributions that the first output may be sampled from, if they are known.

        Each has one row of token probabilities for each element of that output.
        """
        return []

    def normalise(self, output: Any) -> Any:
        """An output in the structure that `reference` returns."""
        return output

    def name_inputs(self, skeleton: Any) -> list[tuple[str, Any]]:
        """Return each part of a call's flattened data under the name that an author knows."""
        return [("data", skeleton)]

    def name_outputs(self, skeleton: Any) -> list[tuple[str, Any]]:
        return [("output", skeleton)]

    def input_names(self, skeleton: Any) -> list[str]:
        """Return the name of each input tensor."""
        return tensor_names(self.name_inputs(skeleton))

    def output_names(self, skeleton: Any) -> list[str]:
        """Return the name of each output tensor."""
        return tensor_names(self.name_outputs(skeleton))

    @staticmethod
    def adapt(function: Callable[..., Any], entry: Entry) -> Callable[[Any], Any]:
        """Turn a kernel into a function of one call's data. This runs in the candidate."""
        return function

    @classmethod
    def bind(
        cls, module: Any, reload: Callable[[], Any], entry: Entry, statics: list[Json]
    ) -> list[Callable[[Any], Any]]:
        """Return a kernel for each copy of the static inputs. This runs in the candidate."""
        return [cls.adapt(getattr(module, entry.symbol), entry)] * len(statics)


@contextmanager
def _distributions_on(device: torch.device) -> Iterator[None]:
    """Make `torch.distributions` sample on the device. On the CPU, trimul's draws take seconds."""
    base: Any = torch.distributions.Distribution
    plain_sample = base.sample

    def sample(distribution: Any, *args: Any, **kwargs: Any) -> Any:
        fields = vars(distribution)
        fields.update({name: v.to(device) for name, v in fields.items() if torch.is_tensor(v)})
        return plain_sample(distribution, *args, **kwargs)

    base.sample = sample
    try:
        yield
    finally:
        base.sample = plain_sample


@contextmanager
def _secret_randomness(device: torch.device) -> Iterator[None]:
    """Mixes a secret into every PyTorch seed.

    The `seed` argument itself has to stay small, since some problems also use it as a value, and
    a small range alone could be tabulated in advance.
    """
    salt = secrets.randbits(62)
    plain_generator, plain_seed = torch.Generator, torch.manual_seed

    class SaltedGenerator(torch.Generator):
        def manual_seed(self, seed: int) -> torch.Generator:
            return super().manual_seed(seed ^ salt)

    def seed_defaults(seed: int) -> torch.Generator:
        if device.type == "cuda":
            torch.cuda.manual_seed(seed ^ salt)
        return torch.default_generator.manual_seed(seed ^ salt)

    seed_defaults(secrets.randbits(62))
    random.seed()
    vars(torch).update(Generator=SaltedGenerator, manual_seed=seed_defaults)
    try:
        yield
    finally:
        vars(torch).update(Generator=plain_generator, manual_seed=plain_seed)
