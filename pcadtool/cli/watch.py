"""Run `detect` on whatever arrives in INBOX, which is never changed. A study is taken once its files have been
still for the settle time. One that lacks a series or slice waits, and is reported when the wait is over. Each
event is logged once; with --once and nothing to do, nothing is. Runs may overlap or be killed.
What describes one case, such as a slide's patient or a PSA, comes from a cohort CSV that is put into INBOX."""

from __future__ import annotations

import argparse
import json
import logging
import signal
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from pcadtool.batch.events import Event, of_start
from pcadtool.cli import options
from pcadtool.cli.log import Log
from pcadtool.cli.terminal import print_table, report
from pcadtool.errors import PcadError, UsageError

if TYPE_CHECKING:
    from pcadtool.batch.watcher import Watcher

SUMMARY = "detect on whatever arrives in a folder"
EXAMPLES = """\
pcadtool watch inbox/ -o out/ --once
pcadtool watch inbox/ -o out/ --settle 120 --send https://pacs.example.org/dicom-web
pcadtool watch --config watch.toml --status --find ACCESSION
pcadtool watch --config watch.toml --check --prometheus pcadtool.prom"""
_COMMA_LISTS = ("export", "send_only")
_OF_ONE_CASE = ("patient", "accession", "specimen", "psa", "age", "treated", "biopsy_site", "cores", "probability")


class _OfOneCase(argparse.Action):
    def __call__(self, *_: object, **__: object) -> None:
        raise UsageError(_describes_one_case(self.dest))


def _describes_one_case(column: str) -> str:
    return (
        f"--{column.replace('_', '-')} describes one case, and would label all that arrive; "
        f"put a cohort CSV with a `{column}` column into the inbox"
    )


def configure(parser: argparse.ArgumentParser) -> None:
    seconds = options.number(float, 0)
    parser.add_argument("inbox", nargs="?", type=Path, metavar="INBOX", help="the folder that studies arrive in")
    options.add_output(parser, required=False)
    parser.add_argument("--once", action="store_true", help="look once and exit, for cron; else poll until SIGTERM")
    parser.add_argument(
        "--settle",
        type=seconds,
        default=60.0,
        metavar="SECONDS",
        help="how long a study must be unchanged (default: 60)",
    )
    parser.add_argument(
        "--wait",
        type=seconds,
        default=3600.0,
        metavar="SECONDS",
        help="how long a study may stay incomplete, or for --check unsent (default: 3600)",
    )
    parser.add_argument(
        "--poll",
        type=options.number(float, 0.1, 86400),
        default=10.0,
        metavar="SECONDS",
        help="the time between looks (default: 10)",
    )
    parser.add_argument(
        "--retry", nargs="*", metavar="CASE", help="run or send these cases again now, or all failed and unsent ones"
    )
    parser.add_argument(
        "--reviews",
        type=Path,
        metavar="FOLDER",
        help="sign the edits that readers save there; whoever can write can sign",
    )
    parser.add_argument(
        "--log-format", choices=("text", "json"), default="text", help="of the log's lines (default: text)"
    )
    asking = parser.add_mutually_exclusive_group()
    asking.add_argument("--status", action="store_true", help="list waiting, done, failed and unsent cases, and exit")
    asking.add_argument(
        "--check", action="store_true", help="print a line for each trouble; exit 0 only if there is none"
    )
    parser.add_argument(
        "--find", metavar="ID", help="list only the cases of this patient identifier or accession number"
    )
    parser.add_argument("--json", action="store_true", help="print the status as JSON")
    parser.add_argument(
        "--max-silence",
        type=seconds,
        default=300.0,
        metavar="SECONDS",
        help="for --check: how long ago the last look may be (default: 300)",
    )
    parser.add_argument(
        "--min-free",
        type=options.number(float, 0),
        default=1.0,
        metavar="GB",
        help="for --check: the room that the disk needs (default: 1)",
    )
    parser.add_argument(
        "--prometheus", type=Path, metavar="FILE", help="for --check: also write this Prometheus text file"
    )
    parser.add_argument("--config", type=Path, metavar="TOML", help="read options from a file; the command line wins")
    options.add_detection(parser)
    options.add_threshold(parser)
    for name in _OF_ONE_CASE:
        option, hidden = f"--{name.replace('_', '-')}", argparse.SUPPRESS
        parser.add_argument(option, action=_OfOneCase, nargs="?", default=hidden, help=hidden)


