"""Resolves the CSS cascade of an SVG file, and reads the paint that it gives a shape."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, TypeAlias
from xml.etree.ElementTree import Element

import cssselect2
import tinycss2
from tinycss2.color3 import parse_color

from lineament.files.drawings.sheet import Colour

Style: TypeAlias = dict[str, str]

NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
GRADIENT_COLOUR = (0.5, 0.5, 0.5)  # A gradient or a pattern counts as this grey.
# A child inherits these properties. The values are those of the root's parent.
INHERITED: Style = {
    "clip-rule": "nonzero",
    "color": "black",
    "fill": "black",
    "fill-opacity": "1",
    "fill-rule": "nonzero",
    "stroke": "none",
    "stroke-dasharray": "none",
    "stroke-opacity": "1",
    "stroke-width": "1",
    "visibility": "visible",
}


def tag_of(element: Element) -> str:
    """Return an element's tag without its namespace."""
    return element.tag.rpartition("}")[2]


def declared_styles(root: Element) -> dict[Element, Style]:
    """Return each element's attributes, overridden by the style sheets and by its `style` attribute."""
    matcher = cssselect2.Matcher()
    for element in root.iter():
        if tag_of(element) == "style":
            for rule in _screen_rules("".join(element.itertext())):
                try:
                    selectors = cssselect2.compile_selector_list(rule.prelude)
                except cssselect2.SelectorError:
                    continue  # CSS ignores a rule whose selector is not valid.
                for selector in selectors:
                    matcher.add_selector(selector, _declarations(rule.content))
    styles = {}
    for node in cssselect2.ElementWrapper.from_xml_root(root).iter_subtree():
        element = node.etree_element
        declarations = [each for _, _, pseudo, matched in matcher.match(node) if not pseudo for each in matched]
        declarations += _declarations(element.get("style", ""))
        styles[element] = {name: value.strip() for name, value in element.attrib.items()} | {
            each.lower_name: _value(each) for each in sorted(declarations, key=lambda each: each.important)
        }
    return styles


def _screen_rules(style_sheet: Any) -> Iterator[Any]:
    """Yield the rules of a style sheet that apply on any screen."""
    for rule in tinycss2.parse_stylesheet(style_sheet):
        if rule.type == "qualified-rule":
            yield rule
        elif rule.type == "at-rule" and rule.lower_at_keyword == "media":
            media = {each.strip() for each in tinycss2.serialize(rule.prelude).lower().split(",")}
            if media & {"all", "screen"}:
                yield from _screen_rules(rule.content or [])


def _declarations(block: Any) -> list[Any]:
    """Return the valid declarations of a CSS block."""
    return [each for each in tinycss2.parse_blocks_contents(block) if each.type == "declaration"]


def _value(declaration: Any) -> str:
    """Return a declaration's value without comments, and with its keywords in lower case."""
    tokens = (token for token in declaration.value if token.type != "comment")
    return "".join(token.lower_value if token.type == "ident" else token.serialize() for token in tokens).strip()


def computed_style(declared: Style, parent: Style) -> Style:
    """Return an element's style with the properties that it inherits."""
    inherited = {name: parent[name] for name in INHERITED}
    return inherited | {name: value for name, value in declared.items() if value not in ("", "inherit")}


def first_number(text: str, default: float = 0.0) -> float:
    """Return the first number in a text, whatever its unit."""
    return float(match[0]) if (match := NUMBER.search(text)) else default


def opacity(style: Style, name: str = "opacity") -> float:
    """Return one of a style's opacities, from 0 to 1."""
    text = style.get(name, "1")
    return min(max(first_number(text, 1) / (100 if text.endswith("%") else 1), 0), 1)


def paint(style: Style, name: str) -> Colour | None:
    """Return the colour of the `fill` or the `stroke` as it shows on white, or None if nothing is painted."""
    text = style["color"] if style[name].lower() == "currentcolor" else style[name]
    parsed = parse_color(text)
    red, green, blue, alpha = parsed if isinstance(parsed, tuple) else (*GRADIENT_COLOUR, text.lower() != "none")
    alpha *= opacity(style, f"{name}-opacity")
    return (1 - alpha * (1 - red), 1 - alpha * (1 - green), 1 - alpha * (1 - blue)) if alpha else None


def is_dashed(style: Style) -> bool:
    """Return whether a style's dash pattern has gaps."""
    return any(map(float, (NUMBER.findall(style["stroke-dasharray"]) * 2)[1::2]))
