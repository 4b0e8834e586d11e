"""Defines the forms that submit, correct and measure a kernel."""

import re
from itertools import groupby
from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.http import QueryDict

from api.common.scope import names_of_card
from catalog.hardware import card_key
from catalog.models import Implementation, Operation, Problem
from evidence.measuring.measure_jobs import known_cards
from evidence.models import CPU_VENDOR
from jobs import fleet
from kernelproof.client.identity import SLUG_PATTERN
from mirror.readers.kernel_folder import unknown_names
from mirror.readers.kernel_manifest import SYMBOL_PATTERN
from mirror.submissions import uploads
from mirror.submissions.kernels import named_operation
from pages.templatetags.display import card
from runner.errors import InputError
from runner.spec import MODES, NATIVE_SUFFIXES, Json

LANGUAGES = {"python": "PyTorch", "triton": "Triton", "cuda": "CUDA", "cutile": "cuTile"}
BINDINGS = {"python": "Python", "torch": "C++, by PyTorch", "tvm-ffi": "C++, by TVM-FFI"}
DEVICES = {"": "each capable GPU model", "cpu": "a CPU"}
DEVICES_WITHOUT_GPU = {"cpu": "a CPU", "cuda": "a GPU, once one is attached"}


class ManyFilesInput(forms.FileInput):
    allow_multiple_selected = True


class FilesField(forms.Field):
    """Gives each file's name and bytes. An empty file, such as `__init__.py`, is a file too."""

    widget = ManyFilesInput

    def to_python(self, value: "list[UploadedFile[bytes]] | None") -> list[tuple[str, bytes]]:
        files = [(file.name or "", file.read()) for file in value or []]
        try:
            uploads.check_size([len(content) for _, content in files])
            uploads.as_tree(files)
        except InputError as error:
            raise forms.ValidationError(str(error)) from None
        return files


class DeviceForm(forms.Form):
    device = forms.ChoiceField(label="Measure on", choices=DEVICES.items(), required=False)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if fleet.has_no_gpu():
            self.fields["device"] = forms.ChoiceField(
                label="Measure on",
                choices=DEVICES_WITHOUT_GPU.items(),
                required=False,
                help_text="No GPU is attached here. A CPU can check and time plain PyTorch only.",
            )


def place_field(usual: dict[str, str], hardware: str = "") -> forms.ChoiceField:
    """Offer each GPU by name after the `usual` choices, and start at the one `hardware` names."""
    slots = fleet.live_slots(fleet.device_queue("cuda"))
    live = {card_key(slot.device["name"]): slot.device["name"] for slot in slots if slot.device}
    absent = [name for name in known_cards() if card_key(name) not in live]
    named = {"Attached now": [*live.values()], "Not attached: the job waits for one": absent}
    groups = [
        (title, [(one, card(one)) for one in names]) for title, names in named.items() if names
    ]
    field = forms.ChoiceField(label="Measure on", choices=[*usual.items(), *groups], required=False)
    if hardware:
        device = next(iter(names_of_card(hardware)), None)
        meant = card_key(device.model if device else hardware)
        is_cpu = device is not None and device.vendor == CPU_VENDOR
        offered = (name for names in named.values() for name in names)
        field.initial = (
            "cpu" if is_cpu else next((n for n in offered if card_key(n) == meant), None)
        )
        if field.initial is None:
            field.help_text = f"Our runner cannot measure on {hardware}. Choose another."
        elif field.initial in absent:
            field.help_text = f"No {card(field.initial)} is attached, so a job for it would wait."
    return field


def chosen_place(choice: str) -> tuple[str, str]:
    """Return the kind of device and the GPU's name that a `place_field` stands for."""
    return (choice, "") if choice in ("", "cuda", "cpu") else ("cuda", choice)


def name_field() -> forms.RegexField:
    return forms.RegexField(
        rf"\A{SLUG_PATTERN}\Z",
        strip=True,
        max_length=100,
        help_text="Letters, digits and hyphens.",
        error_messages={
            "required": "Give it a name.",
            "invalid": "Write it like my-kernel, with no spaces or other signs.",
        },
    )


class CorrectionForm(forms.Form):
    name = name_field()
    description = forms.CharField(required=False, max_length=2000)

    def __init__(self, data: QueryDict | None, kernel: Implementation) -> None:
        name = kernel.name.removesuffix(f" {kernel.revision}")
        stated = {"name": name, "description": kernel.description, "language": kernel.language}
        super().__init__(data, initial=stated)
        # `submit` takes any language.
        languages = LANGUAGES | {kernel.language: LANGUAGES.get(kernel.language, kernel.language)}
        self.fields["language"] = forms.ChoiceField(choices=languages.items())


