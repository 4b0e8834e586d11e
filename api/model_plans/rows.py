"""Turns calls into the rows of a plan, on the device and in the mode that were asked for."""

from collections.abc import Sequence

from api.common import parts
from api.contracts.listing import Results
from api.contracts.schema import Setting
from api.http.errors import ApiError
from api.model_plans import schema
from api.reported.dossier import reported_point
from catalog.contracts import StoredContract
from catalog.hardware import architecture_of
from contests.facts import library_facts
from evidence.ranking.head_to_head import Placing
from evidence.recommending import stated_limits
from evidence.reported.lookup import ReportedTime
from planning.calls import Call
from planning.estimates import Estimate
from planning.picking import Pick, is_cpu, pick_kernels, usual_mode
from planning.plans import gap_of, libraries_of, total_of
from planning.reported import reported_times
from planning.vllm_kernels import VllmChoice, vllm_default, vllm_options
from runner.spec import Json


class PlannedCalls:
    """`asked` may give `hardware` and `mode`. The `picks` are in the order of the calls."""

    def __init__(
        self, calls: Sequence[Call], asked: Json, contracts: list[StoredContract], api: str
    ) -> None:
        results, gpu = Results(contracts), asked.get("hardware", "")
        setting = self.setting = _setting(results, gpu, asked.get("mode", ""))
        grids = {one.name: grid for one in contracts if (grid := results.grid(one, setting))}
        device, self._api = results.device(setting), api
        self.gpu = device.model if device else gpu
        self._architecture = architecture_of(device) if device else ""
        self.picks = pick_kernels(calls, contracts, grids, is_cpu(self.gpu))
        self._vllm = [vllm_default(pick, self._architecture) for pick in self.picks]
        of_vllm = [one.timed if one else None for one in self._vllm]
        self.total = total_of(self.picks, of_vllm, self.gpu)
        self.libraries = libraries_of(self.picks, asked.get("withLibraries", ()))

    def rows(self) -> list[schema.PlannedOperation]:
        reported = reported_times(self.picks, self.gpu)
        options = vllm_options(self.picks, self._architecture)
        found = zip(self.picks, self._vllm, options, reported, strict=True)
        return [self._row(*one) for one in found]

    def _row(
        self,
        pick: Pick,
        vllm: VllmChoice | None,
        option: tuple[VllmChoice, float] | None,
        reported: ReportedTime | None,
    ) -> schema.PlannedOperation:
        call, chosen, pytorch, total_ns = pick.call, pick.chosen, pick.pytorch, self.total["bestNs"]
        step_ns = pick.step_ns(chosen) if chosen else None
        usual = None if pick.pytorch_detour else pytorch
        return {
            "role": call.role,
            "contract": pick.contract.name if pick.contract else None,
            "case": pick.case,
            "described": pick.is_described,
            "quantization": call.quantization or None,
            "callsPerStep": call.calls_per_step,
            "best": _measured(pick.best),
            "pytorch": _measured(pytorch),
            "pytorchDetour": pick.pytorch_detour,
            "estimate": {**_time(pick.estimate), "pytorch": _time(pytorch) if pytorch else None}
            if pick.estimate
            else None,
            "reported": reported_point(reported) if reported else None,
            "vllm": _vllm_time(vllm, option) if vllm else None,
            "rivals": len(pick.measured.ranked) if pick.measured else 0,
            "untimed": pick.untimed,
            "warnings": pick.warnings,
            "stepNs": step_ns,
            "share": round(step_ns / total_ns, 5) if step_ns and total_ns else None,
            "gainOverPytorch": round(usual.time / chosen.time, 3) if chosen and usual else None,
            "savingOverPytorchNs": pick.saving_ns(usual, chosen) if chosen and usual else None,
            "savingOverVllmNs": pick.saving_ns(vllm.timed, chosen) if chosen and vllm else None,
            "gap": None if pick.best else gap_of(pick, self.gpu, self.setting["mode"], self._api),
        }


def _vllm_time(default: VllmChoice, option: tuple[VllmChoice, float] | None) -> schema.VllmTime:
    failure = default.timed.edge_verdict["failure"] if default.timed.edge_verdict else None
    return {
        **_time(default.timed),
        "version": default.version,
        "source": default.declared.source,
        "note": default.declared.note,
        "wrongOn": failure["edgeCase"] if failure else None,
        "option": _vllm_option(*option) if option else None,
    }


def _vllm_option(choice: VllmChoice, saving_ns: float) -> schema.VllmOption:
    return {
        "text": choice.declared.option or "",
        "kernel": _time(choice.timed),
        "source": choice.declared.source,
        "note": choice.declared.note,
        "savingNs": saving_ns,
    }


def _setting(results: Results, gpu: str, mode: str) -> Setting:
    if gpu.lower() == "cpu":
        gpu = next((d["slug"] for d in results.setting()["devices"] if is_cpu(d["model"])), gpu)
    usual = "eager" if is_cpu(gpu) else usual_mode([])
    try:
        setting = results.setting(gpu, mode or usual)
    except ApiError:
        # A GPU that the catalog has never seen has only gaps, which its workers may fill.
        return {**results.setting("", mode or usual), "hardware": None}
    modes = setting["hardware"]["modes"] if setting["hardware"] else []
    return {**setting, "mode": usual_mode(modes)} if modes and not mode else setting


def _kernel(one: Placing) -> schema.PlannedKernel:
    library = library_facts(one.adapter.library) if one.adapter else None
    return {"name": one.name, "slug": one.slug, "library": library, **stated_limits(one)}


def _measured(one: Placing | None) -> schema.TimedKernel | None:
    if one is None or isinstance(one, Estimate):
        return None
    evidence = parts.LEVELS[one.level]
    return {**_kernel(one), "medianNs": one.time, "runId": one.run_id, "evidence": evidence}


def _time(one: Placing) -> schema.KernelTime:
    estimate = one if isinstance(one, Estimate) else None
    cases = [case for case, _ in estimate.neighbours] if estimate else []
    varied = {axis for case in cases for axis in case if case[axis] != cases[0][axis]}
    return {
        **_kernel(one),
        "kind": "estimate" if estimate else "measured",
        "latencyNs": round(one.time, 1),
        "runId": one.run_id or None,
        "neighbours": [
            {
                "case": case,
                "differences": {axis: size for axis, size in case.items() if axis in varied},
                "medianNs": run.time,
                "runId": run.run_id,
            }
            for case, run in (estimate.neighbours if estimate else [])
        ],
        "error": round(estimate.error, 4) if estimate and estimate.error is not None else None,
    }
