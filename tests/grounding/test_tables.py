import csv
import io
import json
import zipfile

import pytest

from layers_map import InputError
from layers_map.mapping.grounding.ror import ror_table
from layers_map.mapping.grounding.tables import (
    ABBREVIATION,
    TAXA,
    TERMS_FOLDER,
    Table,
    Term,
    anatomy_term,
    species_term,
)


@pytest.mark.parametrize(
    ("word", "taxon", "name"),
    [
        ("Berghia stephanieae", "1287507", "Berghia stephanieae"),  # the first row
        ("domestic cow", "9913", "Bos taurus"),  # the last of six synonyms
        ("c. Elegans", "6239", "Caenorhabditis elegans"),
        ("Trachemys scripta elegans", "31138", "Trachemys scripta elegans"),  # the last row
    ],
)
def test_a_species_is_found_by_its_name_or_a_synonym(word, taxon, name):
    term = species_term(word)
    assert (term.identifier, term.name) == (taxon, name)


def test_the_lexicons_species_agree_with_the_published_table():
    found = {slug: species_term(slug.replace("-", " ")) for slug in TAXA}
    absent = {slug for slug, term in found.items() if term is None}
    assert absent <= {"pan-troglodytes", "taeniopygia-guttata"}
    assert all(term.identifier == TAXA[slug] for slug, term in found.items() if term)


@pytest.mark.parametrize(
    ("word", "identifier"),
    [
        ("Primary  visual_cortex ", "0002436"),
        ("CA3", "0003883"),
        ("MRN", None),  # median raphe nucleus here, midbrain reticular nucleus in the Allen atlas
        ("amygdal", None),
        ("left amygdala and more", None),
    ],
)
def test_anatomy_matches_exactly(word, identifier):
    term = anatomy_term(word)
    assert (term and term.identifier) == identifier


def test_each_anatomical_word_means_what_it_does_in_the_whole_table():
    lines = (TERMS_FOLDER / "anatomy.tsv").read_text("utf-8").splitlines()[1:]
    rows = list(csv.reader(lines, dialect="excel-tab"))
    whole = Table(
        Term(number, name, [word for word in synonyms if not ABBREVIATION.fullmatch(word)])
        for number, name, *synonyms in rows
    )
    words = [word for row in rows for word in row[1:]]
    assert list(map(anatomy_term, words)) == list(map(whole.find, words))


ORGANISATIONS = [
    ("000000a01", "active", "Hill College", "Collège; de la Colline", "HC"),
    ("000000b02", "active", "City University", "Town School", "CU"),
    ("000000c03", "active", "Other Place", "City University", "OP"),
    ("000000d04", "withdrawn", "Hill College", "Old Name", "ON"),
]


def dump(form):
    if form == "json":
        kinds = (["ror_display", "label"], ["alias"], ["acronym"])
        return json.dumps(
            [
                {
                    "id": f"https://ror.org/{key}",
                    "status": status,
                    "names": [{"value": n, "types": t} for n, t in zip(names, kinds, strict=True)],
                }
                for key, status, *names in ORGANISATIONS
            ]
        )
    rows = csv.writer(text := io.StringIO())
    kinds = ("ror_display", "label", "alias", "acronym")
    rows.writerow(["id", "status", *(f"names.types.{kind}" for kind in kinds)])
    for key, status, name, alias, acronym in ORGANISATIONS:
        aliases = f"fr: {alias}; no_lang_code: {key}"
        rows.writerow([f"https://ror.org/{key}", status, name, f"en: {name}", aliases, acronym])
    return text.getvalue()


@pytest.mark.parametrize("form", ["json", "csv", "zip"])
def test_ror_names_that_only_one_organisation_has(tmp_path, form):
    path = tmp_path / f"ror.{form}"
    if form == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("v1.50-ror-data.csv", "id,name\n")
            archive.writestr("v1.50-ror-data_schema_v2.csv", dump("csv"))
    else:
        path.write_text(dump(form), "utf-8")
    find = ror_table(str(path)).find
    college = find("hill college")
    assert (college.identifier, college.name) == ("000000a01", "Hill College")
    assert find("Collège; de la Colline").identifier == "000000a01"
    assert [find(word) for word in ("City University", "HC", "Old Name", "Hill")] == [None] * 4


@pytest.mark.parametrize("content", [None, "", "[{", '[{"id": "x", "name": "Schema 1"}]'])
def test_a_bad_dump_is_named(tmp_path, content):
    if content is not None:
        (tmp_path / "ror.json").write_text(content)
    with pytest.raises(InputError, match=r"ror_dump: .*ror\.json"):
        ror_table(str(tmp_path / "ror.json"))


def test_a_dump_that_cannot_be_unpacked_is_named(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "ror.zip", "w") as archive:
        archive.writestr("ror.csv", dump("csv"))
        archive.getinfo("ror.csv").compress_type = 9  # Deflate64, as Windows packs large files
    with pytest.raises(InputError, match=r"ror\.zip is damaged"):
        ror_table(str(path))


def test_an_oversized_dump_is_refused(tmp_path):
    with open(tmp_path / "ror.json", "wb") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(InputError, match="larger than 1 GiB"):
        ror_table(str(tmp_path / "ror.json"))
