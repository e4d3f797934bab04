"""The watcher's log: a time-stamped line for each event, as text or JSON. Troubles go to standard error."""

from __future__ import annotations

import datetime
import json
import logging
import sys

from pcadtool.batch.events import Event
from pcadtool.cli.terminal import printable


class _Formatter(logging.Formatter):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        event = record.msg
        assert isinstance(event, Event)
        time = datetime.datetime.fromtimestamp(record.created).astimezone().isoformat(timespec="seconds")
        if self._as_json:
            fields = {name: value for name, value in vars(event).items() if name != "kind"}
            return json.dumps({"time": time, "level": record.levelname, "event": event.kind} | fields)
        text = ": ".join(filter(None, (event.kind, event.folder or event.case, event.message)))
        score = "" if event.score is None else f" (score {event.score:.2f})"
        return printable(f"{time} {record.levelname} {text}{score}")


class Log:
    def __init__(self, *, as_json: bool) -> None:
        self._logger = logging.Logger("pcadtool.watch")  # outside the tree of loggers, so no other handler repeats it
        news, troubles = logging.StreamHandler(sys.stdout), logging.StreamHandler(sys.stderr)
        news.addFilter(lambda record: record.levelno < logging.WARNING)
        troubles.setLevel(logging.WARNING)
        for handler in (news, troubles):
            handler.setFormatter(_Formatter(as_json=as_json))
            self._logger.addHandler(handler)

    def write(self, event: Event) -> None:
        # The command switches logging off, since libraries quote headers. `handle` is not subject to that.
        self._logger.handle(logging.LogRecord(self._logger.name, event.level, "", 0, event, None, None))
