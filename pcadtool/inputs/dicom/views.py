"""Find the series that only a reader looks at: the sagittal and coronal T2w, and the DCE."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from pcadtool.errors import InputError
from pcadtool.geometry import Volume
from pcadtool.inputs.dicom import quantitative
from pcadtool.inputs.dicom.examinations import check_one_examination, check_one_patient
from pcadtool.inputs.dicom.kinds import SeriesKind, is_fat_suppressed
from pcadtool.inputs.dicom.series import Series, read_series
from pcadtool.inputs.dicom.stacks import read_volume
from pcadtool.inputs.files.identity import DicomStudy
from pcadtool.mri.study import Dynamic

PLANES = ("sagittal", "coronal")
_INTERVAL_S = 12.0  # PI-RADS asks for phases at most 15 s apart, and reading more takes longer than the detection


def for_the_reader(series: Sequence[Series]) -> tuple[tuple[str, int], ...]:
    """Return the UID and the number of images of each series that could be shown."""
    shown = {(SeriesKind.GRADIENT_ECHO, "axial"), *((SeriesKind.T2W, plane) for plane in PLANES)}
    return tuple((s.uid, len(s.frames) + s.unread_files) for s in series if (s.kind, s.orientation) in shown)


class OtherSeries:
    """Each method returns None if the study has no such series, and raises if it has one that cannot be used."""

    def __init__(self, study: DicomStudy, t2w_uids: Collection[str]) -> None:
        self._study = study
        self._series, _ = read_series(
            study, lambda s: s.kind in (SeriesKind.T2W, SeriesKind.GRADIENT_ECHO) or s.uid in t2w_uids
        )
        self._t2w = next(series for series in self._series if series.uid in t2w_uids)

    def plane(self, orientation: str) -> Volume | None:
        """Of several, the one without fat suppression, with the finest pixels, and the latest."""
        found = [s for s in self._series if s.kind is SeriesKind.T2W and s.orientation == orientation and s.depth > 1]
        if not found:
            return None
        best = max(
            found, key=lambda s: (not is_fat_suppressed(s.attributes), -round(max(s.plane.pixel_mm), 1), s.started)
        )
        self._check([best])
        return read_volume(best)

    def dynamic(self) -> Dynamic | None:
        scan = quantitative.dynamic_scan(quantitative.gradient_echo_scans(self._series))
        if scan is None:
            return None
        self._check([scan])
        return quantitative.read_dynamic(scan, _INTERVAL_S)

    def _check(self, used: Sequence[Series]) -> None:
        """An outline is laid over these images, so they must be this patient's and share the T2w's coordinates."""
        check_one_patient(self._study, [self._t2w, *used])
        check_one_examination([self._t2w, *used], self._series)
        if len({series.attributes.text("FrameOfReferenceUID") for series in (self._t2w, *used)}) > 1:
            raise InputError(f"{used[0].name} lies in another frame of reference than the axial T2w")
