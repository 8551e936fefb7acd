"""Telling a format's own elements from a vendor's of the same name, in the files that are read by element."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

from ranwatch.formats.tables.files import InputFile
from ranwatch.formats.xml_files.extensions import STANDARDS_SITE
from ranwatch.formats.xml_files.parsing import Element, finished_elements, invalid, local_name


def own_elements(file: InputFile, record: str, parent_of: Mapping[str, str] = {}) -> Iterator[Element]:
    """The `finished_elements` that are records, and those in `parent_of` that have that parent."""
    last_parent, parent_name, is_inside_own = None, "", True
    for element in finished_elements(file, *parent_of, record):
        if (parent := element.getparent()) is None:
            continue
        if parent is not last_parent:
            tags = [one.tag for one in element.iterancestors()]
            last_parent, parent_name, root_tag = parent, local_name(parent), tags[-1]
            is_inside_own = all(_own_name(tag, root_tag) for tag in tags)
        if (name := _own_name(element.tag, root_tag)) == record:
            if not is_inside_own:
                raise invalid(file, element, f"a {record} is in a vendor's own element")
            yield element
        elif name and is_inside_own and parent_of[name] == parent_name:
            yield element


def own_children(element: Element, name: str = "*") -> Iterator[Element]:
    """Those in the element's namespace or in none."""
    return element.iterchildren(f"{{{_namespace(element.tag)}}}{name}", f"{{}}{name}")


@lru_cache(maxsize=256)
def _own_name(tag: str, root_tag: str) -> str:
    """Empty for a tag in a vendor's namespace."""
    is_own = (namespace := _namespace(tag)) in ("", _namespace(root_tag)) or STANDARDS_SITE in namespace
    return tag.rpartition("}")[2] if is_own else ""


def _namespace(tag: str) -> str:
    return tag.rpartition("}")[0][1:]
