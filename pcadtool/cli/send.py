"""Store finished results in an archive, without computing. Only what the archive still lacks is sent, and a report
goes in the best form that it takes. Objects that a newer result has superseded are listed, and can be withdrawn;
so can those of a result that was retired, or whose images are now another patient's."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pcadtool.cli.terminal import note, print_table, report, report_error
from pcadtool.errors import OutputError, UsageError
from pcadtool.results.terms import counted

if TYPE_CHECKING:
    from pcadtool.delivery import Archive, Delivery
    from pcadtool.delivery.receipts import Receipt
    from pcadtool.inputs.cases import Case
    from pcadtool.pipeline.job import Outcome

SUMMARY = "deliver finished results to an archive, or try the connection"
EXAMPLES = """\
pcadtool send --to dicom://PACS@pacs.example.org:104 --check
pcadtool send out/ --to https://pacs.example.org/dicom-web --send-only sr,seg
pcadtool send out/CASE --to dicom://PACS@pacs.example.org:104 --withdraw"""
# Named here too, so that `--help` stays quick.
KIND_NAMES = ("sr", "pdf", "seg", "pictures", "rtstruct", "overlay", "map", "slide")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results", nargs="*", type=Path, metavar="RESULTS", help="a result folder, or a folder that holds several"
    )
    parser.add_argument("--to", required=True, metavar="TARGET", help="dicom[s]://AET@HOST:PORT, or a DICOMweb URL")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true", help="send nothing; connect, and list what the archive accepts")
    mode.add_argument("--withdraw", action="store_true", help="also send a rejection note for superseded objects")
    add_send_only(parser)


def add_send_only(parser: argparse.ArgumentParser) -> None:
    def kinds(text: str) -> tuple[str, ...]:
        names = tuple(name.strip().lower() for name in text.split(","))
        if unknown := [name for name in names if name not in KIND_NAMES]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(KIND_NAMES)}")
        return names

    parser.add_argument(
        "--send-only", type=kinds, action="extend", metavar="KIND,...", help=f"send only these: {', '.join(KIND_NAMES)}"
    )


def run(arguments: argparse.Namespace) -> int:
    from pcadtool.delivery import Archive

    if not arguments.results and not arguments.check:
        raise UsageError("there is nothing to send; name result folders, or use --check to try the connection")
    archive, folders = Archive.parse(arguments.to, arguments.send_only), _result_folders(arguments.results)
    if arguments.check:
        return _check(archive, folders)
    succeeded = [_send(archive, folder, withdraw=arguments.withdraw) for folder in folders]
    _update_summaries(folders)
    return int(not all(succeeded))


def send_results(archive: Archive, results: Iterable[tuple[str, Path]]) -> bool:
    """Deliver the cases that a command has just written. Return whether all of them arrived."""
    deliveries = [(case, _deliver(archive, case, folder)) for case, folder in results]
    for case, delivery in deliveries:
        if delivery and delivery.sent and delivery.superseded:
            count = counted(len(delivery.superseded), "object")
            note(f"note: {case}: the archive still holds {count} of an earlier result; see `pcadtool send --withdraw`")
    return all(delivery for _, delivery in deliveries)


def send_notices(archive: Archive, out: Path, failures: Iterable[tuple[Case, Outcome]]) -> None:
    """Tell the archive of the cases that were not analysed."""
    from pcadtool.delivery import notices

    for case, failure in failures:
        try:
            folder = notices.post(out, case, failure)
        except OutputError as error:
            report_error(f"{case.name}: no notice was sent: {error}")
            continue
        if folder and (delivery := _deliver(archive, f"{case.name}: its notice", folder)) and delivery.sent:
            note(f"note: {case.name}: the archive was told that it was not analysed")


