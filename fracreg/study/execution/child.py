"""The process in which a worker's runs happen. It reads requests and writes replies on its standard streams."""

import gc
import os
import pickle
import queue
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, BinaryIO

Send = Callable[[str, Any], None]
_PROGRESS_SECONDS = 0.5


def _listen(stream: BinaryIO, requests: "queue.SimpleQueue[bytes]") -> None:
    """The stream closes when the worker ends, however it ends, and this process goes with it."""
    try:
        while True:
            requests.put(pickle.load(stream))
    finally:
        if hasattr(os, "killpg"):
            os.killpg(0, 9)
        os._exit(0)


def reporter(send: Send) -> Callable[[int, float], None]:
    """A progress callback that passes its points on twice a second."""
    points, due = [], time.monotonic() + _PROGRESS_SECONDS

    def progress(step: int, loss: float) -> None:
        nonlocal points, due
        points.append((int(step), float(loss)))
        if time.monotonic() > due:
            send("progress", points[:: len(points) // 20 + 1])
            points, due = [], time.monotonic() + _PROGRESS_SECONDS

    return progress


def main() -> None:
    """Serve until the worker goes."""
    # Whatever a plugin prints or reads must not touch the two streams.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(incoming, requests), daemon=True).start()
    gc.set_threshold(20_000)
    import scipy.linalg
    import scipy.special  # noqa: F401  Nearly every run needs these, and the cluster is still starting.

    from fracreg.study.execution.steps import carry_out

    def send(kind: str, content: Any) -> None:
        pickle.dump((kind, content), outgoing)
        outgoing.flush()

    while True:
        try:
            steps, grids, code = pickle.loads(requests.get())
            if problem := differences(code):
                send("refused", problem)
                continue
            if not steps:
                send("ready", None)
            for step in steps:
                send("done", carry_out(step, grids, send))
        except Exception as error:
            send("refused", f"{type(error).__name__}: {error}")
        sys.stdout.flush()


_seen: dict[str, str] = {}


def differences(code: dict[str, str]) -> str:
    """How this process's packages differ from the client's, which have the given hashes."""
    from fracreg.study.results.fingerprint import package_digest

    for name in code.keys() - _seen.keys():
        try:
            _seen[name] = package_digest(name)
        except (Exception, SystemExit):
            _seen[name] = ""
    return ", ".join(
        f"{name} is {'different' if _seen[name] else 'missing'}" for name in code if _seen[name] != code[name]
    )
