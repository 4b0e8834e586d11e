"""Renders Django's templates with short cuts for what a dossier holds: dicts, text and numbers.

Anything else goes Django's own way, so a page is the same from either engine.
"""

from collections.abc import Mapping
from functools import cache
from html import escape
from typing import Any

from django.conf import settings
from django.http import HttpRequest
from django.template import Context, Engine, Template, VariableDoesNotExist, base
from django.template.backends.django import DjangoTemplates
from django.template.defaulttags import IfNode
from django.template.loader_tags import IncludeNode
from django.template.loaders import filesystem
from django.utils.safestring import SafeData, SafeString, mark_safe

from api.http.links import one_script_prefix


def render_quickly(name: str, context: Mapping[str, Any], request: HttpRequest) -> str:
    with one_script_prefix():
        return _engine().get_template(name).render(dict(context), request)


@cache
def _engine() -> DjangoTemplates:
    usual: Any = settings.TEMPLATES[0]
    options = {**usual["OPTIONS"], "loaders": [f"{__name__}.Loader"]}
    return DjangoTemplates(
        {"NAME": "quick", "DIRS": usual["DIRS"], "APP_DIRS": False, "OPTIONS": options}
    )


class Loader(filesystem.Loader):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self._compiled: dict[str, Template] = {}

    def get_template(self, template_name: str, skip: Any = None) -> Template:
        if template_name not in self._compiled:
            self._compiled[template_name] = self._compile(template_name, skip)
        return self._compiled[template_name]

    def _compile(self, template_name: str, skip: Any) -> Template:
        found, engine = super().get_template(template_name, skip), self.engine
        tokens = base.Lexer(found.source).tokenize()
        parser = _Parser(tokens, engine.template_libraries, engine.template_builtins, found.origin)
        found.nodelist = nodes = parser.parse()
        # `extends` asks its parent for its blocks on every page.
        vars(nodes)["get_nodes_by_type"] = cache(nodes.get_nodes_by_type)
        return found


class _Parser(base.Parser):
    def compile_filter(self, token: str) -> base.FilterExpression:
        usual = super().compile_filter(token)
        return _Expression(token, self) if _Expression.covers(usual) else usual

    def extend_nodelist(self, nodelist: base.NodeList, node: base.Node, token: base.Token) -> None:
        if type(node) is base.VariableNode:
            node = _VariableNode(node.filter_expression)
        elif type(node) is IfNode:
            node = _IfNode(node.conditions_nodelists)
        elif type(node) is IncludeNode and not (node.template.is_var or node.isolated_context):
            node = _IncludeNode(node.template, extra_context=node.extra_context)
        super().extend_nodelist(nodelist, node, token)


class _Expression(base.FilterExpression):
    """A variable, with filters that take nothing but their value and constants."""

    def __init__(self, token: str, parser: base.Parser) -> None:
        super().__init__(token, parser)
        self._name, *self._keys = self.var.lookups
        self._filters = [
            (function, [mark_safe(one) for _, one in given], getattr(function, "is_safe", False))
            for function, given in self.filters
        ]

    @staticmethod
    def covers(usual: base.FilterExpression) -> bool:
        return bool(usual.is_var and usual.var.lookups) and not any(
            any(is_variable for is_variable, _ in given)
            or getattr(function, "needs_autoescape", False)
            or getattr(function, "expects_localtime", False)
            for function, given in usual.filters
        )

    def resolve(self, context: Any, ignore_failures: bool = False) -> Any:
        name = self._name
        for scope in reversed(context.dicts):
            if name in scope:
                value = scope[name]
                break
        else:
            return self._filtered(None if ignore_failures else "")
        for key in self._keys:
            if type(value) is dict and key in value:
                value = value[key]
            elif type(value) in (list, tuple) and key.isdecimal() and int(key) < len(value):
                value = value[int(key)]
            elif value is None:
                return self._filtered(None if ignore_failures else "")
            else:
                return super().resolve(context, ignore_failures)
        if callable(value):
            return super().resolve(context, ignore_failures)
        return self._filtered(value) if self._filters else value

    def _filtered(self, value: Any) -> Any:
        for function, constants, keeps_safety in self._filters:
            stays_safe = keeps_safety and isinstance(value, SafeData)
            value = function(value, *constants)
            value = mark_safe(value) if stays_safe else value
        return value


class _VariableNode(base.VariableNode):
    def render_annotated(self, context: Context) -> str:
        value = self.filter_expression.resolve(context)
        kind = type(value)
        if kind is str and context.autoescape:
            return escape(value)
        # The site has one language, in which Django writes these numbers as Python does.
        if kind is SafeString or kind is int or (kind is float and 1e-4 <= value < 1e16):
            return str(value)
        return base.render_value_in_context(value, context)


class _IfNode(IfNode):
    def render_annotated(self, context: Any) -> str:
        for condition, nodes in self.conditions_nodelists:
            try:
                holds = condition is None or condition.eval(context)
            except VariableDoesNotExist:
                continue
            if holds:
                return _rendered(nodes, context)
        return ""


class _IncludeNode(IncludeNode):
    """Gives a part no render state of its own, so it may not use `block` or `cycle`."""

    def render_annotated(self, context: Any) -> str:
        part = context.template.engine.get_template(self.template.var)
        values = {name: one.resolve(context) for name, one in self.extra_context.items()}
        context.dicts.append(values)
        try:
            return _rendered(part.nodelist, context)
        finally:
            context.dicts.pop()


def _rendered(nodes: Any, context: Context) -> str:
    text = ""
    for node in nodes:
        text += node.s if type(node) is base.TextNode else node.render_annotated(context)
    return text
