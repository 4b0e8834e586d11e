"""Carries a reader's choice of GPU, mode and pass on to the next page.

The choice travels in the links and never in a cookie, so an address always shows the same page.
"""

import re
from collections.abc import Callable
from html import escape, unescape
from urllib.parse import parse_qs, urlencode, urlsplit

from django.http import HttpRequest

from api.common.scope import names_of_card
from api.contracts.listing import MOST_MEASURED
from api.contracts.schema import SettingQuery
from api.http.queries import parameters
from catalog.models import Hardware
from runner.spec import MODES, PASSES, Json
from search.query import Query, SearchFilter

# These pages act on the choice, or lie between two that do. On lists, `hardware` is a filter.
CARRYING_PATH = re.compile(
    r"/(contracts|models|method|search)?|/(contracts|models|implementations|runs)/[^/]+"
    r"|/implementations/[^/]+/edge-cases/[^/]+"
)


def _card_named(name: str) -> list[Hardware]:
    return names_of_card(name) or names_of_card(f"NVIDIA {name}")


IS_VALID: dict[str, Callable[[str], object]] = {
    "hardware": _card_named,
    "mode": MODES.__contains__,
    "pass": PASSES.__contains__,
}
# Text is escaped, so only markup matches.
LINK = re.compile(r'(<a [^>]*?\bhref=")([/?][^"]*)')


def choice_of(request: HttpRequest) -> dict[str, str]:
    """Return what the address chooses, less any value that the next page would refuse."""
    if not CARRYING_PATH.fullmatch(request.path_info):
        return {}
    given = ((name, request.GET.get(name, "")) for name in IS_VALID)
    return {name: value for name, value in given if value and IS_VALID[name](value)}


def setting_of(request: HttpRequest, query: type[SettingQuery] = SettingQuery) -> Json:
    """Return the checked query string. Without a mode, a page shows the one with most results."""
    asked = parameters(query, request)
    return asked | {"mode": asked.get("mode") or MOST_MEASURED}


def as_query(choice: dict[str, str]) -> Query:
    """Return the choice as a search would state it."""
    gpu = _card_named(choice["hardware"])[0].model if "hardware" in choice else None
    values = {"gpu": gpu, "mode": choice.get("mode")}
    filters = [SearchFilter(key, value, is_strict=False) for key, value in values.items() if value]
    return Query(filters=filters, timed_pass="full" if choice.get("pass") == "training" else None)


def with_choice(html: str, choice: dict[str, str]) -> str:
    """Add the choice to each link that carries one. What a link says itself stands."""

    def extended(link: re.Match[str]) -> str:
        address = urlsplit(unescape(link[2]))
        if address.netloc or (address.path and not CARRYING_PATH.fullmatch(address.path)):
            return link[0]
        own = parse_qs(address.query, keep_blank_values=True)
        added = urlencode({name: value for name, value in choice.items() if name not in own})
        query = "&".join(filter(None, [address.query, added]))
        return link[1] + escape(address._replace(query=query).geturl())

    return LINK.sub(extended, html) if choice else html
