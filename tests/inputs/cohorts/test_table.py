from datetime import date

import pytest

from pcadtool.errors import InputError
from pcadtool.inputs.cohorts import cells
from pcadtool.inputs.cohorts.table import read_rows

FORMS = {
    "plain": "case,patient,t2w\n007,p 1,a/t2.nii\n",
    "semicolons and a byte-order mark": "\ufeffcase;patient;t2w\r\n007;p 1;a/t2.nii\r\n",
    "tabs": "case\tpatient\tt2w\n007\tp 1\ta/t2.nii",
    "capitals and spaces": ' Case , PATIENT, T2w \n 007 , "p 1", a/t2.nii \n',
    "blank rows and columns": "\n,,,\ncase,patient,t2w,\n,,,\n007,p 1,a/t2.nii,\n\n",
    "a title": "Our cohort, 2024\nsep=;\ncase;patient;t2w\n007;p 1;a/t2.nii\n",
    "backslashes": "case,patient,t2w\n007,p 1,a\\t2.nii\n",
    "from R": '"","case","patient","t2w","slide"\nNA,"007","p 1","a/t2.nii",NA\nNA,NA,NA,NA,NA\n',
    "failed look-ups": "case,patient,t2w,psa,dwi\n007,p 1,a/t2.nii,#N/A,NaN\n",
    "case last": "t2w;patient;case\na/t2.nii;p 1;007\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_as_spreadsheets_save_it(form, tmp_path):
    (tmp_path / "c.csv").write_bytes(FORMS[form].encode())
    assert read_rows(tmp_path / "c.csv") == [{"case": "007", "patient": "p 1", "t2w": str(tmp_path / "a/t2.nii")}]


def test_identifiers_that_only_look_rounded_are_kept(tmp_path):
    patients = ["24E12", "123456700001", "123457000000", "1234567890123450", "1.2.840"]
    (tmp_path / "c.csv").write_text("case,patient\n" + "".join(f"{n},{one}\n" for n, one in enumerate(patients)))
    assert [row["patient"] for row in read_rows(tmp_path / "c.csv")] == patients


def test_a_case_may_start_with_any_character(tmp_path):
    (tmp_path / "c.csv").write_text("case,t2w\n#1,a\n=2,b\n")
    assert [row["case"] for row in read_rows(tmp_path / "c.csv")] == ["#1", "=2"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"name,t2w\na,b\n", "no header row with a `case` column"),
        (b"case,t2w\n", "no cases"),
        (b'case,psa\na,"1,234"\n', "line 2 has a `psa` of 1,234, which may be thousands"),
        (b"case;psa\na;4,5\nb;1.234\n", "line 3 has a `psa` of 1.234"),
        (b"case,t2w\na,x\nA,y\n", "line 3 repeats the case name of line 2"),
        (b"case,patient\na,1.23457E+11\nb,1.23457E+11\n", "line 2 and 1 more have a `patient` that a spreadsheet has"),
        (b"case;accession\na;7\nb;2,40001E+11\n", "line 3 has a `accession` that a spreadsheet has rounded"),
        (b"case,specimen\na,1e+11\n", "rounded"),
        (b"case,patient\na,123457000000\n", "rounded"),
        (b"case,patient\na,12345678901234500\nb,22345678901234500\n", "rounded"),
        (b"case,t2w\n,x\n", "line 2 has no case name"),
        (b"case,t2w\na,x,y\n", "line 2 has more cells"),
        (b"case,t2w,T2W\na,x,y\n", "t2w appears twice"),
        (b'case,t2w\na,"x\nb,y\n', "check its quotes"),
        ("case,t2w\né,x\n".encode("cp1252"), "save it as CSV UTF-8"),
        ("case,t2w\na,x\n".encode("utf-16"), "save it as CSV UTF-8"),
    ],
)
def test_the_cause_is_named(content, cause, tmp_path):
    (tmp_path / "c.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_rows(tmp_path / "c.csv")


@pytest.mark.parametrize("text", ["case,PSA (ng/mL)\na,4.125\n", "case;psa\na;4,125\n", "case;psa\na;4.125\nb;6.5\n"])
def test_three_decimals_are_read_where_the_file_tells(text, tmp_path):
    (tmp_path / "c.csv").write_text(text)
    assert cells.psa_ng_ml(read_rows(tmp_path / "c.csv")[0]) == 4.125


READERS = {
    "psa": cells.psa_ng_ml,
    "age": cells.age_years,
    "treated": cells.treated,
    "cores": cells.cores,
    "biopsy_date": cells.biopsy_date,
}


@pytest.mark.parametrize(
    ("column", "value", "forms"),
    [
        ("psa", 6.5, ["6.5", "6,50", "6,5 ng/ml", "6.5µg/L", "6.50E+00", "\uff16\uff0e\uff15"]),
        ("psa", 1234.5, ["1,234.5", "1.234,5", "1 234,5"]),
        ("age", 67, ["67", "67,0", "067Y", "67 years"]),
        ("treated", True, ["1", "TRUE", "Yes", "WAHR", "1.0", "HIFU", "Radiotherapy 2019", "AS, then ADT", "放射線"]),
        ("treated", False, ["0", "FALSE", "n", "None", "no treatment", "Active surveillance", "treatment-naïve"]),
        ("treated", None, ["unknown", "?"]),
        ("psa", None, ["<0.1", "< 0,01 ng/mL", "≤0.1", ">100", "undetectable", "0"]),
        ("age", None, [">89", "90+"]),
        ("cores", 2, ["2", "2.0", "2,00"]),
        ("biopsy_date", date(2024, 1, 31), ["2024-01-31", "20240131", "31/01/2024", "1/31/24 0:00", "31-Jan-24"]),
        ("biopsy_date", date(2024, 2, 1), ["01.02.2024", "2024-02-01T09:30:00Z", "February 1, 2024"]),
    ],
)
def test_cells_as_people_write_them(column, value, forms):
    assert [READERS[column]({column: form}) for form in forms] == [value] * len(forms)
    assert READERS[column]({}) is None


@pytest.mark.parametrize(
    ("column", "forms"),
    [
        ("psa", ["<", "<x", "-4", "inf", "4-6", "06.Mai", "6.5 nmol/L", "1,2,3"]),
        ("age", ["1957", "6", "6_7"]),
        ("treated", ["2", "-1"]),
        ("cores", ["1.5", "0", "2/3"]),
        (
            "biopsy_date",
            ["01/02/2024", "01-02-2024", "24/02/03", "24-02-03", "24.02.03", "45322", "2024-02-30", "2024"],
        ),
    ],
)
def test_a_doubtful_cell_is_refused(column, forms):
    for form in forms:
        with pytest.raises(InputError, match=f"`{column}` is '{form}'.*; "):
            READERS[column]({column: form})