def _result_folders(paths: Sequence[Path]) -> list[Path]:
    from pcadtool.delivery import notices
    from pcadtool.store.manifest import MANIFEST, read_manifest

    def is_result(folder: Path) -> bool:
        """One whose manifest is damaged counts, so that it is reported and not passed over."""
        manifest = read_manifest(folder)
        return manifest.command != "demo" if manifest else (folder / MANIFEST).exists()

    folders: dict[Path, Path] = {}
    for path in paths:
        found = [path] if is_result(path) else [*sorted(filter(is_result, path.glob("[!.]*"))), *notices.standing(path)]
        if not found:
            raise UsageError(f"{path} holds no result; give a folder that `detect` wrote, or the one above it")
        folders |= {folder.resolve(): folder for folder in found}
    return list(folders.values())


def _update_summaries(folders: Sequence[Path]) -> None:
    """A summary says which results are unsent. None is started in a folder that has none."""
    from pcadtool.outputs.overview import is_written

    for out in {folder.resolve().parent for folder in folders}:
        if is_written(out):
            from pcadtool.batch.summary import update_summary

            update_summary(out)


def _deliver(archive: Archive, label: str, folder: Path, *, declined_too: bool = False) -> Delivery | None:
    from pcadtool.delivery import NotSentError

    try:
        delivery = archive.deliver(folder, declined_too=declined_too)
    except NotSentError as error:
        _tell(error.notes)
        report_error(f"{label}: not sent: {error}")
        return None
    _tell(delivery.notes)
    return delivery


def _send(archive: Archive, folder: Path, *, withdraw: bool) -> bool:
    from pcadtool.delivery import NotSentError
    from pcadtool.delivery.receipts import RECEIPTS
    from pcadtool.store.marks import is_void, out_of_date

    if is_void(folder):
        report(f"{folder}: left out, as {out_of_date(folder)}")
        try:
            superseded = archive.superseded(folder) if (folder / RECEIPTS).exists() else {}
        except NotSentError as error:
            report_error(f"{folder}: {error}")
            return False
    elif delivery := _deliver(archive, str(folder), folder, declined_too=True):
        report(f"{folder}: sent {counted(delivery.sent, 'object')}" if delivery.sent else f"{folder}: already sent")
        superseded = delivery.superseded
    else:
        return False
    _list(folder, superseded, hint=not withdraw)
    if withdraw and superseded:
        try:
            archive.withdraw(folder)
        except NotSentError as error:
            report_error(f"{folder}: not withdrawn: {error}")
            return False
        report(f"{folder}: sent a rejection note for {counted(len(superseded), 'object')}")
    return True


def _check(archive: Archive, folders: Sequence[Path]) -> int:
    from pcadtool.delivery import NotSentError
    from pcadtool.delivery.kinds import FORMS, KINDS

    accepted, words = archive.check(), {True: "yes", False: "no", None: "unknown"}
    kind_of = {sop_class: kind for kind, classes in KINDS.items() for sop_class in classes}
    report(f"{archive.settings.host} answers")
    rows = [(kind_of.get(offer.sop_class, "--withdraw"), words[taken], offer) for offer, taken in accepted.items()]
    print_table(("kind", "accepted", "SOP class"), rows)
    if None in accepted.values():
        report("DICOMweb does not tell which kinds it takes until they are sent")
    usable = any(taken is not False for offer, taken in accepted.items() if offer.sop_class in FORMS)
    if not usable:
        report_error("the archive takes a report in no form; have it accept Structured Reports or Secondary Capture")
    for folder in folders:
        try:
            _list(folder, archive.superseded(folder), hint=True)
        except NotSentError as error:
            report_error(f"{folder}: cannot be sent: {error}")
            usable = False
    return int(not usable)


def _list(folder: Path, superseded: Mapping[str, Receipt], *, hint: bool) -> None:
    if superseded:
        remedy = "; --withdraw asks it to hide them" * hint
        report(f"{folder}: the archive holds {counted(len(superseded), 'superseded object')}{remedy}")
    for uid, receipt in superseded.items():
        report(f"  {uid}  {receipt.name}".rstrip())


def _tell(notes: Iterable[str]) -> None:
    for text in notes:
        note(f"note: {text}")
