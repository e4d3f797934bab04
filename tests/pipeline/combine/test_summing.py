import pydicom
import pytest

from pcadtool.results.plan import Core, Plan
from pcadtool.results.slides import SlideQuality
from pcadtool.store.marks import OUT_OF_DATE
from tests.support.running import assert_valid_dicom, call
from tests.support.stored import combined, core, failure, mri, slide

LEFT_MID = ("Mid L PZpl", "Mid L PZpm")


def sites(report, *keys):
    return {site["text"]: tuple(site[key] for key in keys) for site in report["sites"]}


def test_cores_are_summed_up_by_site_and_side(out):
    slide(out, "a", core("positive", 6.0, high_grade_percent=50.0), core(), site="Right mid")
    slide(out, "b", core("positive", 2.0, high_grade_percent=10.0), site="R mid")
    slide(out, "c", core("equivocal", 0.4), core("not assessed"), site="LLB")
    slide(out, "d", site="jar 4")
    report = combined(out)
    assert (report["cores_positive"], report["cores_total"], report["cores_negative"]) == (2, 6, 2)
    assert (report["longest_cancer_mm"], report["total_cancer_mm"]) == (6, 8)
    assert (report["greatest_involved_percent"], report["high_grade_percent"], report["grade_group"]) == (60, 40, None)
    assert sites(report, "side", "cores_positive", "cores_total") == {
        "Right mid": ("right", 2, 3),
        "LLB": ("left", 0, 2),
        "jar 4": (None, 0, 1),
    }
    assert [side["cores_total"] for side in report["sides"].values()] == [3, 2, 1]
    assert report["conclusion"] == "suspicious for carcinoma in 2 of 6 cores; 1 equivocal; 1 not assessed"
    assert (report["mri"], report["lesions"]) == (None, [])
    assert "confirmed" not in report["page"].lower()


def test_what_has_no_verdict_is_listed_and_never_negative(out):
    slide(out, "good", site="Right mid", stated=2)
    (slide(out, "old", core("positive", 3.0), site="Left mid") / OUT_OF_DATE).write_text("its images changed")
    failure(out, "old", site="Left mid")
    failure(out, "broken", site="Left apex")
    report = combined(out)
    assert (report["cores_total"], report["cores_positive"], report["cores_negative"]) == (2, 0, 1)
    statuses = {one["case"]: one["status"] for one in report["slides"]}
    assert statuses == {"good": "not assessed", "old": "out of date", "broken": "failed"}
    assert report["conclusion"] == (
        "1 of 2 cores not assessed; incomplete: 1 slide failed, 1 slide out of date; 1 other core negative"
    )
    assert 'class="incomplete"' in report["page"]
    assert pydicom.dcmread(report["folder"] / "patient.dcm").CompletionFlag == "PARTIAL"


def test_a_biopsy_whose_slides_all_failed_has_a_valid_report_that_says_so(out):
    failure(out, "broken")
    report = combined(out)
    assert (report["conclusion"], report["cores_total"]) == ("incomplete: 1 slide failed", 0)
    assert_valid_dicom(report["folder"])


def test_a_slides_warning_reaches_the_patients_report(out):
    faults = dict.fromkeys(["out_of_focus_mm2", "ink_mm2", "fold_mm2", "not_he_mm2"], 0.0)
    colours = {"unlike_training": True, "white": (255, 255, 255), "icc_profile_applied": False}
    slide(out, "a", quality=SlideQuality(warnings=("It looks odd.",), readable_percent=100.0, **faults, **colours))
    assert "a: It looks odd." in combined(out)["page"]


def test_an_unclear_count_is_of_pieces(out):
    slide(out, "a", core(), core(), counted="unclear")
    assert combined(out)["conclusion"] == "no cancer detected in 2 pieces"


def test_only_a_pathologist_confirms_and_grades(out):
    graded = core("positive", 2.0, gleason="4+3", grade_group=3), core("positive", gleason="3+3", grade_group=1)
    slide(out, "a", *graded, site="Left mid", reader="Dr Path")
    slide(out, "b", core("positive", 5.0), site="Right mid")
    report = combined(out)
    assert (report["grade_group"], report["gleason"]) == (3, "4+3")
    assert sites(report, "finding") == {
        "Left mid": ("cancer confirmed by a pathologist in 2 of 2 cores, grade group 3 (Gleason 4+3)",),
        "Right mid": ("suspicious for carcinoma in 1 of 1 core",),
    }
    assert report["conclusion"].endswith(
        "in 2 of 3 cores, grade group 3 (Gleason 4+3); 1 more suspicious for carcinoma"
    )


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


def test_the_diagram_has_the_patients_left_on_the_right(out):
    mri(out, "mri", LEFT_MID)
    slide(out, "a", site="Left mid")
    base, mid, apex = combined(out)["page"].split("<svg")[1:]
    outline = mid.split('class="lesions" d="')[1].split('"')[0]
    across = [int(point.split(",")[0]) for point in outline.replace("M", " ").replace("Z", " ").split()]
    assert min(across) >= 199
    assert int(mid.split("translate(")[1].split()[0]) > 200
    assert all('class="lesions" d=""' in panel and "translate" not in panel for panel in (base, apex))


def test_users_text_stays_text_in_a_valid_report(out):
    mri(out, "mri", LEFT_MID, name="Müller^Jörg", born="19500101")
    cancer = core("positive", 2.5, gleason="3+4", grade_group=2, high_grade_percent=12.5)
    slide(out, "a", cancer, site="<script>é\x1b\\", name="", reader="<b>Dr</b>")
    slide(out, "b", site="Mid L PZpl", name="")
    report = combined(out)
    assert "<script>" not in report["page"]
    assert "<b>Dr" not in report["page"]
    assert_valid_dicom(report["folder"])
    dumped = call("dsrdump", "+Pl", report["folder"] / "patient.dcm")
    assert dumped.status == 0
    for expected in ("Müller^Jörg", '"Longest cancer in a core")="2.5"', "(860743003,SCT", "(716922000,SCT"):
        assert expected in dumped.out
