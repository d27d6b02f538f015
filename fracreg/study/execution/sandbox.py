"""A child process that carries out a worker's runs.

A crash, a time limit or a want of memory then ends only the child, and the worker knows exactly which run did it.
Dask would charge a worker's death to every task that it had been assigned.
"""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from typing import Any

import psutil

_THREADS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
"""The last is for Apple's Accelerate, which threadpoolctl cannot limit."""
_OWN_GROUP: dict[str, Any] = {
    "start_new_session": True,
    "creationflags": getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
}
"""On POSIX and on Windows: Ctrl-C at the terminal must reach only the command."""


class Sandbox:
    """The child, and its replies as they come."""

    def __init__(self) -> None:
        environment = (
            os.environ | dict.fromkeys(_THREADS, "1") | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        )
        # Dask's nanny sets the first of these low, which halves torch's speed. High values keep freed blocks for reuse.
        environment |= {"MALLOC_TRIM_THRESHOLD_": str(2**28), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
        command = [sys.executable, "-P", "-c", "from fracreg.study.execution.child import main; main()"]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, **_OWN_GROUP
        )
        self._python = self.process.pid
        """The process that computes. On Windows, a venv's python.exe only launches it."""
        self.replies: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self.process.stdout is not None
        with self.process.stdout as stream, contextlib.suppress(Exception):
            _, self._python = pickle.load(stream)
            while True:
                self.replies.put(pickle.load(stream))
        self.replies.put(("ended", self.process.wait()))

    def ask(self, request: Any) -> None:
        """Send a request. If the child has ended, its replies say so."""
        assert self.process.stdin is not None
        with contextlib.suppress(OSError, ValueError):
            pickle.dump(pickle.dumps(request), self.process.stdin)
            self.process.stdin.flush()

    def reply(self, seconds: float) -> tuple[str, Any] | None:
        """The next one, if it comes in time."""
        try:
            return self.replies.get(timeout=max(seconds, 0))
        except queue.Empty:
            return None

    def memory(self) -> int:
        """The bytes that the child holds."""
        try:
            return int(psutil.Process(self._python).memory_info().rss)
        except psutil.Error:
            return 0

    def close(self) -> None:
        """End the child and anything that it started."""
        assert self.process.stdin is not None
        with contextlib.suppress(OSError):
            os.killpg(self.process.pid, signal.SIGKILL) if hasattr(os, "killpg") else self.process.kill()
        self.process.wait()
        with contextlib.suppress(OSError):
            self.process.stdin.close()


class Cancelled(Exception):
    """The study has ended."""


class Pool:
    """The sandboxes of one study in this process."""

    def __init__(self) -> None:
        self._idle: list[Sandbox] = []
        self._all: set[Sandbox] = set()
        self._lock, self._closed = threading.Lock(), False

    def require_open(self) -> None:
        """Raise Cancelled if the study has ended."""
        if self._closed:
            raise Cancelled

    def take(self) -> Sandbox:
        """An idle sandbox, or a new one."""
        with self._lock:
            self.require_open()
            sandbox = self._idle.pop() if self._idle else Sandbox()
            self._all.add(sandbox)
        return sandbox

    def give(self, sandbox: Sandbox) -> None:
        """Hand back a sandbox that is still sound."""
        self._idle.append(sandbox)

    def discard(self, sandbox: Sandbox) -> None:
        """End a sandbox."""
        sandbox.close()
        with self._lock:
            self._all.discard(sandbox)

    def close(self) -> None:
        """End them all, busy or not."""
        with self._lock:
            self._closed = True
        for sandbox in list(self._all):
            self.discard(sandbox)


_POOLS: dict[str, Pool] = {}


def pool(token: str) -> Pool:
    """The pool of the study with this token."""
    return _POOLS.setdefault(token, Pool())


def close_pool(token: str) -> None:
    """End a study's processes here."""
    pool(token).close()
