"""A griffe extension: methods get their docstrings from the imported function, shared arguments included."""

from typing import Any

import griffe


class RuntimeDocstrings(griffe.Extension):
    def on_function_instance(self, *, func: griffe.Function, **_: Any) -> None:
        if func.docstring and any(
            "shared_arguments" in str(decorator.value) for decorator in func.decorators
        ):
            func.docstring.value = griffe.dynamic_import(func.path).__doc__
