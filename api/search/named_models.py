"""Tells the cases of a model that a search names from those of other models."""

from functools import cache

from catalog.contracts import StoredContract, case_of, contracts_among
from planning.shipped import models_matching
from planning.shipped_shapes import shapes_in
from runner.spec import Json
from search.cases import TimedCase
from search.reading import ReadQuery


class NamedModels:
    def __init__(self, reading: ReadQuery) -> None:
        self._names = [*reading.models, *reading.query.wanted("model")]
        self._gives_sizes = bool(reading.query.sizes or reading.query.wanted("shape"))
        self.shipped = models_matching(self._names)
        self._shapes_of = cache(self._read_shapes)

    def have(self, case: TimedCase) -> bool | None:
        """Return None unless a shipped model is named, and the case is a contract's."""
        contract, shapes = self._shapes_of(case.operation_id) if self.shipped else (None, [])
        if contract is None:
            return None
        axes = case_of(contract, case.cohort.workload.manifest).items()
        return any(shape.items() <= axes for shape in shapes)

    def hints_on(self, case: TimedCase) -> list[str]:
        """Keep a contract's answer from passing for the model's when it has other sizes."""
        if self.have(case) is False:
            names = " or ".join(model.name for model in self.shipped)
            return [f"These are not the sizes of {names}. Its plan has the calls that it makes."]
        if self._names and not (self.shipped or self._gives_sizes):
            return [
                f"The sizes of `{self._names[0]}` are not known here, so this case may not be one "
                "of its own. Add them to the search, or make a plan from its `config.json`."
            ]
        return []

    def _read_shapes(self, operation_id: int) -> tuple[StoredContract | None, list[Json]]:
        if (contract := contracts_among([operation_id]).get(operation_id)) is None:
            return None, []
        return contract, [one for model in self.shipped for one in shapes_in(contract, model)]
