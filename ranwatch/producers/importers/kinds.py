"""Telling a file's format by its content, since management systems name their files in many ways."""

import re
import zipfile
from contextlib import suppress

from ranwatch.core.errors import InputError
from ranwatch.formats.tables.files import InputFile
from ranwatch.formats.tables.table import UnknownColumnsError
from ranwatch.formats.xml_files.parsing import root_name
from ranwatch.formats.xml_files.performance import ROOTS

COUNTER_KINDS = ("performance", "mdc", "omes", "ves")
ARCHIVE_KINDS = ("zip", "tar")
_KIND_OF_ROOT = dict.fromkeys(ROOTS, "performance") | {
    "mdc": "mdc",
    "OMeS": "omes",
    "bulkPmMrDataFile": "mro",
    "traceCollecFile": "trace",
}
_NOT_READ = {
    rb"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook; save it as xlsx or CSV",
    rb"7z\xbc\xaf|Rar!\x1a|\xfd7zXZ|BZh\d1AY&SY|\x28\xb5\x2f\xfd": (
        "packed in a way that is not read; unpack it first, or use zip, tar or gzip"
    ),
    rb"\x30(\x80|\x81.|\x82..|\x83...|\x84....)\xa0": (
        "binary ASN.1, which is not read; have the management system export XML or CSV"
    ),
}
_JSON = re.compile(r'\{\s*["}]|\[\s*[\[{\]]')
_VES = re.compile(r'"(commonEventHeader|perf3gppFields)"\s*:|^\{\s*"eventList"')


def kind_of(file: InputFile) -> str:
    """One of `COUNTER_KINDS`, `ARCHIVE_KINDS`, `mro`, `trace`, `json`, `xlsx`, `parquet` and `text`."""
    head = file.first_bytes
    if head.startswith(b"<"):
        return _xml_kind(file)
    for mark, cause in _NOT_READ.items():
        if re.match(mark, head, re.DOTALL):
            raise InputError(f"{file}: {cause}")
    if head[257:262] == b"ustar":
        return "tar"
    if head.startswith(b"PAR1"):
        return "parquet"
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return "xlsx" if _is_workbook(file) else "zip"
    text = file.head().decode(file.text_encoding, "replace").lstrip("\ufeff").lstrip()
    if _JSON.match(text):
        return "ves" if _VES.search(text) else "json"
    return _xml_kind(file) if text.startswith("<") else "text"


def _xml_kind(file: InputFile) -> str:
    root = root_name(file)
    if root not in _KIND_OF_ROOT:
        raise UnknownColumnsError(
            f"{file}: not a 3GPP performance file or another XML format that is read: its root is "
            f"{root[:40]!r}, and not one of {', '.join(_KIND_OF_ROOT)}"
        )
    return _KIND_OF_ROOT[root]


def _is_workbook(file: InputFile) -> bool:
    with (
        suppress(zipfile.BadZipFile, RuntimeError, ValueError, OSError),
        zipfile.ZipFile(file.path) as archive,
    ):
        return any(name.lower().startswith("xl/") for name in archive.namelist())
    return False
