"""Serves the catalog as tools for a coding agent, over stdio."""

from importlib.util import find_spec

from django.core.management.base import CommandParser

from kernelproof.client.api import DEFAULT_URL, Api
from kernelproof.local_catalog import local_api
from kernelproof.management import base
from runner.errors import InputError
from runner.spec import Json


class Command(base.Command):
    group = base.Group.FIND
    prepares_home = False
    has_report = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--api", metavar="URL", help="A server to ask. Default: this catalog.")
        parser.add_argument(
            "--allow-check", action="store_true", help="Let the agent run kernels on this machine."
        )

    def run(self, options: Json) -> None:
        if find_spec("mcp") is None:
            raise InputError("This needs the MCP SDK: `pip install 'kernelproof[mcp]'`.")
        from kernelproof.mcp_tools import mcp_server

        with Api(options["api"]) if options["api"] else local_api(DEFAULT_URL) as api:
            mcp_server(api, allow_check=options["allow_check"], api_url=options["api"]).run("stdio")
