"""A result's settings, in words."""

from typing import Any

import xarray as xr

from simcount.results.views import config_of, is_study, label, settings_of, varied


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        parts = (
            f"{key} ({_inline(entry)})" if isinstance(entry, dict) else f"{key} = {_inline(entry)}"
            for key, entry in value.items()
        )
        return ", ".join(parts)
    return ", ".join(map(_inline, value)) if isinstance(value, list) else label(value)


def design_of(result: xr.Dataset) -> dict[str, str]:
    if not is_study(result):
        return {
            key.replace("_", " "): _inline(value)
            for key, value in settings_of(result).items()
            if value is not None
        }
    config, at_most = config_of(result), "at most " if "hit_cap" in result else ""
    design = {
        "replicates": (
            f"{at_most}{result.attrs['replications']:,} in each cell, from seed "
            f"{result.attrs['seed']}"
        )
    }
    design |= {f"varied: {dim}": _inline(result[dim].values.tolist()) for dim in varied(result)}
    design |= {key: _inline(config[key]) for key in ("exclude", "precision") if config.get(key)}
    design |= {f"truth: {key}": _inline(value) for key, value in config["truth"].items()}
    design |= {
        f"{sample} sample": _inline(config[sample])
        for sample in ("train", "test")
        if config.get(sample)
    }
    for kind in ("model", "procedure", "own_statistic"):
        design |= {
            f"{kind.replace('_', ' ')}: {name}": _inline(spec)
            for name, spec in config.get(f"{kind}s", {}).items()
        }
    return design
