"""Says how to mend each fault that `doctor` finds. `docs/hosts.md` gives the background."""

import re
from pathlib import Path

APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")

PYTHON = "Set KERNELPROOF_RUNNER_PYTHON to a Python 3.11 or later that has PyTorch."
PYTORCH = (
    "Run `pip install torch numpy` with that Python. Or leave KERNELPROOF_RUNNER_PYTHON unset, and "
    "run `kernelproof libraries install`."
)
CPU = "`kernelproof new DIR --language torch` and `check DIR --device cpu` show the whole failure."
CUPTI = (
    "Install the CUPTI that matches PyTorch's CUDA (pip's PyTorch brings it; conda-forge calls it "
    "cuda-cupti), and stop any profiler that is running."
)
WITNESS = (
    "Runs still rank, and say that they were not witnessed. The witness needs CUDA 12.6, a whole "
    "GPU with no other profiler, and access to its counters, which an administrator gives with "
    "the driver option NVreg_RestrictProfilingToAdminUsers=0."
)
TOOLCHAINS = {
    "c++": "Triton and compiled kernels need a C++ compiler and Python's headers. On Debian and "
    "Ubuntu, install g++ and python3-dev.",
    "ninja": "C++ and CUDA kernels need it: `pip install ninja` with the runner's Python.",
    "nvcc": "CUDA kernels need the CUDA toolkit of PyTorch's major version, and a host compiler "
    "that it supports. Set CUDA_HOME to it.",
    "triton": "Triton kernels need it: `pip install triton` with the runner's Python.",
    "cutile": "cuTile kernels need it: `pip install cuda-tile nvidia-cuda-tileiras` with the "
    "runner's Python.",
    "tvm-ffi": "Solutions with that binding need it: `pip install apache-tvm-ffi` with the "
    "runner's Python.",
}

# Tried in order against the fault.
GPU_REMEDIES = (
    (r"built without CUDA", "Install a PyTorch that is built for CUDA, or use `--device cpu`."),
    (
        r"too old|insufficient|unsupported display driver|forward compatibility",
        "Update the NVIDIA driver and restart, or install a PyTorch for the CUDA version that "
        "`nvidia-smi` shows.",
    ),
    (
        r"busy|already in use|out of memory|ALLOC_FAILED",
        "Another process holds this GPU; `nvidia-smi` lists them. Wait for it, or choose another "
        "GPU with CUDA_VISIBLE_DEVICES.",
    ),
    (r"no kernel image", "Install a PyTorch that is built for this GPU's architecture."),
    (r"ECC|NVLink|GPU is lost", "The card reports a fault. See `nvidia-smi -q`, and `dmesg`."),
    (r"system not yet initialized", "Start nvidia-fabricmanager, which NVSwitch machines need."),
)
NO_GPU = (
    "Check that `nvidia-smi -L` lists a GPU, and that CUDA_VISIBLE_DEVICES does not hide it. A "
    "container needs `--gpus all`. If /dev/nvidia-uvm is missing, run `nvidia-modprobe -u -c 0` "
    "as root."
)


def gpu(fault: str) -> str:
    return next((remedy for pattern, remedy in GPU_REMEDIES if re.search(pattern, fault)), NO_GPU)


def sandbox(fault: str) -> str:
    if re.match(r".*mount \S+/proc:", fault):
        remedy = (
            "Linux gives no new /proc where parts of it are masked, as in a container. Start the "
            "container with `--security-opt systempaths=unconfined`."
        )
    elif re.search(r"(Permission denied|No such file or directory): '(?!/proc/)", fault):
        remedy = "Jobs of root run as `nobody`, so make Python and PyTorch readable by all."
    elif APPARMOR_SWITCH.exists() and APPARMOR_SWITCH.read_text().strip() == "1":
        remedy = (
            "AppArmor limits user namespaces here. Give the runner's Python a profile that allows "
            "`userns`, as docs/hosts.md shows."
        )
    else:
        remedy = (
            "Allow user namespaces: `sysctl user.max_user_namespaces` must be above 0, and a "
            "container needs `--security-opt seccomp=unconfined --security-opt "
            "apparmor=unconfined --security-opt systempaths=unconfined`."
        )
    return f"{remedy} For kernels that you trust, KERNELPROOF_ALLOW_UNSANDBOXED=1 does without."
