"""The process in which a worker's runs happen. It reads requests and writes replies on its standard streams."""

import gc
import os
import pickle
import queue
import sys
import threading
from functools import cache
from typing import Any, BinaryIO


def _listen(stream: BinaryIO, requests: "queue.SimpleQueue[bytes]") -> None:
    """The stream closes when the worker ends, however it ends, and this process goes with it."""
    try:
        while True:
            requests.put(pickle.load(stream))
    finally:
        if hasattr(os, "killpg"):
            os.killpg(0, 9)
        os._exit(0)


def main() -> None:
    """Serve until the worker goes."""
    # Whatever a plugin prints or reads must not touch the two streams.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def send(kind: str, content: Any) -> None:
        try:
            pickle.dump((kind, content), outgoing)
            outgoing.flush()
        except OSError:  # The worker has gone, and `_listen` is about to end this process.
            threading.Event().wait()

    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(incoming, requests), daemon=True).start()
    send("started", os.getpid())
    gc.set_threshold(20_000)
    import scipy.linalg
    import scipy.special  # noqa: F401  Nearly every run needs these, and the cluster is still starting.

    from fracreg.study.execution.steps import carry_out

    while True:
        try:
            steps, grids, code = pickle.loads(requests.get())
            if problem := _differences(code):
                send("refused", problem)
                continue
            if not steps:
                send("ready", None)
            for step in steps:
                send("done", carry_out(step, grids, send))
        except Exception as error:
            send("refused", f"{type(error).__name__}: {error}")
        sys.stdout.flush()


@cache
def _digest(package: str) -> str:
    from fracreg.study.results.fingerprint import package_digest

    try:
        return package_digest(package)
    except (Exception, SystemExit):
        return ""


def _differences(code: dict[str, str]) -> str:
    """How this process's packages differ from the client's, which have the given hashes."""
    unequal = [name for name, digest in code.items() if _digest(name) != digest]
    return ", ".join(f"{name} is {'different' if _digest(name) else 'missing'}" for name in unequal)