class MeasureForm(DeviceForm):
    mode = forms.ChoiceField(
        choices=[("", "the usual"), *zip(MODES, MODES, strict=True)],
        required=False,
        help_text="The usual is device, and for a contract's kernel all three.",
    )

    def __init__(self, data: QueryDict | None, hardware: str) -> None:
        super().__init__(data)
        usual = DEVICES_WITHOUT_GPU if fleet.has_no_gpu() else DEVICES
        field = place_field(usual, hardware)
        field.help_text = field.help_text or self.fields["device"].help_text
        self.fields["device"] = field


class SubmitForm(DeviceForm):
    operation = forms.CharField(
        widget=forms.Select,
        help_text="Those that have reference code here, to check it against.",
        error_messages={"required": "Choose the operation that it implements."},
    )
    files = FilesField(  # type: ignore[assignment]
        help_text=f"Up to {uploads.MAX_FILES} files and {uploads.MAX_TOTAL_BYTES >> 20} MiB.",
        error_messages={"required": "Choose the kernel's files."},
    )
    name = name_field()
    language = forms.ChoiceField(choices=LANGUAGES.items())
    license = forms.CharField(
        label="Licence",
        help_text="An SPDX expression, such as MIT, or LicenseRef-Acme if it is proprietary.",
        error_messages={"required": "Name its licence."},
    )
    description = forms.CharField(required=False, max_length=2000)
    architectures = forms.CharField(required=False, help_text="Such as sm_90, sm_100. Empty: any.")
    dtypes = forms.CharField(required=False, help_text="Such as bf16, fp16.")
    path = forms.CharField(
        label="Entry file", required=False, help_text="Empty: the one that defines the function."
    )
    symbol = forms.RegexField(
        rf"\A{SYMBOL_PATTERN}\Z",
        strip=True,
        error_messages={"invalid": "Give only the function's name, such as custom_kernel."},
        label="Function",
        required=False,
        help_text="Empty: custom_kernel, or run where the operation's reference has that name.",
    )
    binding = forms.ChoiceField(choices=BINDINGS.items(), required=False)
    field_order = [
        *("operation", "files", "name", "language", "license", "device", "description"),
        *("architectures", "dtypes", "path", "symbol", "binding"),
    ]

    def offer_operations(self) -> None:
        """Fill the picker. That is left out where the form is only checked."""
        measurable = Operation.objects.filter(problem_key__in=Problem.objects.values("key"))
        rows = measurable.order_by("family", "name", "slug").values_list("family", "slug", "name")
        self.fields["operation"].widget.choices = [
            ("", "Choose one"),
            *(
                (family, [(slug, f"{name} ({slug})") for _, slug, name in members])
                for family, members in groupby(rows, lambda row: row[0])
            ),
        ]

    def clean_operation(self) -> str:
        try:
            return named_operation(self.cleaned_data["operation"]).slug
        except InputError as error:
            raise forms.ValidationError(str(error)) from None

    def clean(self) -> None:
        given = self.cleaned_data
        for key in ("architectures", "dtypes"):
            given[key] = re.findall(r"[^\s,;]+", given.get(key, ""))
        given["entry"] = {
            key: given[key] for key in ("path", "symbol", "binding") if given.get(key)
        }
        faults = unknown_names(given.get("license"), given["architectures"], given["dtypes"])
        for key, fault in faults:
            self.add_error(key, fault)
        if paths := [path for path, _ in given.get("files", [])]:
            self._check_entry(paths, given["entry"])

    def _check_entry(self, paths: list[str], entry: Json) -> None:
        if "path" in entry and entry["path"] not in paths:
            self.add_error("path", "None of the chosen files has this name.")
            return
        candidates = [entry["path"]] if "path" in entry else paths
        has_python = any(path.endswith(".py") for path in candidates)
        if not has_python and not any(path.endswith(NATIVE_SUFFIXES) for path in candidates):
            field = "path" if "path" in entry else "files"
            self.add_error(field, "A kernel needs a Python, C++ or CUDA file as its entry.")
        elif not has_python and entry.get("binding", "python") == "python":
            self.add_error("binding", "Choose how its C++ is bound, since it has no Python entry.")
