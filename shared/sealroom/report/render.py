"""The templates, the order of a page's sections, and the security policy that every page carries."""

import base64
import hashlib
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from sealroom._base.text import counted, duration, figure, grouped, moment, verbatim
from sealroom.evaluation.changes import rows_of
from sealroom.report.criteria import by_kind
from sealroom.report.curves import curve_charts
from sealroom.report.layout import around_hashes, heading, lay_out, numeric_columns, without
from sealroom.report.sentences import amounts, sentence_of
from sealroom.report.terms import Glossary
from sealroom.study.criteria import shown

# Each is templates/sections/NAME.html, given the `Overview` as `run`. One that comes out blank is left off the page.
SECTIONS = {
    "amendments": "Amendments",
    "criteria": "Criteria",
    "figures": "Figures",
    "results": "Results",
    "curves": "Training curves",
    "confirmation": "Confirmation",
    "timeline": "Timeline",
    "budgets": "Budgets",
    "refusals": "Refusals",
    "isolation": "Isolation",
    "resources": "Resources",
    "fits": "Fits and replay",
    "inputs": "Inputs",
    "protocol": "Protocol",
    "code": "What was registered",
    "verify": "How to verify",
    "trust": "What you still trust",
    "terms": "Terms",
}
_WITHOUT_TERMS = ("results", "protocol", "code", "terms")  # Their words are keys and file names.


class Section(NamedTuple):
    name: str
    title: str
    body: Markup


def render(template: str, **context: Any) -> Markup:
    return Markup(_environment().get_template(template).render(context).strip())


def sections_of(glossary: Glossary, **context: Any) -> Iterator[Section]:
    """The sections that have something to show, each followed by the terms that it is the first to use."""
    for name, title in SECTIONS.items():
        if body := render(f"sections/{name}.html", glossary=glossary, **context):
            terms = {} if name in _WITHOUT_TERMS else glossary.first_used_in(body)
            yield Section(name, title, body + render("terms.html", terms=terms))


@cache
def security_policy() -> str:
    """The pages' Content-Security-Policy, which allows our one stylesheet, one script and nothing else."""
    hashes = (hashlib.sha256(asset(name).encode()).digest() for name in ("style.css", "page.js"))
    style, script = (base64.b64encode(digest).decode() for digest in hashes)
    return (
        f"default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; img-src data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'self'"
    )


def asset(name: str) -> Markup:
    return Markup(files(__package__).joinpath("templates", name).read_text(encoding="utf-8"))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = (asset, security_policy, sections_of, Glossary, sentence_of, amounts)
    helpers = (*page, by_kind, curve_charts, lay_out, numeric_columns, rows_of, shown, without)
    filters = (around_hashes, heading, figure, verbatim, grouped, counted, duration, moment)
    environment.globals |= {helper.__name__: helper for helper in helpers}
    environment.filters |= {form.__name__: form for form in filters}
    return environment
