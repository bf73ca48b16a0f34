"""From fits to forecasts: one module for each kind of procedure."""

from simcount.config.models import BuiltIn
from simcount.models.base import Fitted
from simcount.procedures.base import Forecaster
from simcount.procedures.bootstrap import BootstrapForecaster
from simcount.procedures.calibrated import CalibratedForecaster
from simcount.procedures.conformal import ConformalForecaster
from simcount.procedures.draws import DrawsForecaster
from simcount.procedures.integrated import IntegratedForecaster, JointIntegratedForecaster
from simcount.procedures.mixed import MixedIntegratedForecaster, refuse_unless_suited
from simcount.streams import Streams

_KINDS: dict[str, type[Forecaster]] = {
    "plugin": Forecaster,
    "draws": DrawsForecaster,
    "integrated": IntegratedForecaster,
    "bootstrap": BootstrapForecaster,
    "calibrated": CalibratedForecaster,
    "conformal": ConformalForecaster,
}


def prepare(spec: BuiltIn, fits: Fitted, streams: Streams) -> Forecaster:
    """Do a procedure's work on valid fits, so that it is ready to forecast any rows."""
    refuse_unless_suited(spec, fits.options)
    if spec.kind == "integrated" and fits.options.grouping:
        return MixedIntegratedForecaster(spec, fits, streams)
    if spec.kind == "integrated" and not fits.options.has_one_size:
        return JointIntegratedForecaster(spec, fits, streams)
    return _KINDS[spec.kind](spec, fits, streams)
