"""Things that travel between processes as bytes."""

import pickle
from typing import Any, Generic, TypeVar

import cloudpickle

Content = TypeVar("Content")


class Sealed(Generic[Content]):
    """Something that is unpickled only by whoever opens it.

    Dask then does not search it, and a notebook's classes are never rebuilt in the process that defined them.
    """

    def __init__(self, content: Content) -> None:
        self._content: Content | None = content
        self._bytes = b""

    def __getstate__(self) -> dict[str, Any]:
        self._bytes = self._bytes or cloudpickle.dumps(self._content)
        return {"_content": None, "_bytes": self._bytes}

    def open(self) -> Content:
        """The content."""
        content: Content = pickle.loads(self._bytes) if self._content is None else self._content
        return content
