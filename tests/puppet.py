"""A plugin whose solver misbehaves on request, and notes each run that it begins."""

import ctypes
import os
import sys
import time

import numpy as np

from fracreg.api import PiecewiseSolution, Solver, hookimpl


class Puppet(Solver):
    """Its answer is a line that depends on the seed."""

    name = "puppet"
    trains = False
    faults: dict[str, str] = {}
    pause: float = 0
    log: str = os.devnull

    def solve(self, problem, context):
        with open(self.log, "a") as log:
            print(context.seed, os.getpid(), file=log)
        time.sleep(self.pause)
        hoard = []
        match self.faults.get(str(context.seed)):
            case "raise":
                raise ZeroDivisionError("as asked")
            case "exit":
                sys.exit(3)
            case "abort":
                os._exit(7)
            case "segfault":
                ctypes.string_at(0)
            case "hang":
                time.sleep(600)
            case "hoard":
                while len(hoard) < 100:
                    hoard.append(np.ones(2_000_000))
                    time.sleep(0.01)
        return PiecewiseSolution.interpolate(
            problem, [np.array(problem.axes[0][1:])], {"y": np.array([1.0, context.seed])}
        )


@hookimpl
def fracreg_solvers():
    return [Puppet]
