"""The scheduler's part in a study: a page on Dask's dashboard. It rests on Dask's internals, so it fails softly."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from importlib.resources import files
from typing import Any

from distributed import Client, SchedulerPlugin
from tornado.web import RequestHandler

from fracreg.study.execution.tasks import PROGRESS_TOPIC, STUDY_TOPIC
from fracreg.study.runs.records import Record

PAGE = "fracreg"
RUN_TOPIC = "fracreg-runs"
_CURVES, _POINTS = 4, 60
"""The loss curves in one update, and the points in each. More could not be told apart."""


class _Page(RequestHandler):
    def get(self) -> None:
        self.write(files(__package__).joinpath("dashboard.html").read_text(encoding="utf-8"))


class _Events(RequestHandler):
    def initialize(self, scheduler: Any) -> None:
        self.scheduler = scheduler

    def get(self) -> None:
        topics = (PROGRESS_TOPIC, RUN_TOPIC)
        events = {topic: [message for _, message in self.scheduler.get_events(topic)] for topic in topics}
        self.set_header("Content-Type", "application/json")
        self.write(json.dumps(json.loads(json.dumps(events), parse_constant=lambda _: None)))


class _Forgetful(SchedulerPlugin):
    """Drops a study's events once they are passed on. Dask would keep a thousand for each study, for ever."""

    def __init__(self, scheduler: Any) -> None:
        self.scheduler = scheduler

    def log_event(self, topic: str, msg: Any) -> None:
        if topic.startswith(STUDY_TOPIC):
            self.scheduler._broker.truncate(topic)


def _install(dask_scheduler: Any) -> str:
    """Add the page, once for each scheduler. Gives the path that `--dashboard-prefix` puts before every page."""
    server = dask_scheduler.http_application
    bokeh: Any = next((each for each in server.applications if hasattr(each, "app_paths")), None)
    prefix = bokeh.prefix if bokeh else ""
    if PAGE not in dask_scheduler.plugins:
        dask_scheduler.add_plugin(_Forgetful(dask_scheduler), name=PAGE)
        path = f"{prefix}/{PAGE}"
        server.add_handlers(".*", [(path, _Page), (f"{path}.json", _Events, {"scheduler": dask_scheduler})])
        with suppress(Exception):  # A link among the dashboard's tabs, whose list all schedulers of a process share.
            pages = bokeh.applications["/status"].application.handlers[0]._func.args[1]["pages"]
            if PAGE not in pages:
                pages.append(PAGE)
    return prefix


class LivePage:
    """Feeds the page from the client."""

    def __init__(self, client: Client, title: str, total: int, token: str) -> None:
        self.client, self.header = client, {"title": title, "total": total, "study": token}
        self.links = ""
        """The addresses, in words."""
        with suppress(Exception):
            self.links = f"Dashboard: {client.dashboard_link}"
        with suppress(Exception):
            prefix = client.run_on_scheduler(_install)
            root = client.dashboard_link.removesuffix("/status").removesuffix(prefix) + prefix
            self.links = f"Dashboard: {root}/status\nProgress, losses and errors: {root}/{PAGE}"

    def update(self, counts: Mapping[str, int], records: Mapping[str, Record]) -> None:
        """Show newly finished runs, given by name."""
        runs = []
        for index, (name, record) in enumerate(records.items()):
            error = record.get("max_error", record.get("error_estimate"))
            runs.append({"run": name, "status": record["status"], "error": error, "seconds": record.get("seconds")})
            if "loss_history" in record and index < _CURVES:
                losses = record["loss_history"].values
                steps = range(0, len(losses), math.ceil(len(losses) / _POINTS))
                runs[-1]["points"] = [
                    (step * record["loss_stride"], float(losses[step])) for step in (*steps, len(losses) - 1)
                ]
        self.client.log_event(RUN_TOPIC, self.header | {"counts": dict(counts), "runs": runs})
