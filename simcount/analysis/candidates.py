"""The models that a check compares."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from simcount.analysis.observed import Roles
from simcount.analysis.protocols import load
from simcount.config.models import ModelOptions
from simcount.config.schema import checked
from simcount.data.formula import Formula
from simcount.errors import InputError, suggestion
from simcount.families import FAMILIES

Candidates = str | Sequence[str] | Mapping[str, Any]

Parser = Callable[[str, bool, Collection[ModelOptions]], Roles]

DEFAULT_MODELS = ("poisson", "negbin", "nb1", "zero_inflated", "hurdle")
_WITH_RANDOM_INTERCEPT = ("poisson", "negbin")


@dataclass(frozen=True)
class Candidate:
    formula: Formula  # with any zero part
    options: ModelOptions | None
    uses_exposure: bool = True
    own: Any = None  # a user's model, in place of the options
    asked: bool = True  # whether the user named it

    @property
    def count_part(self) -> tuple[str, bool]:
        """Candidates that agree in this share one design."""
        return self.formula.right_hand_side, self.uses_exposure

    def described(self) -> dict[str, Any]:
        if self.options is None:
            return {"custom": type(self.own).__qualname__}
        entry = self.options.model_dump(exclude_defaults=True) | {"formula": self.count_part[0]}
        return entry if self.uses_exposure else entry | {"exposure": False}


def _by_label(formula: Formula, exposure_term: str | None) -> dict[str, dict[str, Any]]:
    """Counts say little about which zeros are extra, so their chance is one constant. A hurdle
    alone decides every zero, so it needs all that the mean depends on."""
    offsets = [f"I({offset.text})" for offset in formula.offsets]
    fixed = replace(formula, offsets=(), grouping=None).right_hand_side
    terms = [fixed, *offsets, *filter(None, [exposure_term])]
    return {name: {"family": name} for name, one in FAMILIES.items() if not one.underdispersed} | {
        "zero_inflated": {"family": "negbin", "zero_inflation": "1"},
        "hurdle": {"family": "negbin", "hurdle": " + ".join(terms)},
    }


def _candidate(
    entry: Any, roles: Roles, cluster: str | None, parse: Parser, few_zeros: bool
) -> Candidate:
    assert roles.formula.outcome
    if isinstance(entry, str):
        known = _by_label(roles.formula, roles.exposure and f"log(`{roles.exposure}`)")
        if entry not in known:
            raise InputError(f"{entry!r} is not known. {suggestion(entry, known)}")
        entry = known[entry] | ({"hurdle": "1"} if entry == "hurdle" and few_zeros else {})
    if hasattr(entry, "fit"):
        entry = {"custom": entry}
    if not isinstance(entry, Mapping):
        raise InputError(f"expected a label, a dict of options or a model, not {entry!r}.")
    if "custom" in entry:
        own = load(entry["custom"], entry.get("options", {}), "fit", allow_code=False)
        return Candidate(roles.formula, None, own=own)

    given = dict(entry)
    text, uses_exposure = given.pop("formula", roles.formula.text), given.pop("exposure", True)
    if not isinstance(text, str) or not isinstance(uses_exposure, bool):
        raise InputError("formula must be text, and exposure true or false.")
    if "~" not in text:
        text = f"{roles.formula.text.partition('~')[0]}~ {text}"
    # Beside a random intercept, the check's cluster only says how to hold rows out.
    grouping = parse(text, uses_exposure, []).formula.grouping
    robust_by = None if grouping else cluster
    if given.setdefault("cluster", robust_by) != robust_by:
        raise InputError("give the cluster to the check itself.")
    options = checked(ModelOptions, given).with_random_intercept(grouping)
    formula = parse(text, uses_exposure, [options]).variants[0]
    if formula.outcome is None or formula.outcome.key != roles.formula.outcome.key:
        raise InputError(f"its outcome must be the check's, {roles.formula.outcome.text!r}.")
    return Candidate(formula, options, uses_exposure)


def candidate_models(
    given: Candidates | None,
    roles: Roles,
    cluster: str | None,
    parse: Parser,
    few_zeros: bool = False,
) -> dict[str, Candidate]:
    """From labels, or from a dict as in a config. `parse` reads a formula as the check's was.

    With `few_zeros`, the default hurdle is a constant.
    """
    asked = given is not None
    if given is None:
        given = _WITH_RANDOM_INTERCEPT if roles.formula.grouping else DEFAULT_MODELS
    given = [given] if isinstance(given, str) else given
    entries = given.items() if isinstance(given, Mapping) else [(label, label) for label in given]
    models = {}
    for label, entry in entries:
        if not isinstance(label, str):
            raise InputError(f"models: give {label!r} a label, in a dict.")
        try:
            models[label] = replace(
                _candidate(entry, roles, cluster, parse, few_zeros), asked=asked
            )
        except InputError as error:
            raise InputError(f"models.{label}: {error}") from None
    if not models:
        raise InputError("models: name at least one.")
    return models
