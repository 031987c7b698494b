"""The chain of amendments behind a protocol: those that its file declares, and those that the ledger recorded."""

import json
from difflib import unified_diff
from typing import Any
from weakref import WeakKeyDictionary

from sealroom._base.encoding import differences, exact_json, sha256
from sealroom._base.errors import EvidenceError
from sealroom.evaluation.changes import Row, rows_of
from sealroom.evaluation.evidence import Evidence
from sealroom.evaluation.provenance.code import code_of
from sealroom.ledger.documents import Change, Link
from sealroom.study.protocol import Amendment
from sealroom.study.source import Source

_SOURCE = "(source)"
_checked_changes: WeakKeyDictionary[Evidence, tuple[Change, ...]] = WeakKeyDictionary()
"""Every later revision's chain has them too."""


def chain_of(evidence: Evidence, *, diffs: bool = False) -> list[Link]:
    """Every amendment, oldest first. A later file can add to the history, but cannot remove or soften any of it."""
    chain: list[Link] = []
    declared: set[Amendment] = set()
    for revision in evidence.revision.lineage():
        under = evidence.under(revision)
        history = map(Amendment.model_validate, under.document(revision.registration.protocol)["amendments"])
        new = [amendment for amendment in history if amendment not in declared]
        declared.update(new)
        for amendment in new:
            marked = amendment.after_results or revision.after_results
            chain.append(Link(parent=amendment.parent, reason=amendment.reason, after_results=marked))
        if (amends := revision.registration.amends) and (parent := revision.parent):
            if (changes := _checked_changes.get(under)) is None:
                changes = changes_between(evidence.under(parent), under)
                if sha256(difference(changes)) != amends.difference:
                    raise EvidenceError(f"revision {revision.number} records another difference than the one it made")
                _checked_changes[under] = changes
            link = Link(
                parent=amends.parent,
                reason=amends.reason,
                after_results=revision.after_results or any(amendment.after_results for amendment in new),
                revision=revision.number,
                changes=tuple(_with_diff(c, evidence.under(parent), under) for c in changes) if diffs else changes,
                parent_verdict=parent.decision.verdict if parent.decision else None,
            )
            chain.append(link)
    return chain


def changes_between(old: Evidence, new: Evidence) -> tuple[Change, ...]:
    """What a revision changes. Its code can be compared only with code that was recorded."""
    before, after = (
        _terms(each) | (_source_terms(each.source) if each.source and old.source else {}) for each in (old, new)
    )
    return tuple(Change(key=key, old=was, new=now) for key, was, now in differences(before, after))


def difference(changes: tuple[Change, ...]) -> bytes:
    """The artifact that an amendment publishes."""
    return exact_json([change.model_dump(mode="json") for change in changes])


def _terms(evidence: Evidence) -> dict[str, Any]:
    """All that a revision fixes. The names in brackets cannot be those of a protocol's fields."""
    registration, code = evidence.revision.registration, code_of(evidence)
    terms = {key: value for key, value in evidence.document(registration.protocol).items() if key != "amendments"}
    if code:
        terms["(code)"] = {_as_key(path): file.blob for path, file in code.files.items()}
        terms |= {"(installed)": code.installed, "(services)": code.outside.endpoints.model_dump()}
    return terms | {"(inputs)": registration.inputs}


def _source_terms(source: Source) -> dict[str, Any]:
    return {
        _SOURCE: {path: sha256(text.encode()) for path, text in source.texts.items()},
        "(functions)": source.parts,
        "(files)": source.data,
        "(other files)": source.other_files,
        "(paths)": source.paths,
        "(packages)": source.packages,
        "(entry point)": source.entry_point,
        "(hash seed)": source.hash_seed,
    }


def _with_diff(change: Change, old: Evidence, new: Evidence) -> Change:
    table, _, path = change.key.partition(".")
    if table != _SOURCE or not (old.source and new.source):
        return change
    before, after = (source.texts.get(path, "").splitlines() for source in (old.source, new.source))
    return change.model_copy(update={"diff": "\n".join(unified_diff(before, after, path, path, n=2, lineterm=""))})


def describe(change: Change) -> list[str]:
    """A change as lines for a terminal."""
    table, _, name = change.key.partition(".")
    if change.diff is not None:
        return [f"{name}:", *(f"  {line}" for line in change.diff.splitlines()[2:])]
    if table == "(functions)":
        return [f"the function {name} rests on other code or files"]
    rows = [whole := Row(change.key, change.old, change.new)]
    if len(_brief(whole.old) + _brief(whole.new)) > 80:  # The item that differs would be hard to find, or cut off.
        rows = list(rows_of(*whole))
    return [f"{row.key}: {_brief(row.old)} -> {_brief(row.new)}" for row in rows]


def _brief(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 200 else f"{text[:194]} [...]"


def _as_key(path: str) -> str:
    """A path as a JSON key. A path need not be UTF-8."""
    return path.encode(errors="backslashreplace").decode()
