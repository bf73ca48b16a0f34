"""Shipped configs beside the figures that their authors published."""

import tomllib

import simcount
from tests.support import ROOT, assert_near


def run(name, model, exclude):
    config = tomllib.loads((ROOT / "configs" / f"{name}.toml").read_text(encoding="utf-8"))
    models = {label: config["models"][label] for label in model}
    return simcount.run(config | {"models": models, "exclude": exclude}, replications=1000)


def test_firths_bias_and_the_share_separated():
    result = run("firth", ["likelihood", "firth_wald"], "$rate_ratio != 0.25").sel(rate_ratio=0.25)
    assert_near(result, "bias", 0.339, model="firth_wald", term="x1")
    assert abs(result.fits.sel(model="likelihood", status="separated") - 511) < 4 * 16


def test_the_power_of_a_trial():
    result = run("trial", ["wald"], "$design != 'frequent'").sel(design="frequent", term="arm")
    assert_near(result, "power", 0.910, rate_ratio=0.7)
    assert_near(result, "power", 0.05, rate_ratio=1)
