"""Labels come off here on the way in, and go back on here on the way out."""

from .applying.fitted import Fitted
from .applying.new_data import NewData, on_axes
from .applying.rebuild import in_fitted_form, in_own_form
from .axis import Axis, listing
from .convert import as_dataarray
from .fitting.opening import open_table
from .fitting.prepare import Missing, Prepared, prepare
from .matching.alignment import aligned
from .matching.namesakes import names_in
from .matching.offset import offset_values
from .matching.targets import numeric_values, observation_values, target_units
from .reading import fingerprints  # noqa: F401
from .reading.fields import Dim, Variables, locate
from .recording.layout import Layout
from .recording.record import FORMAT, method_of, restored
from .table import Table

__all__ = [
    "FORMAT",
    "Axis",
    "Dim",
    "Fitted",
    "Layout",
    "Missing",
    "NewData",
    "Prepared",
    "Table",
    "Variables",
    "aligned",
    "as_dataarray",
    "in_fitted_form",
    "in_own_form",
    "listing",
    "locate",
    "method_of",
    "names_in",
    "numeric_values",
    "observation_values",
    "offset_values",
    "on_axes",
    "open_table",
    "prepare",
    "restored",
    "target_units",
]
