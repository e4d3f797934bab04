import pydicom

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
    (slide(out, "old", core("positive", 3.0), site="Left mid") / OUT_OF_DATE).write_text("it is out of date: a cause")
    failure(out, "old", site="Left mid")
    failure(out, "broken", site="Left apex")
    report = combined(out)
    assert (report["cores_total"], report["cores_positive"], report["cores_negative"]) == (2, 0, 1)
    statuses = {one["case"]: one["status"] for one in report["slides"]}
    assert statuses == {"good": "not assessed", "old": "out of date", "broken": "failed"}
    assert "out of date: a cause" in [one["finding"] for one in report["slides"]]
    assert report["conclusion"] == (
        "1 of 2 cores not assessed; incomplete: 1 slide failed, 1 slide out of date; 1 other core negative"
    )
    assert 'class="incomplete"' in report["page"]
    assert pydicom.dcmread(report["folder"] / "patient.dcm").CompletionFlag == "PARTIAL"


def test_a_biopsy_whose_slides_all_failed_has_a_valid_report_that_says_so(out):
    failure(out, "broken")
    report = combined(out, "--export", "pdf")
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
        "Left mid": ("cancer confirmed by a pathologist in 2 of 2 cores, highest grade group 3 (Gleason 4+3)",),
        "Right mid": ("suspicious for carcinoma in 1 of 1 core",),
    }
    assert report["conclusion"].endswith(
        "in 2 of 3 cores, highest grade group 3 (Gleason 4+3); 1 more suspicious for carcinoma"
    )


def test_a_signature_without_a_grade_confirms_nothing_and_only_unsigned_work_is_called_unverified(out):
    slide(out, "a", core("positive", 5.0), site="Right mid", reader="Dr Path")
    report = combined(out)
    assert report["conclusion"] == "suspicious for carcinoma in 1 of 1 core"
    for name in ("patient.json", "patient.html", "patient.dcm", "report.txt"):
        assert b"Not verified" not in (report["folder"] / name).read_bytes()
    slide(out, "b")
    mri(out, "mri")
    assert combined(out)["notice"].endswith("Not yet signed: 1 slide and the MRI.")


def test_totals_are_lower_bounds_while_a_cancer_is_unmeasured(out):
    unmeasured = core("positive", gleason="5+4", grade_group=5) | {"cancer_length_mm": None, "involved_percent": None}
    slide(out, "a", core("positive", 2.0, gleason="4+5", grade_group=5), site="Left mid", reader="Dr Path")
    slide(out, "b", unmeasured, site="Right mid", reader="Dr Path")
    report = combined(out)
    assert (report["gleason"], report["cores_unmeasured"], report["total_cancer_mm"]) == ("5+4", 1, 2)
    lines = (report["folder"] / "report.txt").read_text().splitlines()
    whole, right, left = (line for line in lines if "Total cancer" in line)
    assert ("cancer: at least 2.0 mm" in whole, "cancer: not measured" in right, "cancer: 2.0 mm" in left) == (
        True,
    ) * 3


def test_the_diagram_has_the_patients_left_on_the_right(out):
    mri(out, "mri", LEFT_MID)
    slide(out, "a", site="Left mid")
    base, mid, apex = combined(out)["page"].split("<svg")[1:]
    outline = mid.split('class="lesions" d="')[1].split('"')[0]
    across = [int(point.split(",")[0]) for point in outline.replace("M", " ").replace("Z", " ").split()]
    assert min(across) >= 199
    assert int(mid.split("translate(")[1].split()[0]) > 200
    assert all('class="lesions" d=""' in panel and "translate" not in panel for panel in (base, apex))


def test_an_identifier_cannot_leave_the_heading_of_the_printed_sheets(out):
    slide(out, "a", accession='"}</style><b>')
    assert combined(out)["page"].count("</style>") == 1


def test_users_text_stays_text_in_a_valid_report(out):
    mri(out, "mri", LEFT_MID, name="Müller^Jörg", born="19500101")
    cancer = core("positive", 2.5, gleason="3+4", grade_group=2, high_grade_percent=12.5)
    slide(out, "a", cancer, site="<script>é\x1b\\", name="", reader="<b>Dr</b>")
    slide(out, "b", site="Mid L PZpl", name="")
    report = combined(out)
    assert "<script>é" not in report["page"]
    assert "<b>Dr" not in report["page"]
    assert_valid_dicom(report["folder"])
    dumped = call("dsrdump", "+Pl", report["folder"] / "patient.dcm")
    assert dumped.status == 0
    for expected in ("Müller^Jörg", '"Longest cancer in a core")="2.5"', "(860743003,SCT", "(716922000,SCT"):
        assert expected in dumped.out
