"""Serves the routes for contracts."""

from rest_framework.request import Request

from api.contracts.dossier import contract_dossier, find_contract
from api.contracts.listing import contract_listing
from api.contracts.schema import ContractDossier, ContractList, GridQuery, ListQuery
from api.http.queries import parameters
from api.http.routes import route


@route("contracts", "The contracts, and who wins them", query=ListQuery, cached=True)
def contracts(request: Request) -> ContractList:
    return contract_listing(**parameters(ListQuery, request))


@route(
    "contracts/<str:name>",
    "One contract, with each library's time on each case",
    query=GridQuery,
    cached=True,
)
def contract(request: Request, name: str) -> ContractDossier:
    asked = parameters(GridQuery, request)
    return contract_dossier(find_contract(name, asked.pop("pass_name", "forward")), **asked)
