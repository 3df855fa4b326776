"""The page's messages use its own labels in place of command-line options."""

import ast
import re
from pathlib import Path

import lineament

OPTION = re.compile(r"--[a-z]")
REWORD = "async (texts) => texts.map((await import('./common/wording.js')).inPageWords)"


def texts_with_options():
    """Yield the texts with an option in those modules of the core whose messages reach the page."""
    for folder in ("explain", "files/drawings", "library", "learn", "model"):
        for file in (Path(lineament.__file__).parent / folder).glob("*.py"):
            nodes = list(ast.walk(ast.parse(file.read_text("utf-8"))))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            constants = (node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings)
            yield from (text for text in constants if isinstance(text, str) and OPTION.search(text))


def test_every_option_that_a_message_names_has_a_label_on_the_page(visit):
    user = visit(logs_in=False)
    reworded = user.evaluate(REWORD, list(texts_with_options()))
    assert reworded
    assert not [text for text in reworded if OPTION.search(text)]
    labels = {label for text in reworded for label in re.findall("“(.*?)”", text)}
    assert not [label for label in labels if label not in user.locator("#teach").text_content()]
    assert user.evaluate(REWORD, ["no model 'a--flip'"]) == ["No model 'a--flip'"]
