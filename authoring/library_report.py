"""Says which of our libraries are installed, where, and at which version."""

from contextlib import closing

from authoring.tables import aligned
from contests.folders import shipped_libraries
from evidence.measuring.measure_jobs import make_runner
from runner.spec import Json, package_key
from runner.zygote_handle import RunnerError


def library_rows() -> list[Json]:
    with closing(make_runner()) as runners:
        try:
            versions = runners.package_versions()
            places = {
                name: runners.environment_of(runners.for_library(name))
                for name in shipped_libraries()
            }
        except RunnerError:
            # There is no Python with PyTorch yet, so nothing could be measured.
            versions, places = {}, {}
    return [
        {
            "name": name,
            "title": one.title,
            "package": one.package,
            "pinned": one.pins[one.package],
            "installed": (version := versions.get(package_key(one.package))),
            "environment": places[name] if version else None,
            "install": one.install_command,
        }
        for name, one in shipped_libraries().items()
    ]


def library_lines(rows: list[Json]) -> list[str]:
    cells = [
        [row["name"], row["package"], row["pinned"], row["installed"] or "-", _place(row)]
        for row in rows
    ]
    lines = aligned(["library", "package", "pinned", "installed", "in"], cells)
    if not all(row["installed"] for row in rows):
        lines += ["", "`kernelproof libraries install [NAME]...` installs the rest."]
    return lines


def _place(row: Json) -> str:
    if row["environment"]:
        return f"the environment {row['environment']}"
    return "the runner's Python" if row["installed"] else ""
