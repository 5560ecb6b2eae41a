import logging

import param
import pytest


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
