"""One document in many legal spellings gives the same records."""

from random import Random

import pytest
from lxml import etree

from ranwatch.core.errors import InputError
from ranwatch.formats.tables.files import InputFile
from ranwatch.formats.xml_files import blocks
from ranwatch.formats.xml_files.mdc import mdc_objects
from ranwatch.formats.xml_files.mro import mro_table
from ranwatch.formats.xml_files.omes import omes_objects
from ranwatch.formats.xml_files.performance import performance_values
from ranwatch.formats.xml_files.trace_records import trace_table
from tests.importing.files import MDC, MRO, OMES, TRACE, group, imported, performance_file, written

CELLS = {"Cell=Å'1/&gt;": [120, "4,5,6", ""], "Cell=B &amp; &quot;C&quot;": [3.25, "NIL", 77, "suspect"]}
PERFORMANCE = performance_file(
    {
        "Hämeenlinna": [
            group(["a&lt;b&gt;", "x&amp;lt;é", "c&#x92;d"], CELLS),
            group(["pmOne", "pmTwo"], {"Cell=D": [10, 2000], "Cell=E": [30, 40]}, listed=True),
        ],
        "Kemi": [group(["pmOne"], {"Cell=F": [512], "Cell=G": []}, end="2026-03-02T08:30:00Z")],
    }
)
ASIDES = ['<!-- <r p="1">9</r> -->', "<!--\n</measValue> it's ]]>\n-->", "<?note <r p='1'>\n\"9</r>?>"]
NAMES = ["r", "suspect", "measType", "measResults", "measValue", "measInfo", "granPeriod", "managedElement"]
RECORDS = ["mv", "PMMOResult", "object", "meas"]
ENCODINGS = ["UTF-8", "UTF-16", "ISO-8859-1"]
ENTITIES = {"<": "&lt;", "&": "&amp;", ">": "&gt;", '"': "&quot;", "'": "&apos;"}


class Speller(Random):
    """Writes a document with each choice that XML leaves open made at random."""

    def document(self, plain, vendors_names=(), wraps=True):
        """A vendor's elements get these names. If it `wraps`, some are only inside one of its own."""
        self.vendors_names, self.wraps = vendors_names, wraps
        root, encoding = etree.fromstring(plain.encode()), self.choice(ENCODINGS)
        doctype = self.choice(["", '<!DOCTYPE x [<!ELEMENT r ANY><!-- ]> --><!ATTLIST r x CDATA "]>">]>'])
        body = self.element(root, {"v": "urn:vendor"}, {})
        text = f"<?xml version='1.0' encoding='{encoding}'?>{self.aside()}{doctype}{body}{self.aside()}"
        return text.replace("\n", self.choice(["\n", "\r\n"])).encode(encoding)

    def element(self, element, declared, bound):
        name, prefix = etree.QName(element), self.choice(["", "", "m", "n"])
        prefix = prefix if name.namespace else ""
        if bound.get(prefix, "") != (name.namespace or ""):
            declared = declared | {prefix: name.namespace}
        if self.random() < 0.1:
            declared = {"m": "urn:vendor"} | declared if prefix != "m" else declared
        tag, bound = f"{prefix}:{name.localname}".lstrip(":"), bound | declared
        attributes = [*element.items(), *((f"xmlns:{one}".rstrip(":"), uri) for one, uri in declared.items())]
        attributes += self.choice([[], [], [("note", 'a/> p="7" >')], [("v:q", "xmlns='x'")]])
        self.shuffle(attributes)
        start = tag + "".join(self.attribute(*pair) for pair in attributes) + self.space()
        children = "".join(self.between(bound) + self.element(child, {}, bound) for child in element)
        content = children + self.between(bound) if children else self.text(element.text or "")
        return (
            f"<{start}>{content}</{tag}{self.space()}>" if content or self.random() < 0.5 else f"<{start}/>"
        )

    def attribute(self, name, value):
        quote = self.choice("'\"")
        value = "".join(self.character(one, "<&" + quote) for one in value)
        return f" {self.space()}{name}{self.space()}={self.space()}{quote}{value}{quote}"

    def text(self, text):
        cut = self.randint(0, len(text))
        return self.aside().join(
            f"<![CDATA[{part}]]>" if self.random() < 0.2 else "".join(self.character(c, "<&") for c in part)
            for part in (text[:cut], text[cut:])
        )

    def character(self, one, forbidden):
        if one in forbidden or self.random() < 0.1:
            return self.choice([f"&#{ord(one)};", f"&#x{ord(one):X};", ENTITIES.get(one, f"&#0{ord(one)};")])
        return one

    def between(self, bound):
        if not self.vendors_names or self.random() < 0.7:
            return self.space() + self.aside()
        name = self.choice(self.vendors_names)
        prefix = self.choice([one for one, uri in bound.items() if uri == "urn:vendor"])
        inner = f'<{name} p="1">1</{name}>'
        return self.choice(
            [
                f'<{prefix}:{name} p="1">1</{prefix}:{name}>',
                f'<{name} xmlns="urn:vendor" p="1"/>',
                f"<extension><more>{inner}</more>{inner}</extension>",
                f"<v:{name}>{inner}</v:{name}>",
            ][: None if self.wraps and name not in RECORDS else 2]
        )

    def aside(self):
        return self.choice(ASIDES) if self.random() < 0.3 else ""

    def space(self):
        return self.choice(["", "", " ", "\n\t"])


