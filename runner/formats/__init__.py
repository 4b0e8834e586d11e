"""One module for each problem format: how it draws inputs, answers and judges."""

from runner.formats.base import Oracle
from runner.formats.contract import ContractOracle
from runner.formats.gpumode import GpuModeOracle
from runner.formats.kernelbench import KernelBenchOracle
from runner.formats.trace.oracle import TraceOracle
from runner.formats.training import TrainingOracle

FORMATS: dict[str, type[Oracle]] = {
    "gpumode": GpuModeOracle,
    "trace": TraceOracle,
    "contract": ContractOracle,
    "training": TrainingOracle,
    "kernelbench": KernelBenchOracle,
}
