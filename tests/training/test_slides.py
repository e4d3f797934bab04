import numpy as np
import pytest
from PIL import Image
from scipy import optimize

from pcadtool.demo import slide as demo
from pcadtool.errors import InputError, UsageError
from pcadtool.evaluation.metrics import summarise
from pcadtool.inputs.cases import read_cohort
from pcadtool.models.loader import bundled_model, load_model
from pcadtool.slides.colour import calibrated
from pcadtool.slides.findings import examine
from pcadtool.training.run import Training, make_trainer
from pcadtool.training.slides import heads
from tests.slides.support import slide_of
from tests.store.test_stored_formats import FIXTURES
from tests.support.running import assert_valid_dicom, detect, run


def drawn(number, side_px=200):
    """Odd numbers are crowded glands, which the bundled model calls cancer."""
    return np.asarray(demo.tissue(np.random.default_rng(number), (side_px, side_px), cancer=number % 2 == 1))


def cohort_of(folder, pictures, columns, *rows):
    for number, pixels in enumerate(pictures):
        Image.fromarray(pixels).save(folder / f"{number}.png")
    lines = [f"case,slide,mpp,{columns}", *(f"{n},{n}.png,1,{row}" for n, row in enumerate(rows))]
    (folder / "c.csv").write_text("\n".join(lines))
    return folder / "c.csv"


def findings_of(pixels, model):
    return examine(*calibrated(slide_of(pixels, 1.0)), model).findings


def test_filler_is_kept_out_of_tiles(tmp_path):
    pixels = drawn(1, 700).copy()
    pixels[:, 300:360] = pixels[500:] = 255
    (case,) = read_cohort(cohort_of(tmp_path, [pixels], "label", "1"))
    tiles = make_trainer("entropy", {}).prepare(case)[0]["tiles"]
    assert len(tiles) > 10
    assert not (tiles.min(axis=-1) == 255).any()


def test_the_default_learns_what_it_is_told(tmp_path):
    """The labels are the opposite of the bundled model's answers, so a model that learnt nothing fails."""
    cohort = cohort_of(tmp_path, map(drawn, range(4)), "label", "1", "0", "1", "0")
    done = run("train", cohort, "-o", tmp_path / "model")
    assert done.status == 0, done.err
    for model, expected in ((bundled_model("slide-default"), 1), (load_model(tmp_path / "model"), -1)):
        sparse, crowded = (findings_of(drawn(number), model) for number in (10, 11))
        assert [sparse.status, crowded.status] == ["negative", "positive"][::expected]
    assert sparse.sections[0].high_grade_percent is None  # the cohort has no grades


def test_grades_and_glands_are_learnt(tmp_path):
    """Here the bluer cancer is the high grade, and a "gland" is a lumen."""
    blue = [(255 * (drawn(number) / 255) ** (1.6, 1, 0.5)).astype(np.uint8) for number in (3, 13)]
    field = drawn(2, 400)
    Image.fromarray(field[..., 1] > 225).save(tmp_path / "mask.png")
    rows = ("0,,", "1,3,", "1,5,", ",,mask.png")
    cohort = cohort_of(tmp_path, [drawn(0), drawn(1), blue[0], field], "label,gleason_pattern,gland", *rows)
    training = Training(make_trainer("slide-default", {}), tmp_path / "cache")
    examples = training.prepare([cohort])
    model = training.fit(examples)
    assert [findings_of(pixels, model).sections[0].high_grade_percent for pixels in (drawn(11), blue[1])] == [0, 100]
    assert summarise([training.trainer.measure(model, examples[3])])["dice_gland"] > 0.7
    training.start = load_model(FIXTURES / "model-2-slide")
    with pytest.raises(UsageError, match="leave out --start-from"):
        training.fit(examples)


def test_a_gleason_score_is_no_pattern(tmp_path):
    (case,) = read_cohort(cohort_of(tmp_path, [drawn(1)], "label,gleason_pattern", "1,3+4"))
    with pytest.raises(InputError, match="give 3, 4 or 5"):
        make_trainer("slide-default", {}).prepare(case)


def test_benign_tiles_in_a_cancer_fragment_cost_nothing():
    cancer = np.arange(8) < 4
    loss = heads.bag_loss(cancer, cancer, np.ones(8))
    assert loss(np.array([9.0, -9, -9, -9, -9, -9, -9, -9]))[0] < 0.01
    assert loss(np.array([9.0, 9, 9, 9, 9, -9, -9, -9]))[0] > 3
    assert optimize.check_grad(lambda z: loss(z)[0], lambda z: loss(z)[1], np.linspace(-2, 3, 8)) < 1e-5


@pytest.mark.parametrize(
    ("settings", "labels", "least_dice", "least_tile_auc"),
    [({}, "01", 0.4, 0.9), ({"classifier": "threshold", "glands": "gaussian"}, "10", 0.15, 0.75)],
)
def test_entropy_learns(settings, labels, least_dice, least_tile_auc, tmp_path):
    """The paper's threshold always takes the higher entropy for cancer, and here the sparse glands have it."""
    pictures = [drawn(number, 400) for number in range(8)]
    for number in range(0, 8, 2):
        Image.fromarray(pictures[number][..., 1] > 225).save(tmp_path / f"{number}-gland.png")
    rows = (f"{labels[n % 2]},{'' if n % 2 else f'{n}-gland.png'}" for n in range(8))
    cohort = cohort_of(tmp_path, pictures, "label,gland", *rows)
    training = Training(make_trainer("entropy", settings), tmp_path / "cache")
    summary = summarise(training.cross_validate(training.prepare([cohort]), 2))
    assert summary["dice_gland"] > least_dice
    assert summary["tile_auc"] > least_tile_auc
    assert summary["auroc"] > 0.9


@pytest.mark.parametrize("version", [2, 3])
def test_a_stored_model_still_runs(version):
    """The samples' networks are tiny stand-ins, which tell the drawn cancer by its colour."""
    model = load_model(FIXTURES / f"model-{version}-slide")
    sections = [findings_of(drawn(number), model).sections[0] for number in (0, 1)]
    assert [(s.status, s.high_grade_percent) for s in sections] == [("negative", None), ("positive", None)]


def test_a_review_gives_the_label(tmp_path):
    cohort = cohort_of(tmp_path, [drawn(1), drawn(3)], "lesions", "out/0", "out/0")
    (own, other), trainer = read_cohort(cohort), make_trainer("entropy", {})
    folder = detect(tmp_path / "0.png", tmp_path / "out", "--mpp", 1).folder
    with pytest.raises(InputError, match="no reader has reviewed"):
        trainer.prepare(own)
    done = run("review", tmp_path / "0.png", "-o", folder.parent, "--reader", "Roe^Kim", "--gleason", "1=4+3")
    assert done.status == 0, done.err
    assert "Gleason 4+3=7, grade group 3" in (folder / "report.html").read_text()
    assert all(words in (folder / "biopsy.dcm").read_bytes() for words in (b"Gleason score 4+3", b"Grade group 3"))
    assert_valid_dicom(folder)
    assert trainer.prepare(own)[0]["labels"].all()
    with pytest.raises(InputError, match="another slide"):
        trainer.prepare(other)