def performance_rows(*files):
    return [
        (*piece.objects.drop("_line", "_file").row(at), piece.names[name], text or "")
        for piece in performance_values(files, "UTC")
        for at, name, text in sorted(zip(piece[2].tolist(), piece[3].tolist(), piece[4], strict=True))
    ]


def object_rows(objects):
    return [one._replace(line=0, values=[value or "" for value in one.values]) for one in objects]


def table_rows(table):
    return [row for frame in table.frames(()) for row in frame.drop("_line").rows()]


def file_of(path, content):
    return InputFile(written(path, content))


def test_performance_files_alone_in_blocks_and_together(tmp_path, monkeypatch):
    expected = sorted(performance_rows(file_of(tmp_path / "plain", PERFORMANCE)))
    assert len(expected) == 11 and {"a<b>", "x&lt;é", "c\x92d"} < {row[-2] for row in expected}
    files = [file_of(tmp_path / f"{n}", Speller(n).document(PERFORMANCE, NAMES * (n % 3))) for n in range(40)]
    assert sorted(performance_rows(*files)) == sorted(expected * len(files))
    for seed, file in enumerate(files[:12]):
        monkeypatch.setattr(blocks, "_BLOCK_BYTES", 700 + 211 * seed)
        assert sorted(performance_rows(file)) == expected, seed


@pytest.mark.parametrize(
    ("plain", "rows_of"),
    [
        (MDC, lambda file: object_rows(mdc_objects(file, "UTC"))),
        (OMES, lambda file: object_rows(omes_objects(file, "UTC"))),
        (MRO, lambda file: table_rows(mro_table(file))),
        (TRACE, lambda file: table_rows(trace_table(file, "UTC"))),
    ],
    ids=["mdc", "omes", "mro", "trace"],
)
def test_the_other_formats(tmp_path, plain, rows_of):
    expected = rows_of(file_of(tmp_path / "plain", plain))
    assert len(expected) > 2
    names = sorted({etree.QName(one).localname for one in etree.fromstring(plain.encode()).iter()})
    for seed in range(60):
        # In OMeS, any element of the format's own namespace can be a counter or a group of them.
        spelt = Speller(seed).document(plain, names * (seed % 4), wraps=plain != OMES)
        assert rows_of(file_of(tmp_path / "spelt", spelt)) == expected, seed


def test_a_record_inside_a_vendors_namespace_refuses_the_file(tmp_path):
    text = MDC.replace("<md>", '<v:all xmlns:v="urn:vendor"><md>').replace("</md>", "</md></v:all>")
    with pytest.raises(InputError, match=r"line \d+: a mv is in a vendor's own element"):
        imported(tmp_path, text)


def test_latin_1_by_another_name_and_children_outside_the_roots_namespace(tmp_path):
    text = performance_file({"N": [group(["a"], {"Cell=Å": [1]})]})
    text = text.replace("measCollecFile", "m:measCollecFile").replace("xmlns", "xmlns:m")
    content = f'<?xml version="1.0" encoding="ISO-Latin-1"?>{text}'.encode("latin-1")
    assert imported(tmp_path, content)["kpis"]["cell_id", "a"].rows() == [("Å", 1)]


def test_a_file_with_all_its_values_in_a_vendors_element_does_not_pass_for_empty(tmp_path):
    text = performance_file({"N": ["<all>", group(["a"], {"Cell=A": [1]}), "</all>"]})
    with pytest.raises(InputError, match="line 3: a measValue is in a vendor's own element"):
        imported(tmp_path, text)
