"""The declarations at the top of an ARFF file, and ARFF's rules for quoting."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from manylabel._core.errors import list_names
from manylabel._core.limits import check_limit
from manylabel.data.names import repeated
from manylabel.data.schema import CATEGORY, DATE, NUMBER, TEXT
from manylabel.data.source import Block, Source, quote

ID_COMMENT = "% id attribute: "
QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"""@attribute\s+({QUOTED}|[^\s{{'"][^\s{{]*+)\s*(.*)""", re.IGNORECASE)
_BEFORE_COMMENT = re.compile(rf"""(?:(?<![^\s,{{])(?:{QUOTED})|[^%])*+""")
_FIELD = re.compile(rf"""\s*+({QUOTED}|[^,'"][^,]*+|)\s*+(,|\Z)""")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}
_JAVA_DATE_CODES = {
    "yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d",
    "d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "ss": "%S", "a": "%p",
    "SSS": "%f", "SSSSSS": "%f", "EEE": "%a", "EEEE": "%A", "Z": "%z", "X": "%z", "XXX": "%z",
}  # fmt: skip


@dataclass(frozen=True)
class AttributeType:
    kind: str
    values: tuple[str, ...] = ()  # The declared values of a nominal attribute.
    date_format: str = ""


NUMERIC, BINARY = AttributeType(NUMBER), AttributeType(NUMBER, ("0", "1"))


@dataclass
class Header:
    relation: str = ""
    names: list[str] = field(default_factory=list)
    types: list[AttributeType] = field(default_factory=list)
    id_name: str | None = None

    @property
    def meka_label_count(self) -> int | None:
        option = re.search(r"(?<!\S)-[Cc]\s+(-?\d{1,18})\b", self.relation.partition(":")[2])
        return int(option[1]) if option else None


def read_header(source: Source, blocks: Iterator[Block]) -> tuple[Header, Block]:
    """Read up to ``@data``. Returns the header and the rest of that block."""
    header = Header()
    known_types: dict[str, AttributeType] = {}  # Thousands of attributes share a few types.
    for block in blocks:
        for number, line in enumerate(map(str.strip, block.lines), block.first_line):
            if declared := _ATTRIBUTE.match(line):
                name, type_text = declared.groups()
                if type_text not in known_types:
                    known_types[type_text] = _parse_type(source, number, type_text)
                header.names.append(unquote(name))
                header.types.append(known_types[type_text])
            elif line.startswith(ID_COMMENT):
                header.id_name = unquote(line.removeprefix(ID_COMMENT))
            elif line[:9].lower() == "@relation":
                header.relation = unquote(without_comment(line[9:]))
            elif without_comment(line).lower() == "@data":
                _check_count(source, header.names)
                _check_names(source, header.names)
                return header, Block(number + 1, block.lines[number + 1 - block.first_line :])
            elif without_comment(line):
                raise source.error(
                    f"expected @relation, @attribute or @data, but found {quote(line)}.", number
                )
        _check_count(source, header.names)
    raise source.error("there is no @data line, so the file is cut short or is not ARFF.")


def without_comment(line: str) -> str:
    if "%" in line and (kept := _BEFORE_COMMENT.match(line)):
        line = kept[0]
    return line.strip()


def split_fields(text: str) -> list[str]:
    """The comma-separated fields of ``text``, still in their quotes."""
    if "'" not in text and '"' not in text:
        return list(map(str.strip, text.split(",")))
    fields, position = [], 0
    while found := _FIELD.match(text, position):
        fields.append(found[1].strip())
        if not found[2]:
            return fields
        position = found.end()
    raise ValueError(f"the quotes do not match at {quote(text[position:].strip())}.")


def unquote(token: str) -> str:
    if len(token) > 1 and token[0] == token[-1] and token[0] in "'\"":
        return re.sub(r"\\(.)", lambda found: _ESCAPED.get(found[1], found[1]), token[1:-1])
    return token


def _check_count(source: Source, names: list[str]) -> None:
    check_limit("features", len(names), f"{source.name}: it declares {len(names):,} attributes")


def _check_names(source: Source, names: list[str]) -> None:
    if not names:
        raise source.error("there is no @attribute line before @data.")
    if twice := repeated(names):
        raise source.error(f"more than one attribute is named {list_names(twice)}. Rename one.")


def _parse_type(source: Source, line: int, text: str) -> AttributeType:
    text = without_comment(text)
    word, rest = [*text.split(None, 1), "", ""][:2]
    try:
        if text.startswith("{") and text.endswith("}"):
            values = tuple(dict.fromkeys(map(unquote, filter(None, split_fields(text[1:-1])))))
            return BINARY if values == BINARY.values else AttributeType(CATEGORY, values)
        if word.lower() == "date":
            return AttributeType(DATE, date_format=_strptime_format(unquote(rest)))
    except ValueError as error:
        raise source.error(str(error), line) from None
    if word.lower() in ("numeric", "real", "integer") and rest[:1] in ("", "[", "("):  # A range.
        return NUMERIC
    if text.lower() == "string":
        return AttributeType(TEXT)
    if word.lower() == "relational":
        raise source.error("relational (multi-instance) attributes are not supported.", line)
    raise source.error(
        f"{quote(text)} is not a type. Use numeric, string, date, or values in braces.", line
    )


def _strptime_format(java_format: str) -> str:
    def translate(found: re.Match[str]) -> str:
        if found[1] is not None:
            return found[1] or "'"
        if found[0] not in _JAVA_DATE_CODES:
            raise ValueError(f"{found[0]!r} in the date format is not supported.")
        return _JAVA_DATE_CODES[found[0]]

    pattern = java_format.replace("%", "%%") or "yyyy-MM-dd'T'HH:mm:ss"
    return re.sub(r"'([^']*)'|([A-Za-z])\2*", translate, pattern)
