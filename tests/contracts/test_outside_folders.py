"""Contracts, adapters and results that come from outside the repository."""

import json
import shutil
import subprocess

import pytest

from catalog.models import Implementation, Operation, Project, Workload
from catalog.source import Source
from contests.files.jsonl import read_lines
from contests.folders import SHIPPED_DIR, read_folder, shipped_folder, shipped_names
from contests.saved import save_results
from mirror.contracts import load_contracts
from runner.errors import InputError
from runner.spec import content_digest
from tests.helpers.contracts import GPU, LARGE, SMALL, made_up

HEADER = "# SPDX-License-Identifier: MIT\n"
LIBRARIES = """
format: kernelproof-libraries
version: 1
libraries:
  acme: {title: Acme, package: numpy, module: numpy, license: MIT, url: "https://acme.example"}
"""
SCALE = """
format: kernelproof-contract
version: 1
title: Scale
description: Multiplies each element.
axes:
  rows: Rows.
  by: {meaning: The factor., choices: [two, three], default: two}
inputs:
  x: {shape: [rows, 8]}
outputs:
  y: {shape: [rows, 8]}
tolerances:
  fp32: {relative: 0.001, absolute: 0.001}
bytes: 16 * rows * element_bytes
flops: 8 * rows
tests: [{rows: 3, by: three}]
cases: [{rows: 4}]
adapters:
  acme: {library: acme, title: Acme scale, calls: acme.scale, cpu: true}
"""
REFERENCE = """
import torch
def static_inputs(by):
    global FACTOR
    FACTOR = {"two": 2, "three": 3}[by]
    return {}
def inputs(rows, dtype, device):
    return {"x": torch.randn(rows, 8, dtype=dtype, device=device)}
def reference(x):
    return x.float() * FACTOR
"""
ADAPTER = """
def setup(by):
    return {"two": 2, "three": 3}[by]
def run(x, state):
    return x * state
"""
EXTENSION = """
format: kernelproof-contract
version: 1
extends: rmsnorm
adapters:
  acme: {library: acme, title: Acme norm, calls: acme.norm, cpu: true}
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.fixture
def scale(tmp_path):
    code = {"reference.py": HEADER + REFERENCE, "adapters/acme.py": ADAPTER}
    return write(tmp_path / "scale", {"contract.yml": SCALE, "libraries.yml": LIBRARIES, **code})


@pytest.fixture
def extension(tmp_path):
    adapter = (SHIPPED_DIR / "rmsnorm/adapters/pytorch.py").read_text()
    files = {"contract.yml": EXTENSION, "libraries.yml": LIBRARIES, "adapters/acme.py": adapter}
    return write(tmp_path / "acme-norms", files)


def cases_of(client, name, **asked):
    dossier = client.get(f"/api/v1/contracts/{name}", asked).json()
    return [case for sweep in dossier["sweeps"] for case in sweep["cases"]]


@pytest.mark.slow
def test_a_folder_is_benched_and_its_saved_results_are_imported(
    scale, command, client, tmp_path, capsys
):
    for case in ("rows=4", "rows=4,by=three"):
        options = [
            "--case",
            case,
            "--device",
            "cpu",
            "--mode",
            "device",
            "--save",
            tmp_path / "out",
        ]
        (row,) = command("bench", scale, *options)["results"]
        assert (row["kernel"], row["status"]) == ("scale-acme", "passed")
    with pytest.raises(SystemExit):
        command("import", "contracts", tmp_path / "out")
    assert "Import its folder first" in capsys.readouterr().err
    assert command("import", "contracts", scale)["warnings"] == []
    assert command("import", "contracts", tmp_path / "out")["added"]["runs"] == 2
    found = cases_of(client, "scale")
    assert sorted(one["case"]["by"] for one in found) == ["three", "two"]
    assert {one["results"][0]["evidence"] for one in found} == {"reproducible"}
    page = client.get("/contracts/scale").text
    assert "<option selected>two" in page
    assert "kernelproof bench ./scale " in page
    # An axis at its default is no part of a case's identity.
    assert sorted(len(one.manifest["spec"]["axes"]) for one in Workload.objects.all()) == [1, 2]
    command("verify")


def test_an_added_adapter_meets_ours_and_survives_a_start(extension, command, client, tmp_path):
    save_results(extension, [made_up(read_folder(extension), "acme", SMALL, 10)])
    assert command("import", "contracts", extension)["skips"] == []
    assert load_contracts(SHIPPED_DIR / "rmsnorm").kinds == []
    upgraded = shutil.copytree(SHIPPED_DIR / "rmsnorm", tmp_path / "next/rmsnorm")
    write(upgraded, {"notes.py": "# A later release.\n"})
    assert load_contracts(upgraded).skips == []
    (case,) = cases_of(client, "rmsnorm", hardware=GPU)
    assert case["recommended"]["kernel"] == "rmsnorm-acme"
    kernel = client.get("/api/v1/implementations/rmsnorm-acme").json()
    assert (kernel["license"]["concluded"], kernel["source"]["available"]) == ("MIT", True)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("library: acme", "library: nobody", "no libraries.yml lists"),
        ("default: two", "default: four", "by is one of two, three"),
        ("8 * rows", "8 * columns", "cannot evaluate"),
        ("fp32: {", "int8: {", "A tolerance is for"),
        ("[{rows: 4}]", "[{rows: 4, cols: 1}]", "gives rows and perhaps by, dtype"),
        ("cpu: true", "supports: by is two", "cannot evaluate"),
        ("x: {shape", "x: {dtype: fp8, shape", "by PyTorch's name"),
        ("bytes:", "byts:", "Did you mean `bytes`"),
    ],
)
def test_a_faulty_manifest_is_named(scale, old, new, said):
    write(scale, {"contract.yml": SCALE.replace(old, new)})
    with pytest.raises(InputError, match=f"contract.yml.*{said}"):
        read_folder(scale)


def test_an_import_cannot_replace_one_of_our_contracts(command, tmp_path, capsys):
    copy = shutil.copytree(SHIPPED_DIR / "moe", tmp_path / "moe")
    write(copy, {"adapters/liger.py": "# Another kernel.\n"})
    with pytest.raises(SystemExit):
        command("import", "contracts", copy)
    assert "differs from our contract" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["imaginary-g1.jsonl", "imaginary-g1.jsonl.zst"])
def test_saving_replaces_only_a_results_own_earlier_one(tmp_path, name):
    def save(*rows):
        save_results(tmp_path, [made_up(shipped_folder("rmsnorm"), *row) for row in rows])
        results = [json.loads(line) for _, line in read_lines(tmp_path / "results" / name)]
        return [one["score"]["valueNs"] if one["score"] else one["status"] for one in results]

    write(tmp_path, {f"results/{name}": ""})
    assert save(("liger", SMALL, 1), ("fla", SMALL, "incorrect_shape")) == [1, "incorrect_shape"]
    assert save(
        ("liger", SMALL, 2),
        ("liger", SMALL, "unsupported"),
        ("fla", SMALL, 3),
        ("liger", LARGE, 4),
        ("liger", SMALL, 5, "eager"),
        ("liger", SMALL, 6, "device", "2.0"),
    ) == [2, "incorrect_shape", "unsupported", 3, 4, 5, 6]


@pytest.mark.parametrize("name", shipped_names())
def test_new_extends_every_contract_with_one_small_case(command, tmp_path, name):
    command("new", tmp_path, "--extends", name, "--library", "my-kernels")
    folder = read_folder(tmp_path)
    (own,), (case,) = folder.own_entrants, folder.contract.default_cases
    assert (own.name, own.adapter.library.package) == (f"{name}-my-kernels", "my-kernels")
    assert folder.contract.held_bytes(case) < 64 << 20
    # A result names its adapter by this digest.
    assert len({one.kernel.digest for one in folder.entrants}) == len(folder.entrants)


@pytest.mark.slow
def test_a_new_contract_passes_as_it_is_and_judges_a_lone_file(command, tmp_path, monkeypatch):
    command("new", tmp_path / "cap", "--own-contract")
    monkeypatch.chdir(tmp_path / "cap")
    rows = command("bench", ".", "--device", "cpu", "--mode", "device")["results"]
    assert {row["kernel"]: row["status"] for row in rows} == {
        "cap-pytorch": "passed",
        "cap-mine": "passed",
    }
    case = ("--case", "tokens=2,vocabulary=5,dtype=float32", "--device", "cpu")
    result = command("measure", "adapters/mine.py", "--problem", ".", *case)
    assert [one["args"] for one in result["cases"]] == [
        {"tokens": 2, "vocabulary": 5, "dtype": "fp32"}
    ]


def test_an_extensions_cases_stay_its_own(command, client, tmp_path):
    command("new", tmp_path, "--extends", "moe")
    command("import", "contracts", tmp_path)
    served = client.get("/api/v1/contracts/moe").json()["defaultCases"]
    assert served == shipped_folder("moe").contract.default_cases


@pytest.mark.parametrize("form", ["git", "deep git", "flat zip", "renamed file"])
def test_a_contract_keeps_its_name_however_it_travels(scale, command, client, tmp_path, form):
    case = {"rows": 4, "by": "two", "dtype": "fp32"}
    save_results(scale, [made_up(read_folder(scale), "acme", case, 10)])
    if form == "renamed file":
        location = next((scale / "results").iterdir()).rename(tmp_path / "monday.jsonl")
        command("import", "contracts", scale)
    elif form == "flat zip":
        location = shutil.make_archive(tmp_path / "scale", "zip", scale)
    else:
        top = scale if form == "git" else tmp_path / "repository"
        if top != scale:
            shutil.copytree(scale, top / "tools/bench/scale")
        script = (
            "git init -q && git add . && git -c user.name=A -c user.email=a@a.example commit -qm A"
        )
        subprocess.run(script, shell=True, cwd=top, check=True)
        location = top.as_uri()
    assert command("import", "contracts", location)["added"]["runs"] == 1
    assert not any(command("import", "contracts", location)["added"].values())
    assert [one["case"] for one in cases_of(client, "scale")] == [case]


@pytest.mark.parametrize(
    ("name", "adapter", "library", "said"),
    [
        ("gemm-fp8-x", "y", "acme", None),
        ("attention", "decode_pytorch", "acme", "attention-decode has an adapter"),
        ("scale", "acme", "pytorch", "pytorch is one of our libraries"),
        ("scale", "acme", "pytorch_", "would pass for the project pytorch"),
        ("scale", "acme", "taken", "would pass for the project taken"),
    ],
)
def test_a_folder_claims_nothing_of_anothers(scale, command, failure, name, adapter, library, said):
    Project.objects.create(slug="taken", name="Taken", repository_url="https://taken.example")
    manifest = SCALE.replace("acme: {library: acme", f"{adapter}: {{library: {library}")
    libraries = LIBRARIES.replace("acme:", f"{library}:")
    write(
        scale,
        {"contract.yml": manifest, "libraries.yml": libraries, f"adapters/{adapter}.py": ADAPTER},
    )
    folder = scale.rename(scale.with_name(name))
    if said:
        assert said in failure("import", "contracts", folder)
    else:
        assert command("import", "contracts", folder)["added"]["implementations"] == 1


def test_a_proprietary_librarys_adapter_is_private_whatever_its_header(
    extension, command, settings, tmp_path
):
    command("import", "contracts", extension)
    closed = LIBRARIES.replace("MIT", "LicenseRef-Acme").replace(": Acme,", ": Acme Pro,")
    write(extension, {"libraries.yml": closed, "adapters/acme.py": HEADER + ADAPTER})
    command("import", "contracts", extension)
    assert Project.objects.get(slug="acme").name == "Acme Pro"
    revisions = Implementation.objects.filter(project__slug="acme").order_by("sequence")
    assert [Source.of(one).why_not_served is None for one in revisions] == [False, False]
    command("export", export := tmp_path / "export.jsonl")
    exported = b"".join(line for _, line in read_lines(export))
    assert [word for word in (b"rmsnorm-acme", b"acme.norm", b"Acme Pro") if word in exported] == []
    settings.PRIVATE = True
    assert Source.of(revisions.last()).why_not_served is None


@pytest.mark.parametrize("fate", ["served", "taken down", "proprietary", "unlicensed"])
def test_a_contracts_code_is_served_only_on_its_terms(scale, command, client, tmp_path, fate):
    headers = {"proprietary": HEADER.replace("MIT", "LicenseRef-Acme"), "unlicensed": ""}
    header = headers.get(fate, HEADER)
    code = {"reference.py": f"{header}# quokka\n{REFERENCE}", "dispatch.py": f"{header}# wombat\n"}
    command("import", "contracts", write(scale, code))
    for text in code.values() if fate == "taken down" else ():
        command("takedown", content_digest(text.encode()), "--reason", "Asked.")
    command("export", export := tmp_path / "export.jsonl")
    routes = ("/contracts/scale", "/api/v1/contracts/scale", "/api/v1/contracts/scale/dispatch")
    shown = "".join(client.get(route).text for route in routes)
    exported = b"".join(line for _, line in read_lines(export))
    assert ["quokka" in shown, "wombat" in shown, b"wombat" in exported] == [fate == "served"] * 3


def test_a_kernel_starts_from_an_imported_contract(scale, command, failure, live_server, tmp_path):
    libraries = LIBRARIES.replace(
        "package: numpy, module: numpy", "package: acme-gpu, module: acme"
    )
    write(scale, {"libraries.yml": libraries, "adapters/acme.py": f"import acme\n{ADAPTER}"})
    command("import", "contracts", scale)
    api, mine = ("--api", f"{live_server.url}/api/v1"), tmp_path / "mine"
    assert "none of our contracts" in failure("new", mine, "--contract", "scales", *api)
    command("new", mine, "--contract", "scale", *api)
    assert "operation: contract-scale" in (mine / "kernel.yml").read_text()
    assert "by is one of two, three" in failure("check", mine, "--case", "by=nine", *api)
    command("vendor", "scale-acme", tmp_path / "copy", *api)
    assert "acme-gpu" in (tmp_path / "copy/scale-acme.requirements.txt").read_text()


def test_a_contract_without_adapters_has_nothing_to_bench(scale, failure):
    write(scale, {"contract.yml": SCALE.partition("adapters:")[0]})
    assert "no adapter to measure" in failure("bench", scale, "--device", "cpu")


def test_a_slug_that_is_taken_stays_with_its_holder(scale, command, client):
    load_contracts(SHIPPED_DIR / "moe")
    Operation.objects.update(slug="contract-scale")
    Implementation.objects.filter(slug="moe-liger").update(slug="scale-acme")
    command("import", "contracts", scale)
    (kernel,) = client.get("/api/v1/contracts/scale").json()["kernels"]
    assert Implementation.objects.get(slug=kernel["slug"]).name == "Acme scale"
    assert Implementation.objects.get(slug="scale-acme").project.name != "Acme"
    assert Operation.objects.get(slug="contract-scale").name != "Scale"


def test_a_long_grid_has_pages_and_a_filter(command, client, tmp_path, monkeypatch):
    columns = len(shipped_folder("rmsnorm").contract.adapters)
    monkeypatch.setattr("api.contracts.dossier.CELLS_ON_A_PAGE", 18 * columns)
    shapes = [{"tokens": n, "hidden": h, "dtype": "bf16"} for h in (8, 16) for n in range(1, 16)]
    results = [made_up(shipped_folder("rmsnorm"), "liger", shape, 1000) for shape in shapes]
    save_results(tmp_path / "rmsnorm", results)
    command("import", "contracts", tmp_path)
    pages = [cases_of(client, "rmsnorm", hardware=GPU, page=page) for page in (1, 2, 3)]
    assert [len(page) for page in pages] == [18, 12, 0]
    assert [one["case"] for one in pages[0] + pages[1]] == shapes
    assert cases_of(client, "rmsnorm", hardware=GPU) == pages[0] + pages[1]
    assert len(cases_of(client, "rmsnorm", hardware=GPU, case="hidden=16,dtype=bfloat16")) == 15
    assert "page 1 of 2" in client.get("/contracts/rmsnorm", {"hardware": GPU}).text
    assert client.get("/contracts/rmsnorm", {"case": "width=3"}).status_code == 400
