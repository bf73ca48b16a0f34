"""The answer that leads the terminal's output and the page: a few sentences and one table."""

import math
from typing import NamedTuple

import xarray as xr

from simcount.errors import counted
from simcount.report import overview
from simcount.report.findings_of_study import findings_by_topic, most_serious_first
from simcount.report.sentences import NOTE, Finding, note
from simcount.report.table import Table
from simcount.results.findings import RECOMMENDATION, stored_findings
from simcount.results.standings import standings
from simcount.results.views import config_of, is_study, main_level, replicates_run, varied

MOST_SENTENCES = 5
# How many sentences a topic may have, if not one.
_ALLOWANCE = {"coverage": 3, "tests": 4, "power": 2, "own": 2, "limits": 2}
_SCOPE = "Assessed "


class Answer(NamedTuple):
    title: str
    scope: str
    sentences: list[str]
    cautions: list[str]  # what was left out or failed, which is never cut
    table: Table | None
    everything: list[str]  # all the findings, the most serious first

    @property
    def more(self) -> int:
        return len(self.everything) - len(self.sentences) - len(self.cautions)


def _repeats_the_recommendation(result: xr.Dataset, coverage: list[Finding]) -> list[Finding]:
    if not coverage or not (ranked := standings(result, main_level(result))):
        return []
    best = ranked[0].model, ranked[0].procedure
    # The main level's comes first.
    return [one for one in coverage if (one.model, one.subject) == best][:1]


def _ranked(by_topic: dict[str, list[Finding]], asked: bool) -> list[Finding]:
    """What the study was run for, and then the worst of each topic."""
    first = [*by_topic["recommendation"], *by_topic["own"][: _ALLOWANCE["own"]]]
    first += by_topic["power"][: _ALLOWANCE["power"]] if asked and not first else []
    leading = {
        topic: most_serious_first({topic: own})[: _ALLOWANCE.get(topic, 1)]
        for topic, own in by_topic.items()
        if topic != "cautions"
    }
    return first + [one for one in most_serious_first(leading) if one not in first]


def _of_study(result: xr.Dataset) -> Answer:
    by_topic, config = findings_by_topic(result), config_of(result)
    cells = int((replicates_run(result) > 0).sum())
    at_most = "at most " if "hit_cap" in result else ""
    scope = f"{at_most}{counted(result.attrs['replications'], 'replicate')}"
    if varied(result):
        scope = f"{counted(cells, 'cell')} over {', '.join(varied(result))}, each of {scope}"
    repeats = _repeats_the_recommendation(result, by_topic["coverage"])
    news = by_topic | {"coverage": [one for one in by_topic["coverage"] if one not in repeats]}
    ranked = _ranked(news, asked="statistics" in config or "hypotheses" in config)
    return Answer(
        f"Study of {result.attrs['source']}" if "source" in result.attrs else "Simulation study",
        f"{scope[0].upper()}{scope[1:]}.",
        [finding.text for finding in ranked[:MOST_SENTENCES]],
        [finding.text for finding in by_topic["cautions"]],
        overview.of_study(result),
        [finding.text for finding in most_serious_first(by_topic)],
    )


def _of_data(result: xr.Dataset) -> Answer:
    found = [Finding(*row) for row in stored_findings(result).itertuples(index=False)]
    scope = next((one.text for one in found if one.text.startswith(_SCOPE)), "")
    found = [one for one in found if one.text != scope]
    chosen = result.attrs.get("recommended", result["model"].values[0])
    several = result.sizes["model"] > 1

    def worded(one: Finding) -> str:
        return f"{one.model}: {one.text}" if one.model and several else one.text

    leading = [one for one in found if one.subject == RECOMMENDATION and several]
    general = [one for one in found if not one.model and one.subject != RECOMMENDATION]
    own = [one for one in found if one.model == chosen and one.subject != RECOMMENDATION]
    # A gap that is too small to matter has a p-value, and is no headline.
    notes = [one for one in own if one.kind == NOTE and math.isnan(one.p_value)]
    if "integrated" in [one.subject for one in notes]:
        notes = [one for one in notes if one.subject != "plugin"]
    leading += [one for one in own if one.kind != NOTE] + notes
    cautions = [one for one in found if one.subject == "failed"]
    if "findings_table" in result.attrs:
        cautions += general
    else:
        leading = general
    if result.attrs.get("sample") == "train":
        cautions.append(note("These rows were fitted, so what is called held out is in-sample."))
        found.append(cautions[-1])
    kind, source = result.attrs["kind"], result.attrs.get("source")
    return Answer(
        f"{kind.capitalize()} of {source}" if source else f"Calibration {kind}",
        scope,
        [*map(worded, leading[:MOST_SENTENCES] if own else leading)],
        [*map(worded, cautions)],
        overview.of_data(result, found),
        [*map(worded, found)],
    )


def answer(result: xr.Dataset) -> Answer:
    return _of_study(result) if is_study(result) else _of_data(result)
