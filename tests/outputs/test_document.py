"""A document as plain text."""

import pytest

from pcadtool.outputs.document import Chapter, Document, Emphasis, Illustration, TextTable, plain_text
from pcadtool.results.identity import Identity
from pcadtool.results.names import written_name


def test_text_has_all_that_is_stated_and_nothing_that_is_only_printed():
    picture = Illustration(lambda: pytest.fail("text needs no picture"), "A caption")
    document = Document(
        title="Prostate MRI",
        identity=Identity(case="1.2.3", study_uid="1.2.3", patient_id="P1", accession="A1"),
        facts={"PSA": "6 ng/mL", "Age": None},
        chapters=[
            Chapter("Indication", [""]),
            Chapter("Findings", ["One\x1b.", picture, TextTable(["Core", "Side", "Grade"], [["P1", "left", ""]])]),
            Chapter("Key images", [picture]),
            Chapter("Sectors", ["Many."], printed_only=True),
            Chapter("Impression", [Emphasis("PI-RADS 4.")]),
        ],
        notice="For research only.",
    )
    assert plain_text(document) == (
        "PROSTATE MRI\nPatient ID: P1\nAccession: A1\nPSA: 6 ng/mL\n\n"
        "FINDINGS\nOne .\n- P1; Side: left\n\nIMPRESSION\nPI-RADS 4.\n\nFor research only.\n"
    )


@pytest.mark.parametrize(
    ("stored", "written"),
    [
        ("Doe^Jane^Q^Dr^MD", "Dr Jane Q Doe MD"),
        ("Jane Doe", "Jane Doe"),
        ("Doe^", "Doe"),
        ("佐藤^花子", "佐藤 花子"),
        ("=佐藤^花子", "佐藤 花子"),
        ("Sato^Hanako=佐藤^花子=さとう^はなこ", "Hanako Sato (佐藤 花子, さとう はなこ)"),
        ("a^b^c^d^e^f", "d b c a e f"),
        ("^^", ""),
    ],
)
def test_names_are_given_as_people_write_them(stored, written):
    assert written_name(stored) == written
