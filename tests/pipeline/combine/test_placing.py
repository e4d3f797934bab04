"""How a biopsy's sites are set against the MRI's lesions."""

from dataclasses import replace

import pytest

from pcadtool.results.plan import Core, Plan
from tests.pipeline.combine.test_summing import LEFT_MID, sites
from tests.support.stored import combined, core, mri, slide


def test_untied_cores_are_at_most_in_the_same_region(out):
    mri(out, "mri", LEFT_MID)
    for number, site in enumerate(["Left mid", "Left apex", "Right mid", "L anterior", "Left", "Target 1", "P1", "?"]):
        slide(out, f"s{number}", core("positive", 1.0), site=site)
    report = combined(out)
    near, away = ("in the same region", [1]), ("away from every lesion", [])
    assert sites(report, "relation", "lesions") == {
        **dict.fromkeys(["Left mid", "Left"], near),
        **dict.fromkeys(["Left apex", "Right mid", "L anterior"], away),
        **dict.fromkeys(["Target 1", "P1", "?"], (None, [])),
    }
    assert "away from every lesion of the MRI:</b> Right mid; Left apex; L anterior." in report["page"]
    assert "sampled" not in report["page"].lower()


def test_ginsburg_sectors_run_the_length_of_the_gland(out):
    mri(out, "mri", ("R mid",), scheme="ginsburg")
    slide(out, "a", site="Right apex")
    assert combined(out)["sites"][0]["relation"] == "in the same region"


def test_a_signed_lesions_number_ties_a_core_unless_its_site_contradicts(out):
    mri(out, "mri", LEFT_MID, reader="Dr Rad")
    for number, site in enumerate(["Target 1", "Target 1 right mid", "Target 2"]):
        slide(out, f"s{number}", core("positive", 1.0), site=site)
    report = combined(out)
    assert sites(report, "relation", "side") == {
        "Target 1": ("sampled", "left"),
        "Target 1 right mid": ("away from every lesion", "right"),
        "Target 2": (None, None),
    }
    assert report["lesions"][0]["finding"] == "Sampled by Target 1: suspicious for carcinoma in 1 of 1 core."


def plan():
    point = (0.0, 0.0, 0.0)
    alike = dict.fromkeys(["target_lps_mm", "direction_lps", "start_lps_mm", "end_lps_mm"], point)
    alike |= {"level": "mid", "sections": (), "length_mm": 18.0, "in_gland_mm": 18.0, "urethra_distance_mm": 5.0}
    cores = (
        Core(number=1, kind="targeted", site="Lesion 1", lesion=1, side="left", **alike),
        Core(number=2, kind="perilesional", site="Lesion 1", lesion=1, side="left", **alike),
        Core(number=3, kind="systematic", site="Mid R lateral", lesion=None, side="right", **alike),
    )
    placed = {"urethra_lps_mm": (), "origin_lps_mm": point, "axes_lps": (point,) * 3, "placement": ""}
    return Plan(route="transrectal", scheme="12-core", cores=cores, notes=(), **placed)


def test_a_row_of_the_plan_ties_and_places_a_core(out):
    mri(out, "mri", LEFT_MID, plan=plan())
    for number, site in enumerate(["P1", "P2", "P3", "P1 right", "P4"]):
        slide(out, f"s{number}", site=site)
    assert sites(combined(out), "relation", "side", "part") == {
        "P1": ("sampled", "left", None),
        "P2": ("in the same region", "left", None),
        "P3": ("away from every lesion", "right", "lateral"),
        "P1 right": ("away from every lesion", "right", None),
        "P4": (None, None, None),
    }


@pytest.mark.parametrize("biopsy_date", ["2019-06-01", None], ids=["made afterwards", "one of two"])
def test_an_mri_that_may_not_have_guided_the_needle_ties_nothing(out, biopsy_date):
    mri(out, "first", study_date="2019-12-01")
    mri(out, "mri", LEFT_MID, plan=plan(), reader="Dr Rad")
    for site in ("P1", "Target 1"):
        slide(out, site, site=site, biopsy_date=biopsy_date)
    assert [site["relation"] for site in combined(out)["sites"]] == [None, None]


def test_a_lesion_is_not_credited_with_what_it_only_grazes(out):
    extent_ml = {"left base posterior": 1.9, "right base posterior": 0.1}
    mri(out, "mri", ("Base L PZpm", "Base R PZpm"), reader="Dr Rad", extent_ml=extent_ml)
    slide(out, "a", site="Target 1")
    slide(out, "b", site="Left base")
    slide(out, "c", core("positive", 4.0, gleason="4+4", grade_group=4), site="Right base", reader="Dr Path")
    report = combined(out)
    assert report["lesions"][0]["finding"] == (
        "Sampled by Target 1: no cancer detected in 1 core. "
        "Only in the same region (Left base): no cancer detected in 1 core."
    )
    assert "away from every lesion of the MRI:</b> Right base." in report["page"]


@pytest.mark.parametrize(
    ("sections", "scheme", "extent_ml"),
    [(("Mid L",), "sextant", {"left mid anterior": 1.0}), (("Mid L TZa", "Mid R TZa"), "pirads", {})],
    ids=["measured", "of release 0.3.0"],
)
def test_posterior_cores_are_away_from_an_anterior_lesion(out, sections, scheme, extent_ml):
    mri(out, "mri", sections, scheme=scheme, extent_ml=extent_ml)
    away, near = ["LMM", "Mid L PZpl", "R anterior"], ["L anterior", "Left mid lesion", "left mid TZ"]
    for number, site in enumerate(away + near):
        slide(out, f"s{number}", site=site)
    assert sites(combined(out), "lesions") == dict.fromkeys(away, ([],)) | dict.fromkeys(near, ([1],))


def test_a_planned_core_is_judged_by_its_track(out):
    row = replace(plan().cores[2], side="left", site="Mid L lateral", place=(0.6, 0.8))
    rows = [replace(row, number=n, lesion_distances_mm={1: mm}) for n, mm in enumerate((0.0, 3.0, 12.0), 1)]
    rows.append(replace(row, number=4, kind="targeted", lesion=2, lesion_distances_mm={1: 20.0, 2: 0.0}))
    mri(out, "mri", LEFT_MID, plan=replace(plan(), cores=tuple(rows)))
    for number in range(1, 5):
        slide(out, f"s{number}", site=f"P{number}")
    report = combined(out)
    assert [site["relation"] for site in report["sites"]] == [
        "planned through",
        "in the same region",
        *["away from every lesion"] * 2,
    ]
    assert report["sites"][0]["position"] == [0.6, 0.8]
    assert '"P4" was aimed at lesion 2, which has since been dropped.' in report["notes"]


@pytest.mark.parametrize("site", ["P1 left apex", "P1 Target 2", "P1 right mid", "P1 left anterior"])
def test_words_that_contradict_the_plan_tie_nothing(out, site):
    mri(out, "mri", LEFT_MID, plan=replace(plan(), cores=(replace(plan().cores[0], sections=LEFT_MID),)))
    slide(out, "a", site=site)
    slide(out, "b", site="P1 left mid Target 1")
    report = combined(out)
    assert [one["text"] for one in report["sites"] if one["relation"] == "sampled"] == ["P1 left mid Target 1"]
    assert any("contradicts" in note for note in report["notes"])
