"""Take a result, a failure or an owed case out of force: a mistyped row, or a slide that will never come. Nothing is
deleted. The patient's report no longer waits for the case, and mentions it with your reason."""

import argparse
from pathlib import Path

from pcadtool.cli import options
from pcadtool.cli.terminal import note, report
from pcadtool.errors import UsageError

SUMMARY = "take a result, a failure or an owed case out of force"
EXAMPLES = """\
pcadtool retire B27-114-F -o out/ --reason "the slide broke"
pcadtool retire B27-114-A -o out/ --patient 4171 --reason "the identifier was mistyped"
pcadtool retire B27-114-F -o out/ --undo"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("case", metavar="CASE", help="its name or its folder, as in summary.csv")
    options.add_output(parser)
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--reason", metavar="TEXT", help="why; the patient's report repeats it")
    action.add_argument("--undo", action="store_true", help="put it back in force")
    parser.add_argument(
        "--patient", metavar="ID", help="whose case is meant, if several patients have one of this name"
    )


def run(arguments: argparse.Namespace) -> int:
    from pcadtool.batch.summary import update_summary
    from pcadtool.store.retiring import retire

    out, case, reason = arguments.out, arguments.case.rstrip("/"), " ".join((arguments.reason or "").split())
    if not out.is_dir():
        raise UsageError(f"{out} is not a folder; give -o as `detect` had it")
    if not (reason or arguments.undo):
        raise UsageError("--reason is empty; say why the case is retired")
    if "/" in case and Path(case).parent.resolve() == out.resolve():
        case = Path(case).name
    held = retire(out, case, reason, patient_id=arguments.patient)
    for one in held:
        was_retired = one.status == "retired"
        if arguments.undo:
            done = "no longer retired" if was_retired else "was not retired"
        else:
            done = "already retired" if was_retired else f"retired; its status was `{one.status}`"
        report(f"{one.folder or one.identity.case}: {done}")
    update_summary(out)
    withdraw = ", and `send --withdraw` if it was sent" * bool(reason and any(one.folder for one in held))
    note(f"note: run `combine` again if it belongs to a biopsy{withdraw}")
    return 0
