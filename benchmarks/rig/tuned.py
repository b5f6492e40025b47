"""Gives the other contenders the event loop and the garbage collector's settings that hotplug's processes have."""

import gc
from collections.abc import Coroutine
from typing import Any, TypeVar

import uvloop

_T = TypeVar("_T")


def run(main: Coroutine[Any, Any, _T]) -> _T:
    # Repeated from hotplug.cli.servers, since the peers' environment has no hotplug.
    gc.freeze()
    gc.set_threshold(5_000, 3, 3)
    return uvloop.run(main)
