"""SQLite cannot look inside a JSON list, so its text is searched on both databases."""

import json

from django.db.models import Q


def lists(field: str, text: str) -> Q:
    """Match rows whose list in `field` has `text`."""
    return Q(*((f"{field}__icontains", one) for one in spellings(text)), _connector=Q.OR)


def spellings(text: str) -> list[str]:
    """Return the text as it stands in stored JSON, which each database escapes in its own way."""
    return list(dict.fromkeys([json.dumps(text), json.dumps(text, ensure_ascii=False)]))
