"""An evaluation as one HTML page, with no script and nothing to fetch."""

from importlib.resources import files
from operator import getitem

import jinja2

from runner.evals import plots, report_format
from runner.evals.summary import Summary
from runner.json_data import Json, replace_surrogates, to_text
from runner.report.formatting import counted, printable
from runner.secrets import SECRETS

MAX_TEXT = 5000


def html(summary: Summary) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True, finalize=_masked
    )
    environment.filters |= {"excerpt": _excerpt, "counted": counted, "item": getitem}
    template = environment.from_string(files("runner.evals").joinpath("report.html.jinja").read_text("utf-8"))
    return printable(replace_surrogates(template.render(summary=summary, plots=plots, wording=report_format)))


def _masked(value: object) -> object:
    """Before escaping, after which a secret might no longer be recognised. Markup is the template's own."""
    return SECRETS.redact(value) if type(value) is str else value


def _excerpt(value: Json) -> str:
    """Masked before the cut, since half a secret would escape masking."""
    text = to_text(SECRETS.redact(value)).replace("\r\n", "\n")
    return text if len(text) <= MAX_TEXT else f"{text[:MAX_TEXT]}… ({len(text) - MAX_TEXT:,} more characters)"
