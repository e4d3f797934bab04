import json

from pcadtool.batch.executors import Executor
from pcadtool.models.loader import bundled_model
from pcadtool.pipeline.case import run_case
from pcadtool.training.run import Training
from tests.support.running import run


def test_a_case_that_a_later_training_leaves_out_is_not_scored_by_the_earlier_model(cohort, tmp_path, monkeypatch):
    monkeypatch.setattr(Training, "fit", lambda *_: bundled_model("anatomy"))
    monkeypatch.setattr(Executor, "_attempt", lambda _, cases, job, *__: (run_case(case, job) for case in cases))
    lines, held_out = cohort.read_text().splitlines(), tmp_path / "zones.held-out"

    def train(count):
        (path := cohort.with_name(f"first-{count}.csv")).write_text("\n".join(lines[: count + 1]))
        done = run("train", path, "--method", "anatomy", "--folds", 2, "-o", tmp_path / "zones")
        assert done.status == 0, done.err
        scores = run("eval", held_out, "--reference", cohort.with_name("first-3.csv"), "--json")
        return json.loads(scores.out), [line[:2] for line in (held_out / "folds.csv").read_text().splitlines()[1:]]

    summary, listed = train(3)
    assert (summary["cases"], summary["dice_gland"] > 0.8, listed) == (3, True, ["c0", "c1", "c2"])
    summary, listed = train(2)
    assert (list(summary["unscored"]), listed) == (["c2"], ["c0", "c1"])
    assert train(3)[0]["cases"] == 3
