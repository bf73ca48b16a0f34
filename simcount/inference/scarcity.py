"""Whether a fit lies outside the designs on which its intervals and tests have been validated."""

import numpy as np

from simcount.errors import counted
from simcount.models.base import Fitted

FEWEST_ROWS, FEWEST_CLUSTERS = 12, 5
FEWEST_JOINT_ROWS = 40  # with a zero part, or a size that follows the mean
ROWS_PER_TERM, EVENTS_PER_TERM = 4, 8
SMALLEST_SIZE = 0.3


def too_little(fits: Fitted) -> str | None:
    """A sentence on what the first fit lacks, if it lacks anything."""
    exposed, terms = fits.rows.exposure[0] > 0, fits.terms
    rows, events, lacks = int(exposed.sum()), int(fits.y[0].sum()), []
    one_size = fits.options.has_one_size or fits.options.grouping
    fewest = FEWEST_ROWS if one_size else FEWEST_JOINT_ROWS
    for_terms = f"for {counted(terms, 'term')}"
    if rows < (needed := max(fewest, ROWS_PER_TERM * terms)):
        lacks.append(f"{counted(rows, 'row')} {for_terms}, where it takes {needed:,}")
    elif one_size and rows < ROWS_PER_TERM * SMALLEST_SIZE * terms * fits.estimates.dispersion[0]:
        lacks.append(f"{counted(rows, 'row')} {for_terms} with so small a size")
    if events < (needed := EVENTS_PER_TERM * terms):
        lacks.append(f"{counted(events, 'event')} {for_terms}, where it takes {needed:,}")
    if fits.rows.cluster is not None:
        clusters = len(np.unique(fits.rows.cluster[0, exposed]))
        if clusters < FEWEST_CLUSTERS:
            lacks.append(f"{counted(clusters, 'cluster')}, where it takes {FEWEST_CLUSTERS}")
    if not lacks:
        return None
    return f"These figures rest on too little data to be trusted: {'; '.join(lacks)}."
