"""Reads the forms of the model pages: a config, and how the model is run."""

from urllib.parse import parse_qsl, quote_plus

import msgspec
from django.http import HttpRequest

from api.http.errors import invalid
from api.model_plans.dossier import parse_config
from api.model_plans.schema import MAX_PASTED_CHARACTERS
from planning.quantization_settings import MODELOPT_KEY
from runner.spec import Json

# A step of one phase says nothing of the other: 64 sequences are usual, but 64 prompts are not.
SIZES_OF_A_PHASE = ("batch", "context")
# Many proxies refuse an address of 8 KiB.
MAX_ADDRESS_BYTES = 7000


def given_fields(request: HttpRequest) -> dict[str, str]:
    """`shown` is the step that the form showed. What the reader left of it is not carried over."""
    sent = request.POST.dict() | request.GET.dict()
    given = {name: str(value) for name, value in sent.items() if value}
    shown = dict(parse_qsl(given.pop("shown", "")))
    if shown.get("phase") == given.get("phase"):
        return given
    left = [name for name in SIZES_OF_A_PHASE if given.get(name) == shown.get(name)]
    return {name: value for name, value in given.items() if name not in left}


def given_config(request: HttpRequest, pasted: str) -> Json:
    """An uploaded file takes the place of pasted text."""
    upload, beside = request.FILES.get("file"), request.FILES.get(MODELOPT_KEY)
    if not (text := upload.read() if upload else pasted):
        raise invalid({"config": "Paste or upload a config.json."})
    config = parse_config(text)
    if beside:
        config[MODELOPT_KEY] = parse_config(beside.read(), MODELOPT_KEY)
    return config


def config_text(config: Json) -> str:
    return msgspec.json.encode(config).decode()


def fits_an_address(text: str) -> bool:
    return len(text) <= MAX_PASTED_CHARACTERS and len(quote_plus(text)) <= MAX_ADDRESS_BYTES
