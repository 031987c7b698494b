"""Scripts that were edited only in their comments or layout, for which a run goes on with the text on record.

The record, and not the edited file, is what runs. So results stand even if a script reads or copies its own text.
"""

import ast
from collections.abc import Mapping

from sealroom_cli.terminal import notices

Scripts = Mapping[str, dict[str, str]]
"""Their text, by part and path."""


def keeping_recorded_text(scripts: Scripts, recorded: Scripts) -> Scripts:
    now, then = ({path: text for part in each.values() for path, text in part.items()} for each in (scripts, recorded))
    kept = {path: then[path] for path in now if path in then and _only_comments_differ(path, now[path], then[path])}
    for path in kept:
        notices.print(f"{path} has changed only in its comments or layout, so the run keeps the text on record.")
    return {part: {path: kept.get(path, text) for path, text in texts.items()} for part, texts in scripts.items()}


def _only_comments_differ(path: str, one: str, other: str) -> bool:
    try:
        return path.endswith(".py") and one != other and _meaning(one) == _meaning(other)
    except (RecursionError, SyntaxError):
        return False


def _meaning(text: str) -> tuple[str, str]:
    """The line that names the interpreter counts. So do docstrings, from which a script may take its options."""
    return text.partition("\n")[0] if text.startswith("#!") else "", ast.dump(ast.parse(text.encode()))
