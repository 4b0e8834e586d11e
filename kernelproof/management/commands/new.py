"""Writes a working folder to edit: a kernel with its problem, an adapter, or a contract."""

from pathlib import Path

from django.core.management.base import CommandParser

from authoring import starting, starting_contracts, starting_for_contract
from kernelproof.client.api import Api
from kernelproof.client.identity import without_credentials
from kernelproof.management import base
from mirror.readers.kernel_folder import read_folder
from runner.errors import InputError
from runner.shell import shell_command
from runner.spec import Json


class Command(base.Command):
    group = base.Group.WRITE
    prepares_home = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("folder", type=Path, metavar="DIR")
        parser.add_argument("--language", choices=list(starting.LANGUAGES))
        parser.add_argument("--from", metavar="SLUG", help="Start from a catalogued kernel.")
        parser.add_argument(
            "--contract", metavar="NAME", help="Start a kernel for a contract, in any --language."
        )
        parser.add_argument(
            "--extends", metavar="NAME", help="Start your library's adapter for a contract of ours."
        )
        parser.add_argument(
            "--own-contract", action="store_true", help="Start a contract that is named like DIR."
        )
        parser.add_argument(
            "--library",
            metavar="PACKAGE",
            help="With either of those, your library's name for pip.",
        )
        base.add_api_argument(parser)
        parser.add_argument(
            "--accept-unknown-license",
            action="store_true",
            help="Start from a kernel whose author gave no licence.",
        )

    def run(self, options: Json) -> None:
        folder: Path = options["folder"]
        starts = [options["language"] or options["contract"], options["from"], options["extends"]]
        if sum(map(bool, [*starts, options["own_contract"]])) != 1:
            raise InputError(
                "Use `new DIR --language LANGUAGE` or `new DIR --from SLUG`, or else `new DIR` "
                "with one of --contract NAME, --extends NAME and --own-contract. "
                "Only --contract also takes --language."
            )
        warnings = []
        if options["extends"] or options["own_contract"]:
            paths = starting.write(folder, _contract_files(folder, options))
            # A bare name could be taken for one of our contracts.
            place = f"./{folder}" if folder.name == str(folder) else folder
            next_command = shell_command("kernelproof bench", place, device="cpu")
        else:
            draft = _kernel_draft(folder, options)
            paths, warnings = starting.write(folder, starting.files_of(draft)), draft.warnings
            api = None if read_folder(folder).problem else without_credentials(options["api"])
            next_command = shell_command("kernelproof check", folder, api=api)
        lines = [str(folder / path) for path in paths]
        lines += [*(f"Warning: {warning}" for warning in warnings), f"Next: {next_command}"]
        self.report({"folder": str(folder), "files": paths, "warnings": warnings}, lines)


def _contract_files(folder: Path, options: Json) -> dict[str, bytes]:
    if options["extends"]:
        return starting_contracts.extension(options["extends"], options["library"])
    return starting_contracts.own_contract(folder, options["library"])


def _kernel_draft(folder: Path, options: Json) -> starting.Draft:
    if options["library"]:
        raise InputError("--library goes with --extends or --own-contract.")
    if name := options["contract"]:
        language = options["language"] or "torch"
        return starting_for_contract.draft(folder, name, language, options["api"])
    if options["language"]:
        return starting.from_scaffold(folder, options["language"])
    accepts = options["accept_unknown_license"]
    with Api(options["api"]) as api:
        return starting.from_catalog(folder, api, options["from"], accept_unknown_license=accepts)
