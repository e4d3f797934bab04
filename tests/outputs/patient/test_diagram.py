"""The diagram hides no core."""

import itertools
from dataclasses import MISSING, fields
from types import SimpleNamespace

from hypothesis import example, given, settings
from hypothesis import strategies as st

from pcadtool.outputs.patient.diagram import MARKER_PX, MIDLINE_PX, panels
from pcadtool.outputs.patient.picture import diagram_picture
from pcadtool.results.patient import BiopsySite

UNSTATED = {field.name: None for field in fields(BiopsySite) if field.default is MISSING}
PLACES = st.fixed_dictionaries(
    {
        "side": st.sampled_from(["right", "left", None]),
        "level": st.sampled_from(["base", "mid", "apex", None]),
        "part": st.sampled_from([None, "lateral", "anterior stroma", "vesicle", "posterior medial peripheral"]),
        "position": st.none() | st.tuples(st.floats(-1, 1), st.floats(0, 1)),
        "planned_core": st.none() | st.integers(1, 120),
    }
)


def biopsy(places):
    sites = [BiopsySite(**UNSTATED | {"cores_total": 1, "cores_positive": 1} | place) for place in places]
    return SimpleNamespace(sites=sites, mri=None, lesions=())


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(PLACES, min_size=1, max_size=40))
@example([{"side": "left", "level": "mid", "position": (0.5, 0.0)}] * 40)
@example([{}] * 40)
def test_every_site_has_a_marker_of_its_own_in_the_picture_and_on_its_side(places):
    drawn, (width, height) = panels(biopsy(places)), MARKER_PX
    assert len({marker.label for panel in drawn for marker in panel.markers}) == len(places)
    for panel in drawn:
        for a, b in itertools.combinations(panel.markers, 2):
            assert abs(a.x - b.x) >= width or abs(a.y - b.y) >= height
        for marker in panel.markers:
            assert width / 2 <= marker.x <= 2 * MIDLINE_PX - width / 2
            assert height / 2 <= marker.y <= panel.height - height / 2
            if marker.site.side:
                assert (marker.x > MIDLINE_PX) == (marker.site.side == "left")
                assert panel.title.lower().startswith(marker.site.level or "level not")


def test_a_marker_lies_where_its_plan_or_its_words_say():
    stated = [{"position": (0.9, 0.1)}, {"part": "anterior medial"}, {"part": "lateral"}, {"part": "medial"}]
    findings = biopsy([{"side": "left", "level": "mid"} | place for place in stated])
    planned, anterior, lateral, medial = panels(findings)[1].markers
    assert not any(marker.is_aside for marker in (planned, anterior, lateral, medial))
    assert planned.x > lateral.x > medial.x == anterior.x
    assert planned.y < anterior.y < lateral.y < medial.y
    red, _, blue = diagram_picture(findings).getpixel((2 * (2 * MIDLINE_PX + medial.x - 16), 2 * medial.y))
    assert red > 2 * blue, "the PDF's picture has the positive marker at the same place"
