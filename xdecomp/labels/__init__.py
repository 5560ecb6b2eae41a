"""Labels come off here on the way in, and go back on here on the way out."""

from . import fingerprints  # noqa: F401
from .alignment import aligned
from .axis import Axis, listing
from .convert import as_dataarray
from .fields import Dim, Variables, locate
from .fitted import Fitted
from .layout import Layout
from .namesakes import names_in
from .new_data import NewData, on_axes
from .offset import offset_values
from .opening import open_table
from .prepare import Missing, Prepared, prepare
from .rebuild import in_fitted_form, in_own_form
from .record import FORMAT, method_of, restored
from .table import Table
from .targets import numeric_values, observation_values, target_units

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
