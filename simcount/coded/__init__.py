"""Designs with large factors, held as codes so that time and memory follow the rows.

No row has two levels of one factor, so in any cross-product x W x' the largest factor's block is
diagonal. Such a matrix is an `Arrow`, and its inverse has a `Root` of the same size. `Coded`,
`Root` and `Arrow` stand in for the arrays that they would be, as far as simcount uses those, and
models/algebra.py has the few operations that are not written with `@`.
"""

from simcount.coded.arrow import Arrow, Layout
from simcount.coded.matrix import Coded
from simcount.coded.root import Root
from simcount.coded.whitened import Whitened

__all__ = ["Arrow", "Coded", "Layout", "Root", "Whitened"]
