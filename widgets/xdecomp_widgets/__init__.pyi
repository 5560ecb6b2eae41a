from .explorers import Explorer as Explorer
from .explorers import explore as explore
from .notebook import load_backend as load_backend
from .plots import Plots as Plots
from .plots import plot_losses as plot_losses
from .plots import plot_schedule as plot_schedule
