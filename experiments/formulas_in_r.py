"""Draw formulas at random, and store what R's glm forecasts from each, for the tests to match.

python experiments/formulas_in_r.py [--formulas 400] [--seed 0] [--rscript Rscript] [--out DIR]
"""

import argparse
import random
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

HERE = Path(__file__).parent
# A formula takes each column in one form only, so that few are collinear.
FORMS = [
    [
        "x",
        "I(x^2)",
        "I(-x^2 + 2^-1 * x)",
        "log(x + 1)",
        "scale(x)",
        "scale(x, FALSE)",
        "scale(x, center=3, scale=FALSE)",
        "scale(x, center=2, scale=4)",
        "poly(x, 2)",
        "poly(x, 2, raw=T)",
        "ns(x, df=2)",
        "ns(x, knots=c(3, 6), Boundary.knots=c(1, 9))",
        "ns(x, df=3, Boundary.knots=c(2, 8))",
        "ns(x, knots=c(5, 5))",
        "ns(x, 3, intercept=TRUE)",
        "bs(x, df=3, degree=2)",
        "bs(x, df=3, degree=1, Boundary.knots=c(1, 8))",
        "I(x > 4)",
        "pmin(x, 5)",
    ],
    ["t", "sqrt(t)", "ns(t, df=3)", "bs(t, df=3, degree=1)", "ns(10 - t, 3)", "I(!t > 1)"],
    ["g", "relevel(g, ref='q')", "factor(g, c('r', 'p', 'q'))", "I(g == h)", "I('p' != g)"],
    ["k", "factor(k)", "as.factor(k)", "I(k %in% c(1, 3))", "I((k == 1) + (k < 3))"],
    ["b", "factor(b)", "I(!b)", "I(b & h %in% c('p', 'r'))", "I(b | h == 'q' & z > 0)"],
    ["z", "exp(z / 2)", "abs(z)"],
]
OPERATORS = [" + "] * 6 + [":", ":", " * ", " * ", " / ", " %in% ", " - "]


def rows(seed: int) -> pd.DataFrame:
    """The last three have no count, and two of them lie outside the others' range."""
    rng, n = np.random.default_rng(seed), 403
    frame = pd.DataFrame(
        {
            "x": np.r_[rng.uniform(0, 10, n - 3).round(1), -0.5, 4.2, 11],
            # So many are 0 that a knot falls on the boundary.
            "t": np.r_[rng.uniform(-6, 9, n - 3).clip(0).round(1), 0, 0.3, 9.5],
            "z": rng.normal(size=n).round(1),
            "g": rng.choice(list("pqr"), n),
            "h": rng.choice(list("pqr"), n),
            "k": rng.integers(1, 4, n),
            "b": rng.choice(["TRUE", "FALSE"], n),
        }
    )
    counts = rng.poisson(np.exp(2.5 + 0.3 * np.sin(frame.x) + 0.2 * (frame.g == "q")))
    return frame.assign(y=pd.array([*counts[:-3], None, None, None], "Int64"))


def _terms(rng: random.Random, forms: list[str], operands: int) -> str:
    if operands == 1:
        return rng.choice(forms)
    first = rng.randint(1, operands - 1)
    text = _terms(rng, forms, first) + rng.choice(OPERATORS) + _terms(rng, forms, operands - first)
    return rng.choice([text, text, text, f"({text})", f"({text})", f"({text})^2"])


def formula(rng: random.Random) -> str:
    forms = [rng.choice(own) for own in rng.sample(FORMS, rng.randint(2, 4))]
    start = rng.choice([""] * 6 + ["0 + ", "-1 + ", "1 + "])
    end = rng.choice([""] * 8 + [" - 1", " + 0", " + 1", " + offset(z / 10)"])
    return f"y ~ {start}{_terms(rng, forms, rng.randint(1, 5))}{end}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--formulas", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--out", type=Path, default=HERE.parent / "tests/reference/formulas")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    rows(arguments.seed).to_csv(arguments.out / "rows.csv", index=False)
    rng = random.Random(arguments.seed)
    formulas = [f"y ~ {start}{form}" for own in FORMS for form in own for start in ("", "0 + ")]
    formulas += [formula(rng) for _ in range(arguments.formulas - len(formulas))]
    with tempfile.TemporaryDirectory() as folder:
        (listed := Path(folder, "formulas")).write_text("\n".join(formulas) + "\n")
        command = [arguments.rscript, HERE / "formulas_in_r.R", arguments.out / "rows.csv", listed]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    answers = pd.DataFrame(
        [line.split() for line in printed.splitlines()],
        pd.Index(formulas, name="formula"),
        ["status", "log_mean_1", "log_mean_2", "log_mean_3"],
    )
    answers.to_csv(arguments.out / "answers.csv")


if __name__ == "__main__":
    main()
