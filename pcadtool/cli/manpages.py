"""Write the man pages from the parser: `python -m pcadtool.cli.manpages FOLDER`."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from pcadtool import __version__
from pcadtool.cli import build_parser

_EXIT_STATUS = "0 when every case succeeded, 1 when any failed, 2 for a wrong call."


def pages() -> dict[str, str]:
    parser = build_parser()
    (commands,) = (action for action in parser._actions if isinstance(action, argparse._SubParsersAction))
    summaries = {action.dest: action.help or "" for action in commands._choices_actions}
    listed = [(f"pcadtool-{name}(1)", summary) for name, summary in summaries.items()]
    written = {"pcadtool.1": _page(parser, "find prostate cancer and write DICOM", "COMMANDS", listed)}
    for name, command in commands.choices.items():
        options = [(_invocation(action), action.help or "") for action in command._actions if action.dest != "help"]
        written[f"pcadtool-{name}.1"] = _page(command, summaries[name], "OPTIONS", options)
    return written


def _page(parser: argparse.ArgumentParser, summary: str, heading: str, entries: list[tuple[str, str]]) -> str:
    name = parser.prog.replace(" ", "-")
    required = [_invocation(a).split(", ")[-1] for a in parser._actions if a.required or not a.option_strings]
    lines = [f'.TH {name.upper()} 1 "" "pcadtool {__version__}"', ".SH NAME", _text(f"{name} - {summary}")]
    lines += [".SH SYNOPSIS", f".B {_text(parser.prog)}", _text(" ".join([*required, "[options]"]))]
    lines += [".SH DESCRIPTION", _text(parser.description or "").replace("\n\n", "\n.PP\n"), f".SH {heading}"]
    for term, meaning in entries:
        lines += [".TP", f".B {_text(term)}", _text(meaning)]
    examples = (parser.epilog or "").splitlines()[1:]
    lines += [".SH EXAMPLES", ".nf", *(_text(line.strip()) for line in examples), ".fi"]
    lines += [".SH EXIT STATUS", _EXIT_STATUS, *([".SH SEE ALSO", "pcadtool(1)"] if heading == "OPTIONS" else [])]
    return "\n".join(lines) + "\n"


def _invocation(action: argparse.Action) -> str:
    value = str(action.metavar or ("|".join(action.choices) if action.choices else action.dest.upper()))
    value = "" if action.nargs == 0 else value + "..." * (action.nargs in ("+", "*"))
    return f"{', '.join(action.option_strings)} {value}".strip()


def _text(text: str) -> str:
    escaped = text.replace("\\", "\\e").replace("-", "\\-").replace("`", "")
    return "\n".join("\\&" + line if line.startswith((".", "'")) else line for line in escaped.splitlines())


if __name__ == "__main__":
    for file_name, page in pages().items():
        Path(sys.argv[1], file_name).write_text(page, encoding="utf-8")
