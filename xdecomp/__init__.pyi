from . import datasets as datasets
from . import sklearn as sklearn
from .accessor import load_ipython_extension as load_ipython_extension
from .accessor import plot_losses as plot_losses
from .accessor import plot_schedule as plot_schedule
from .api.cur import cur as cur
from .api.cv_fsa import cv_fsa as cv_fsa
from .api.dcur import dcur as dcur
from .api.fsa import fsa as fsa
from .api.fsa_functions import fsa_losses as fsa_losses
from .api.fsa_functions import fsa_schedule as fsa_schedule
from .api.gpower import gpower as gpower
from .api.gpower import gpower_path as gpower_path
from .api.stability import stability as stability
from .api.supsvd import supsvd as supsvd
from .api.var_exp import var_exp as var_exp
from .io import open_sparse as open_sparse
from .io import read_svmlight as read_svmlight
from .io import to_sparse_zarr as to_sparse_zarr
from .labels import as_dataarray as as_dataarray
from .runtime import Cancelled as Cancelled
from .runtime import ConvergenceWarning as ConvergenceWarning
from .runtime import Reuse as Reuse
from .runtime import State as State
from .runtime import set_options as set_options

__version__: str
