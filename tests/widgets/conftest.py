import logging
import sys
from types import ModuleType

import param
import pytest

from tests.widgets.reading import cancer


@pytest.fixture(autouse=True)
def no_complaints():
    """HoloViews and Bokeh log a wrong option or a broken model, and carry on."""
    records = []
    handler = logging.Handler(logging.WARNING)
    handler.emit = lambda record: records.append(record.getMessage())
    loggers = param.parameterized.get_logger(), logging.getLogger("bokeh")
    for logger in loggers:
        logger.addHandler(handler)
    yield
    for logger in loggers:
        logger.removeHandler(handler)
    assert not records


@pytest.fixture
def variables(monkeypatch):
    """The user's variables, in which an explorer looks for names."""
    monkeypatch.setitem(sys.modules, "__main__", main := ModuleType("__main__"))
    return vars(main)


@pytest.fixture
def explore(variables):
    opened = []
    variables["cancer"] = cancer()

    def start(*arguments, data=None, **options):
        opened.append((cancer() if data is None else data).decomp.explore(*arguments, **options))
        return opened[-1]

    yield start
    for explorer in opened:
        explorer.close()
