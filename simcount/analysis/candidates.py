"""The models that a check compares."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from simcount.config.models import ModelOptions
from simcount.config.schema import checked
from simcount.data.formula import Formula
from simcount.errors import InputError, suggestion
from simcount.families import FAMILIES

Candidates = str | Sequence[str] | Mapping[str, Any]
DEFAULT_MODELS = ("poisson", "negbin")


def _by_label(formula: Formula, exposure_term: str | None) -> dict[str, dict[str, Any]]:
    """Counts say little about which zeros are extra, so their chance is one constant. A hurdle
    alone decides every zero, so it needs all that the mean depends on."""
    offsets = [f"I({offset.text})" for offset in formula.offsets]
    terms = [
        replace(formula, offsets=(), grouping=None).right_hand_side,
        *offsets,
        *filter(None, [exposure_term]),
    ]
    return {name: {"family": name} for name, one in FAMILIES.items() if not one.underdispersed} | {
        "zero_inflated": {"family": "negbin", "zero_inflation": "1"},
        "hurdle": {"family": "negbin", "hurdle": " + ".join(terms)},
    }


def candidate_models(
    given: Candidates | None, formula: Formula, exposure: str | None, cluster: str | None
) -> dict[str, ModelOptions]:
    """From labels, or from a dict as in a config. They all have the check's own formula."""
    known = _by_label(formula, exposure and f"log(`{exposure}`)")
    given = DEFAULT_MODELS if given is None else [given] if isinstance(given, str) else given
    entries = given.items() if isinstance(given, Mapping) else [(label, label) for label in given]
    # Beside a random intercept, the check's cluster only says how to hold rows out.
    models, robust_by = {}, None if formula.grouping else cluster
    for label, entry in entries:
        if not isinstance(label, str) or not isinstance(entry, str | Mapping):
            raise InputError(f"models: expected a label or a dict of options, not {entry!r}.")
        if isinstance(entry, str) and entry not in known:
            raise InputError(f"models: {entry!r} is not known. {suggestion(entry, known)}")
        options = dict(known[entry] if isinstance(entry, str) else entry)
        own = str(options.pop("formula", formula.text))
        if own.split("~")[-1].split() != formula.text.split("~")[-1].split():
            raise InputError(f"models.{label}.formula: a check's models all have its own formula.")
        if options.setdefault("cluster", robust_by) != robust_by:
            raise InputError(f"models.{label}.cluster: give it to the check itself.")
        try:
            models[label] = checked(ModelOptions, options).with_random_intercept(formula.grouping)
        except InputError as error:
            raise InputError(f"models.{label}: {error}") from None
    if not models:
        raise InputError("models: name at least one.")
    return models
