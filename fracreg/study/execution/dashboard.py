"""A page of live losses and errors on the Dask dashboard. It rests on Dask's internals, so it fails softly."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from importlib.resources import files
from typing import Any

from distributed import Client
from tornado.web import RequestHandler

from fracreg.study.execution.tasks import LOSS_TOPIC
from fracreg.study.runs.records import Record

PAGE = "fracreg"
RUN_TOPIC = "fracreg-runs"
_CURVES = 4


class _Page(RequestHandler):
    def get(self) -> None:
        self.write(files(__package__).joinpath("dashboard.html").read_text(encoding="utf-8"))


class _Events(RequestHandler):
    def initialize(self, scheduler: Any) -> None:
        self.scheduler = scheduler

    def get(self) -> None:
        events = {
            topic: [message for _, message in self.scheduler.get_events(topic)] for topic in (LOSS_TOPIC, RUN_TOPIC)
        }
        self.set_header("Content-Type", "application/json")
        self.write(json.dumps(json.loads(json.dumps(events), parse_constant=lambda _: None)))


def _install(dask_scheduler: Any) -> None:
    routes = [(f"/{PAGE}", _Page), (f"/{PAGE}.json", _Events, {"scheduler": dask_scheduler})]
    dask_scheduler.http_application.add_handlers(".*", routes)
    with suppress(Exception):  # A link among the dashboard's tabs.
        bokeh = next(each for each in dask_scheduler.http_application.applications if hasattr(each, "app_paths"))
        pages = bokeh.applications["/status"].application.handlers[0]._func.args[1]["pages"]
        pages += [PAGE] * (PAGE not in pages)


class LivePage:
    """Feeds the page from the client."""

    def __init__(self, client: Client, title: str, total: int, token: str) -> None:
        self.client, self.header = client, {"title": title, "total": total, "study": token}
        try:
            client.run_on_scheduler(_install)
            self.address: str | None = f"{client.dashboard_link.removesuffix('status')}{PAGE}"
        except Exception:
            self.address = None

    def update(self, counts: Mapping[str, int], records: Mapping[str, Record]) -> None:
        """Show newly finished runs, given by name."""
        runs = []
        for index, (name, record) in enumerate(records.items()):
            error = record.get("max_error", record.get("error_estimate"))
            runs.append({"run": name, "status": record["status"], "error": error, "seconds": record.get("seconds")})
            if "loss_history" in record and index < _CURVES:
                losses = record["loss_history"].values
                steps = range(0, len(losses), math.ceil(len(losses) / 60))
                runs[-1]["points"] = [
                    (step * record["loss_stride"], float(losses[step])) for step in (*steps, len(losses) - 1)
                ]
        if self.address:
            self.client.log_event(RUN_TOPIC, self.header | {"counts": dict(counts), "runs": runs})
