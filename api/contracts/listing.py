"""Lists the contracts, with the libraries that win on the chosen device and mode."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from api.common.scope import devices_by_slug, names_of_card
from api.contracts import schema
from api.http.errors import not_found
from catalog.contracts import StoredContract, stored_contracts
from catalog.descriptions import withheld_operation_ids
from catalog.models import Hardware
from contests.kinds import kind_of, kind_order
from evidence.models import CPU_VENDOR, Grid
from evidence.ranking.head_to_head import GridSummary, grids_of
from runner.spec import MODES, Pass

# In place of a mode, it asks for the one with the most cases. Pages do so by default.
MOST_MEASURED = "most-measured"


class Results:
    """Knows on which devices, and in which modes, some contracts have results in one pass."""

    def __init__(
        self,
        contracts: Sequence[StoredContract],
        pass_name: Pass = "forward",
        tried_on: Iterable[Hardware] = (),
    ) -> None:
        """The devices `tried_on` have outcomes of edge cases, and count even without a time."""
        self._grids: dict[int, list[Grid]] = defaultdict(list)
        found = defaultdict(Counter[str], {device: Counter[str]() for device in tried_on})
        for grid in grids_of(
            [contract.operation.pk for contract in contracts], pass_name=pass_name
        ):
            self._grids[grid.operation_id].append(grid)
            found[grid.hardware][grid.mode] += grid.summary["caseCount"]
        # Those with times come first. Of each kind GPUs do, and then the most measured.
        devices = sorted(
            found, key=lambda d: (not found[d], d.vendor == CPU_VENDOR, -found[d].total(), d.model)
        )
        self._case_counts = found
        self._modes: dict[Hardware, list[str]] = {
            one: [mode for mode in MODES if mode in found[one]] for one in devices
        }

    @cached_property
    def _devices_by_slug(self) -> dict[str, Hardware]:
        return devices_by_slug()

    @cached_property
    def withheld_ids(self) -> frozenset[int]:
        return withheld_operation_ids()

    def setting(self, hardware: str = "", mode: str = "") -> schema.Setting:
        """Return the device and the mode that are asked for, or else the usual ones."""
        modes = self._modes
        by_slug = self._devices_by_slug if modes or hardware else {}
        slugs = {device: slug for slug, device in by_slug.items()}
        chosen = next(iter(modes), None)
        if hardware:
            named = names_of_card(hardware, by_slug) or names_of_card(f"NVIDIA {hardware}", by_slug)
            if not named:
                raise not_found("hardware", hardware)
            chosen = min(named, key=lambda one: (one not in modes, slugs[one] != hardware))
        rows = {
            one: schema.MeasuredDevice(slug=slugs[one], model=one.model, modes=modes.get(one, []))
            for one in (*modes, *filter(None, [chosen]))
        }
        own = rows[chosen]["modes"] if chosen else []
        if mode == MOST_MEASURED:
            counts = self._case_counts[chosen] if chosen else Counter()
            mode = max(own, key=counts.__getitem__, default="")
        return {
            "devices": [rows[one] for one in modes],
            "hardware": rows[chosen] if chosen else None,
            "mode": mode or next(iter(own), "device"),
        }

    def device(self, setting: schema.Setting) -> Hardware | None:
        return self._devices_by_slug[setting["hardware"]["slug"]] if setting["hardware"] else None

    def grid(self, contract: StoredContract, setting: schema.Setting) -> Grid | None:
        wanted = setting["hardware"] and setting["hardware"]["model"], setting["mode"]
        own = self._grids_of(contract)
        return next((one for one in own if (one.hardware.model, one.mode) == wanted), None)

    def row(self, contract: StoredContract, setting: schema.Setting) -> schema.ListedContract:
        titles = {adapter.library.name: adapter.library.title for adapter in contract.adapters}
        ranked = {n for grid in self._grids_of(contract) for n in grid.summary["rankedLibraries"]}
        grid = self.grid(contract, setting)
        summary: GridSummary | None = grid.summary if grid else None
        gain = summary["bestGain"] if summary else None
        return {
            "name": contract.name,
            "title": contract.title,
            "kind": kind_of(contract),
            "summary": "" if contract.operation.pk in self.withheld_ids else contract.summary,
            "operation": contract.operation.slug,
            "passes": contract.passes,
            "libraries": [name for name in titles if name in ranked],
            "adapterCount": len(contract.adapters),
            "caseCount": summary["caseCount"] if summary else 0,
            "twoKernelCases": summary["twoKernelCases"] if summary else 0,
            "wins": [
                {"library": name, "title": titles[name], "cases": count}
                for name, count in (summary["libraryWins"] if summary else [])
            ],
            "bestGain": gain and round(gain, 3),
        }

    def _grids_of(self, contract: StoredContract) -> list[Grid]:
        return self._grids[contract.operation.pk]


def contract_listing(
    hardware: str = "", mode: str = "", pass_name: Pass = "forward"
) -> schema.ContractList:
    contracts = [one.in_pass(pass_name) for one in stored_contracts() if pass_name in one.passes]
    results = Results(contracts, pass_name)
    setting = results.setting(hardware, mode)
    rows = [results.row(contract, setting) for contract in contracts]
    # Within a kind, those that have an answer come first.
    rows.sort(key=lambda row: (kind_order(row["kind"]), not row["caseCount"]))
    return {**setting, "pass": pass_name, "contracts": rows}
