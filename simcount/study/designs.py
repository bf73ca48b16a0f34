"""Whether a formula can be evaluated on what a truth will draw."""

import itertools

import numpy as np

from simcount.config.population import EXPOSURE
from simcount.data.columns import Labels
from simcount.data.design import Design
from simcount.data.expressions import FACTOR_FUNCTIONS, Expression, Learnt
from simcount.data.formula import Formula
from simcount.errors import InputError, refuse_unknown
from simcount.truth.sample import Truth


def check_columns(expression: Expression, truth: Truth, labelled: bool) -> None:
    opening = f"the term {expression.text!r} has no covariate"
    refuse_unknown(expression.variables, truth.example, opening)
    if labelled and not truth.discrete.issuperset(expression.variables):
        value = (
            expression.argument() if expression.function in FACTOR_FUNCTIONS else expression
        ).evaluate(truth.example)
        if not isinstance(value, Labels) and np.asarray(value).dtype != bool:
            raise InputError(
                f"{expression.text} needs levels that are known in advance: a categorical or "
                "bernoulli covariate, a table's column, or a condition such as x > 0."
            )


def plan_design(formula: Formula, truths: dict[str, Truth]) -> Design:
    for truth, own in itertools.product(truths.values(), filter(None, [formula, formula.zero])):
        for part in (*own.factors.values(), *own.offsets):
            check_columns(part, truth, part.function in FACTOR_FUNCTIONS)
    design, learnt = Design.plan(formula, truths["train"].example), Learnt()
    for truth, planned in itertools.product(truths.values(), filter(None, [design, design.zero])):
        exposure = np.ones(truth.example[EXPOSURE].shape)
        planned.matrix(truth.example, exposure.shape, learnt)
        planned.formula.exposure(truth.example, exposure)
    return design