def run(arguments: argparse.Namespace) -> int:
    from pcadtool.batch.watcher import Watcher
    from pcadtool.cli.cases import executor_of, job_of

    if arguments.prometheus and not arguments.check:
        raise UsageError("--prometheus goes with --check")
    arguments = _with_config(arguments)
    lists = arguments.status or arguments.find is not None
    if arguments.out is None or (arguments.inbox is None and not lists and not arguments.check):
        raise UsageError("give INBOX and -o OUT, on the command line or in --config")
    if (arguments.json and not lists) or (lists and arguments.check):
        raise UsageError("--json and --find go with --status; for a log in JSON, give --log-format json")
    if lists:
        return _status(arguments.out, arguments.find or "", as_json=arguments.json)
    if arguments.check:
        return _check(arguments)
    if not arguments.inbox.is_dir():
        raise UsageError(f"{arguments.inbox} is not a folder; check the path")
    if arguments.out.resolve().is_relative_to(arguments.inbox.resolve()):
        raise UsageError("OUT lies inside INBOX, which must not be changed; choose a folder beside it")
    if reviews := arguments.reviews:
        if not reviews.is_dir():
            raise UsageError(f"{reviews} is not a folder; check --reviews")
        if any(path.resolve().is_relative_to(reviews.resolve()) for path in (arguments.out, arguments.inbox)):
            raise UsageError("--reviews holds INBOX or OUT; give the readers a folder of their own")
    watcher = Watcher(
        arguments.inbox.absolute(),
        job_of("detect", arguments),
        executor_of(arguments),
        arguments.settle,
        arguments.wait,
        arguments.once,
        reviews and reviews.absolute(),
    )
    log, stopping = Log(as_json=arguments.log_format == "json"), threading.Event()
    previous = signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    try:
        if not arguments.once:
            log.write(of_start(watcher.job))
        is_started, failed = not arguments.once, False
        for event in _events(watcher, arguments, stopping):
            if not is_started:  # under cron, a look without news stays silent
                log.write(of_start(watcher.job))
            log.write(event)
            is_started, failed = True, failed or event.level >= logging.ERROR
        return int(failed and arguments.once)
    finally:
        signal.signal(signal.SIGTERM, previous)


def _events(watcher: Watcher, arguments: argparse.Namespace, stopping: threading.Event) -> Iterator[Event]:
    from pcadtool.cli.cases import archive_of

    retry, last_error = arguments.retry, ""
    while True:
        try:
            yield from watcher.look(archive_of(arguments), retry, stopping.is_set)
            last_error = ""
        except UsageError:
            raise
        except PcadError as error:
            if str(error) != last_error:  # a service outlives a full disk or an absent share
                yield Event("error", last_error := str(error))
        retry = None
        if arguments.once:
            return
        if stopping.wait(arguments.poll):
            yield Event("stop", "asked to by SIGTERM")
            return


def _check(arguments: argparse.Namespace) -> int:
    from pcadtool.batch import health
    from pcadtool.batch.executors import DEFAULT_TIMEOUT_S

    limits = health.Limits(
        arguments.max_silence, arguments.timeout or DEFAULT_TIMEOUT_S, arguments.wait, arguments.min_free
    )
    found = health.check(arguments.out, arguments.inbox, limits)
    for trouble in found.troubles:
        report(f"{trouble.kind}: {trouble.text}")
    if arguments.prometheus:
        health.write_prometheus(found, arguments.prometheus)
    return int(bool(found.troubles))


def _status(out: Path, find: str, *, as_json: bool) -> int:
    from pcadtool.batch.status import read_status

    cases = [case.as_json() for case in read_status(out, find)]
    if as_json:
        print(json.dumps({"cases": cases}, indent=1))
    else:
        columns = ("case", "status", "since", "message")
        print_table(columns, [[case[column] for column in columns] for case in cases])
    return 0


def _with_config(arguments: argparse.Namespace) -> argparse.Namespace:
    """Parse the file's options like the command line's, so that both are checked alike."""
    if not arguments.config:
        return arguments
    parser: argparse.ArgumentParser = arguments.parser
    actions = {
        action.dest: action
        for action in parser._actions
        if action.dest not in ("help", "config", "retry", "status", "json", "check", "find", *_OF_ONE_CASE)
    }
    words = []
    for key, value in options.read_toml(arguments.config).items():
        if (name := key.replace("-", "_")) in _OF_ONE_CASE:
            raise UsageError(f"{arguments.config}: {_describes_one_case(name)}")
        action = actions.get(name)
        if action is None:
            raise UsageError(f"{arguments.config}: there is no option `{key}`; use one of {', '.join(actions)}")
        if isinstance(value, bool) != (action.nargs == 0):
            raise UsageError(
                f"{arguments.config}: `{key}` takes {'true or false' if action.nargs == 0 else 'a value'}; correct it"
            )
        if isinstance(value, list) and action.dest != "model":
            if action.dest not in _COMMA_LISTS:
                raise UsageError(f"{arguments.config}: `{key}` takes one value, not a list; correct it")
            value = [",".join(map(str, value))] if value else []
        for item in value if isinstance(value, list) else [value]:
            text = arguments.config.absolute().parent / str(item) if action.type is Path else item
            if not action.option_strings:
                words.append(str(text))
            elif item is not False:
                words.append(action.option_strings[-1] + ("" if item is True else f"={text}"))
    try:
        from_file = parser.parse_args(words)
    except UsageError as error:
        raise UsageError(f"{arguments.config}: {error}") from error
    for name in ("model", *_COMMA_LISTS):  # the command line's list replaces the file's
        if getattr(arguments, name):
            setattr(from_file, name, parser.get_default(name))
    merged = parser.parse_args(arguments.words, from_file)
    merged.inbox = arguments.inbox or next((Path(word) for word in words if not word.startswith("--")), None)
    return merged
