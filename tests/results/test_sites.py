import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcadtool.mri.sections import SCHEMES
from pcadtool.results.sites import Site, parse_site

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize(
    ("text", "side", "level", "part"),
    [
        ("Right mid", "right", "mid", None),
        ("L apex", "left", "apex", None),
        ("L. apex", "left", "apex", None),
        ("RLB", "right", "base", "lateral"),
        ("LLM", "left", "mid", "lateral"),
        ("rmb", "right", "base", "medial"),
        ("LA", "left", "apex", None),
        ("RAL", "right", None, None),
        ("left lateral base", "left", "base", "lateral"),
        ("Lt_mid-gland (x2)", "left", "mid", None),
        ("A. Prostate, right apex, needle core biopsy:", "right", "apex", None),
        ("L: Right base", "right", "base", None),
        ("L. Right base", "right", "base", None),
        ("R anterior", "right", None, "anterior"),
        ("Ginsburg left mid", "left", None, None),
        ("left basal", "left", "base", None),
        ("left mid/apex", "left", None, None),
        ("Right", "right", None, None),
        ("lateral base", None, "base", "lateral"),
        ("L: apex", None, "apex", None),
        ("right/left apex", None, "apex", None),
    ],
)
def test_sites_are_read_as_laboratories_write_them(text, side, level, part):
    assert parse_site(text) == Site(text, side, level, part)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "L",
        "R",
        "L1",
        "R 2",
        "LAB",
        "RL",
        "Block L",
        "left over",
        "not left",
        "right?",
        "bright",
        "bilateral",
        "links",
    ],
)
def test_other_text_is_kept_and_names_no_place(text):
    assert parse_site(text) == Site(text)


def test_targets_and_planned_cores_keep_their_numbers_apart():
    assert parse_site("Target 1") == Site("Target 1", target=1, targeted=True)
    assert parse_site("Lesion #2, left apex (PI-RADS 4)").target == 2
    assert parse_site("P7 R base") == Site("P7 R base", "right", "base", plan_core=7)
    assert parse_site("Target 1, target 2") == Site("Target 1, target 2")


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("Left apex lesion 2 cores", None),
        ("Left apex target, 2 cores", None),
        ("Left apex lesion 1 core", None),
        ("T2 lesion left apex", None),
        ("T2-weighted lesion, left apex", None),
        ("T2 target left apex", None),
        ("T2 lesion 1 left apex", 1),
        ("T2 left apex", 2),
        ("Left apex lesion 2, 3 cores", 2),
        ("Left apex lesion 1 core biopsy", 1),
        ("Left apex target 2 x3", 2),
    ],
)
def test_a_count_of_cores_or_a_sequence_is_no_targets_number(text, target):
    assert parse_site(text) == Site(text, "left", "apex", target=target, targeted=True)


def test_every_pirads_sector_with_a_side_is_read_back():
    for name in SCHEMES["pirads"][0][:-1]:
        site = parse_site(str(name))
        assert (site.sector, site.side, site.level) == (str(name), name.side, name.level or None)
    assert parse_site("left mid posterolateral peripheral zone").sector == "Mid L PZpl"


@quick
@given(
    st.sampled_from([("right", "R"), ("right", "Rt"), ("left", "L"), ("left", "LEFT")]),
    st.sampled_from([("base", "Basal"), ("mid", "mid"), ("apex", "APEX")]),
    st.sampled_from([" ", ", ", "-", "_", "\u00a0", " / "]),
    st.permutations(range(4)),
)
def test_order_case_and_punctuation_do_not_matter(side, level, separator, order):
    words = side[1], level[1], "lateral", "prostate"
    text = separator.join(words[index] for index in order)
    assert parse_site(text) == Site(text, side[0], level[0], "lateral")


@quick
@given(st.text(), st.from_regex(r"[a-z]*[qjw][a-z]+", fullmatch=True))
def test_any_text_is_kept_and_one_unknown_word_leaves_the_side_open(text, unknown):
    assert parse_site(text).text == text
    assert parse_site(f"left apex {unknown} {text}").side is None
