"""Finds a model's `config.json`: in a file or a folder, among ours, or on the Hugging Face Hub.

What the files beside it say of quantization is added to it, so that one document tells all.
"""

import re
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from contests.files.documents import read_json
from planning.quantization_settings import MODELOPT_KEY
from planning.shipped import SHIPPED_MODELS, shipped_model
from runner.errors import InputError
from runner.spec import Json

CONFIG_NAME = "config.json"
MODELOPT_NAME = "hf_quant_config.json"
# AutoGPTQ's and AutoAWQ's files, which count where the config itself says nothing.
METHODS_BY_FILE = {"quantize_config.json": "gptq", "quant_config.json": "awq"}
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.json)")


def read_model_config(reference: str) -> Json:
    path = Path(reference)
    if path.exists():
        path = path / CONFIG_NAME if path.is_dir() else path
        return _with_quantization(_read(path), partial(_beside, path))
    if shipped := shipped_model(reference):
        return shipped.config
    if not HUB_ID.fullmatch(reference):
        raise InputError(
            f"{reference} is no file or folder, no Hub id such as Qwen/Qwen3-8B, "
            f"and none of {', '.join(one.slug for one in SHIPPED_MODELS)}."
        )
    if not (downloaded := _download(reference, CONFIG_NAME)):
        raise InputError(f"{reference} is no file, and the Hub gave no config.")
    return _with_quantization(_read(downloaded), partial(_download, reference))


def _read(path: Path) -> Json:
    if not isinstance(config := read_json(path), dict):
        raise InputError(f"{path} is not a config, which is a JSON object.")
    return config


def _with_quantization(config: Json, find: Callable[[str], Path | None]) -> Json:
    if path := find(MODELOPT_NAME):
        return config | {MODELOPT_KEY: _read(path)}
    if not config.get("quantization_config"):
        for name, method in METHODS_BY_FILE.items():
            if path := find(name):
                return config | {"quantization_config": {"quant_method": method} | _read(path)}
    return config


def _beside(config: Path, name: str) -> Path | None:
    """Where one folder has many models, `a_config.json` goes with `a_hf_quant_config.json`."""
    names = (config.name.removesuffix(CONFIG_NAME) + name, name)
    return next((path for path in map(config.with_name, names) if path.exists()), None)


def _download(hub_id: str, name: str) -> Path | None:
    """Return None for a file that the model does not have. A failure to ask is an error."""
    if not find_spec("huggingface_hub"):
        raise InputError(f"{hub_id} is no file. A Hub id needs `pip install huggingface-hub`.")
    from huggingface_hub import constants, errors, hf_hub_download

    try:
        return Path(hf_hub_download(hub_id, name))
    except (OSError, ValueError, errors.EntryNotFoundError) as error:
        # Offline, the cache is all that there is of a model.
        is_answered = constants.HF_HUB_OFFLINE or not isinstance(
            error, errors.LocalEntryNotFoundError
        )
        if isinstance(error, errors.EntryNotFoundError) and is_answered:
            return None
        cause = " ".join(str(error).split())
        raise InputError(f"{hub_id} is no file, and the Hub gave no {name}: {cause}") from None
