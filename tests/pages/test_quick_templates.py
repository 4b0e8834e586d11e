"""The short cuts of rendering, each against Django's own way."""

from unittest.mock import patch

import pytest
from django.template import Context, Engine
from django.template.base import VariableNode
from django.template.loader import render_to_string
from django.test import Client
from django.urls import NoReverseMatch, reverse, set_script_prefix
from django.utils.safestring import SafeString
from hypothesis import given
from hypothesis import strategies as st

from api.http.links import path_of
from tests.helpers.contracts import load_rmsnorm

SOURCE = (
    "{{ a }}|{{ a.b }}|{{ a.b.c|default:'none' }}|{{ a.0 }}|{{ a.items|length }}|{{ absent.b }}|"
    "{% if a.b is None %}null{% elif a.b %}true{% endif %}|{{ a|truncatechars:4 }}|"
    "{% for x in a.b|stringformat:'s' %}{{ forloop.counter }}{{ x }}{% endfor %}|"
    "{{ a.1.b|upper }}|{{ a|lower|join:'<' }}|{{ a.b|default:a }}|"
    "{% if absent|length %}x{% endif %}|"
    "{% if a|default:absent %}y{% else %}n{% endif %}|{{ a|stringformat:'s' }}|"
    "{% with a=a.b %}{{ a }}{% endwith %}|{% autoescape off %}{{ a }}{% endautoescape %}"
)
TEXTS = st.text("a<>&'\"e\u0301", max_size=8)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXTS | TEXTS.map(SafeString),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["b", "c", "0", "items"]), inner)
        | inner.map(lambda value: lambda: value)
    ),
    max_leaves=4,
)


def test_any_value_is_written_as_django_writes_it(tmp_path):
    (tmp_path / "page.html").write_text(SOURCE)
    ours = Engine(
        dirs=[tmp_path],
        loaders=["pages.quick_templates.Loader"],
        builtins=["pages.templatetags.display"],
    ).get_template("page.html")
    djangos = Engine().from_string(SOURCE)

    @given(VALUES)
    def compare(value):
        assert ours.render(Context({"a": value})) == djangos.render(Context({"a": value}))

    compare()


def test_a_page_is_the_same_from_either_engine(catalog, tmp_path, monkeypatch):
    load_rmsnorm(tmp_path)
    paths = ["/", "/operations/gpumode-add", "/implementations/add-2", "/search?q=add"]
    paths += ["/contracts/rmsnorm", "/operations/contract-rmsnorm", "/models/llama-3.1-8b"]
    with patch.object(VariableNode, "render", side_effect=AssertionError("Django's own way")):
        quick = [Client().get(path) for path in paths]
    monkeypatch.setattr("pages.rendering.render_quickly", render_to_string)
    assert {response.status_code for response in quick} == {200}
    assert [one.text for one in quick] == [Client().get(path).text for path in paths]


@pytest.mark.parametrize("prefix", ["/", "/100%/"])
@pytest.mark.parametrize("name", ["add-2", "sha256:0f", "a b", "%s", "é", "-gap-", "..", 7])
def test_a_path_is_the_one_that_reverse_gives(prefix, name):
    set_script_prefix(prefix)
    try:
        assert path_of("api:file", name, "a.py") == reverse("api:file", args=[name, "a.py"])
        assert path_of("api:file", "a", f"b/{name}") == reverse("api:file", args=["a", f"b/{name}"])
    finally:
        set_script_prefix("/")


@pytest.mark.parametrize("arguments", [(), ("",), ("a/b",), ("a", "b")])
def test_a_path_that_no_route_has_is_an_error(arguments):
    with pytest.raises(NoReverseMatch):
        path_of("operation", *arguments)
