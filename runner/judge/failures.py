"""Names the status that an exception or an exit stands for."""

import re
import signal

from runner.result import Status, Verdict
from runner.spec import Json

MAX_REASON_CHARACTERS = 600

# What CUDA and PyTorch say of a GPU that is busy, missing or faulty, whoever's code asked for it.
DEVICE_FAULTS = (
    r"busy or unavailable|exclusive-thread device already in use|MPS (client|server)",
    r"no CUDA-capable device|CUDA driver initialization failed|CUDA unknown error",
    r"driver version is insufficient|driver on your system is too old|libcuda\.so\S*: cannot open",
    r"unsupported display driver|forward compatibility was attempted|system not yet initialized",
    r"uncorrectable (ECC|NVLink) error|GPU is lost|CUDA driver is a stub library",
)
# A kernel can cause these errors. In the judge, they more likely come from the machine.
JUDGE_DEVICE_FAULTS = (
    r"CUDA (driver )?error: (unknown error|initialization error|invalid device ordinal"
    r"|unspecified launch failure|the launch timed out|OS call failed|operation not supported)"
    r"|CU(BLAS|DNN|SOLVER|SPARSE)_STATUS_(NOT_INITIALIZED|ALLOC_FAILED)"
)

GPU_MEMORY_FAULT = (
    r"CUDA (driver )?(error: )?out of memory|\[CUDA\]: out of memory|_STATUS_ALLOC_FAILED"
)
GPU_FAILED = "This worker's GPU failed"
# How a process ends at the job's limit on memory, or when the host itself has none left.
KILLED = f"process was killed: {signal.strsignal(signal.SIGKILL)}."
# The driver itself keeps about 1% of a GPU's memory.
MAX_FOREIGN_MEMORY_SHARE = 0.05

# Tried in order against an exception's type and message.
PATTERNS: tuple[tuple[Status, str], ...] = (
    # The reference is withheld from every kernel, on every worker.
    ("policy_violation", r"No module named 'reference'"),
    *(("unsupported", pattern) for pattern in DEVICE_FAULTS),
    ("unsupported", r"^ModuleNotFoundError"),
    ("unsupported", r"CUDA_HOME|Ninja is required|nvcc: not found|Failed to find C compiler"),
    ("unsupported", r"(?i)not compiled with CUDA|no CUDA GPUs|no NVIDIA driver|0 active drivers"),
    ("unsupported", r"(?i)dummy base class|without ATen_cuda|cannot get CUDA generator"),
    ("unsupported", r"Stream requires CUDA|'CUDA' backend|cannot find -l|InvalidCxxCompiler"),
    ("unsupported", r"no kernel image|unsupported toolchain|Unsupported gpu architecture"),
    ("unsupported", r"not supported on \.target|requires \.target|in this architecture"),
    ("unsupported", r"^OutOfResources|Please upgrade Triton"),
    ("unsupported", r"'tileiras' compiler not found|Could not find CUDA installation|named 'sm_\d"),
    ("unsupported", r"fatal error: (Python|cu|nccl|thrust|tvm)\S*: No such file"),
    ("illegal_address", r"illegal memory access|misaligned address|illegal address"),
    ("illegal_address", r"not supported on global/shared address space"),
    ("out_of_memory", r"(?i)^MemoryError|out of memory|can't allocate memory|_STATUS_ALLOC_FAILED"),
    ("resource_exceeded", r"No space left|File too large"),
    ("resource_exceeded", r"Resource temporarily unavailable|start new thread"),
    ("compile_error", r"^(Syntax|Indentation|Tab|Compilation|CppCompile|PTXAS)Error"),
    ("compile_error", r"^(Tile)?(UnsupportedSyntax|Syntax|TypeChecking|CompilerExecution)Error"),
    ("compile_error", r"Error building extension|ninja exited with"),
)


def from_exception(kind: str, message: str) -> Verdict:
    text = f"{kind}: {message}" if message else kind
    for status, pattern in PATTERNS:
        if found := re.search(pattern, text):
            return Verdict(status, _excerpt(text, found.start()))
    return Verdict("runtime_error", _excerpt(text, 0))


def from_problem_exception(error: Exception, log: str) -> Verdict:
    """Return the verdict on an error in the problem's own code, which never blames the kernel."""
    cause = from_exception(type(error).__name__, str(error))
    if re.search("|".join([*DEVICE_FAULTS, JUDGE_DEVICE_FAULTS]), str(error)):
        return Verdict("unsupported", f"{GPU_FAILED}: {cause.reason}", log)
    if cause.status in ("unsupported", "out_of_memory"):
        return Verdict("unsupported", f"The problem cannot run here: {cause.reason}", log)
    return Verdict("invalid_reference", f"The problem's own code failed: {cause.reason}", log)


def excuse_full_gpu(findings: Json, foreign_bytes: int, memory_bytes: int) -> Json:
    """A kernel is not blamed for a lack of memory on a GPU that other programs were filling."""
    is_crowded = foreign_bytes > MAX_FOREIGN_MEMORY_SHARE * memory_bytes
    is_short = findings["status"] == "out_of_memory"
    if not (is_crowded and is_short and re.search(GPU_MEMORY_FAULT, findings["reason"])):
        return findings
    reason = f"Other programs held {foreign_bytes / 2**30:.1f} GiB of this GPU's memory."
    return findings | {"status": "unsupported", "reason": f"{reason} {findings['reason']}"}


def is_shortage(findings: Json) -> bool:
    """Whether a failure, of a kernel or of the judge, was for lack of memory, disk or processes."""
    statuses = ("out_of_memory", "resource_exceeded")
    patterns = [re.escape(KILLED), *(pattern for status, pattern in PATTERNS if status in statuses)]
    reason = findings.get("reason") or ""
    return findings["status"] in statuses or any(re.search(one, reason) for one in patterns)


def from_exit(exit_code: int) -> Verdict:
    if exit_code >= 0:
        return Verdict("crashed", f"The kernel's process exited with code {exit_code}.")
    status: Status = (
        "illegal_address" if -exit_code in (signal.SIGSEGV, signal.SIGBUS) else "crashed"
    )
    return Verdict(status, f"The kernel's process was killed: {signal.strsignal(-exit_code)}.")


def _excerpt(text: str, position: int) -> str:
    """Return the line that decided the status. Compilers bury it under their command lines."""
    line = text[text.rfind("\n", 0, position) + 1 :].partition("\n")[0]
    diagnostic = re.search(r"^\S+: (fatal )?error\b.*", text, re.MULTILINE)
    if diagnostic and re.search("Error building extension|ninja exited with", line):
        line = diagnostic[0]
    elif line.startswith("CompilationError: at "):
        # Triton quotes the source between the place and the cause.
        line += " " + text.rstrip().rpartition("\n")[2]
    return line[:MAX_REASON_CHARACTERS]
