"""What the classes that stand in for arrays share."""

from typing import cast

from simcount.arrays import Floats


class StandsIn:
    # Numpy then leaves `array @ self` and `array * self` to us, and refuses other arithmetic.
    __array_ufunc__ = None

    @property
    def as_array(self) -> Floats:
        """Itself, with the type that the code which it is passed to expects."""
        return cast(Floats, self)
