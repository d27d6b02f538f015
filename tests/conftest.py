import gc
import os

import pytest
from hypothesis import settings

os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


def pytest_collection_finish():
    """Every full collection would walk all of torch and of the test modules again."""
    gc.freeze()


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Every test works in a folder of its own, and leaves the registry as it found it."""
    from fracreg.registry import registry

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry(), "entries", list(registry().entries))


@pytest.fixture
def command(capsys):
    """Run the command line in this process. Gives the exit status and all that was printed."""
    from fracreg.cli import main

    def run(*arguments):
        status = main([str(each) for each in arguments])
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run
