"""A file or standard input: decompressed, decoded and cut into lines, within the limits."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import sys
import warnings
import zlib
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from manylabel._core.errors import InputError, ManylabelWarning
from manylabel._core.limits import check_limit, check_memory, get_limit
from manylabel._core.types import FilePath

BLOCK_BYTES = 2**18  # Small enough that the parsers' temporaries stay in the processor's cache.
_SUSPECT_RATIO = 200  # Real data seldom packs this well.
_SUSPECT_BYTES = 2**22
_SUSPECT_WEIGHT = 64
COMPRESSORS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
_COMPRESSION_MARKS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"\xfd7zXZ": lzma} | {
    b"BZh%d1AY" % level: bz2 for level in range(1, 10)
}
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # Before UTF-16, whose mark starts the same way.
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


@dataclass(frozen=True)
class Block:
    """Whole lines without their ends, and the number of the first."""

    first_line: int
    lines: list[str]

    def content(self, comment: str) -> tuple[list[int], list[str]]:
        """The numbers and the stripped text of the lines that are neither blank nor comments."""
        stripped = list(map(str.strip, self.lines))
        kept = [at for at, line in enumerate(stripped) if line and line[0] != comment]
        return [self.first_line + at for at in kept], [stripped[at] for at in kept]


class Source:
    """Something to read once, from its start. The path "-" is standard input."""

    def __init__(self, path: FilePath, encoding: str | None = None) -> None:
        self.path = None if os.fspath(path) == "-" else Path(path)
        self.name = "standard input" if self.path is None else os.fspath(path)
        self.stem, self.suffix = split_name(self.path or "input")
        self._encoding, self._is_compressed, self._line = encoding, False, 1
        self._bytes = self._read_bytes()
        self.head = next(self._bytes, b"")

    def close(self) -> None:
        self._bytes.close()

    def error(self, problem: str, place: str | int | None = None) -> InputError:
        return InputError(f"{self.where(place)}: {problem}")

    def warn(self, remark: str, place: str | int | None = None) -> None:
        warnings.warn(f"{self.where(place)}: {remark}", ManylabelWarning, stacklevel=2)

    def where(self, place: str | int | None) -> str:
        """The name of the file, with a place in it. A number is a line."""
        if place is None:
            return self.name
        return f"{self.name}, {place if isinstance(place, str) else f'line {place}'}"

    def beside(self, suffix: str) -> Path | None:
        """The companion file of ``x.arff``, which ``x-train.arff`` and ``x_test.arff`` share."""
        stem = self.stem
        while self.path and stem:
            for spelling in (suffix, suffix[:-3] + suffix[-3:].upper()):
                if (candidate := self.path.with_name(stem + spelling)).is_file():
                    return candidate
            stem = stem[: max(*map(stem.rfind, "-_. "), 0)]
        return None

    def preview(self) -> str:
        """The start of the text, well enough decoded to tell its format."""
        return self.head[:16384].decode(self._first_encoding(), "replace").lstrip("\ufeff")

    def seekable(self) -> Path | io.BytesIO:
        """The file itself where it can be opened again, or else its content."""
        if self.path and self.path.is_file() and not self._is_compressed:
            return self.path
        content = io.BytesIO()
        for data in chain([self.head], self._bytes):
            check_memory(content.tell(), f"Holding {self.name}", "Save it as a plain file first.")
            content.write(data)
        content.seek(0)
        return content

    def blocks(self) -> Iterator[Block]:
        """The text in blocks of lines. LF, CRLF and CR each end a line."""
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        unfinished: list[str] = []
        length, longest = 0, get_limit("line_bytes")
        for piece in chain(self._decoded(), [None]):
            text = newlines.decode(piece or "", final=piece is None)
            if "\0" in text:
                line = self._line + text.count("\n", 0, text.index("\0"))
                raise self.error("this holds a NUL byte, so it is damaged or not text.", line)
            *lines, rest = text.split("\n")
            if lines:
                lines[0] = "".join([*unfinished, lines[0]])
                unfinished, length = [], 0
            unfinished.append(rest)
            length += len(rest)
            if length > longest or max(map(len, lines), default=0) > longest:
                self._refuse_long_line([*map(len, lines), length])
            if lines:
                yield Block(self._line, lines)
                self._line += len(lines)
        if last := "".join(unfinished).rstrip("\x1a"):  # DOS ended files with Ctrl-Z.
            yield Block(self._line, [last])

    def check_expansion(self, packed: int, size: int) -> None:
        """Refuse ``size`` bytes that came of ``packed``: far sooner if they look like a bomb's."""
        subject = f"{self.name}: it decompresses to at least {size:,} bytes"
        if _is_suspect(packed, size):
            size *= _SUSPECT_WEIGHT
            subject += f", over {_SUSPECT_RATIO} times their packed size, which counts as {size:,}"
        check_limit("decompressed_bytes", size, subject)

    def _refuse_long_line(self, lengths: list[int]) -> None:
        for line, length in enumerate(lengths, self._line):
            subject = f"{self.where(line)}: the line has at least {length:,} characters"
            check_limit("line_bytes", length, subject)

    def _read_bytes(self) -> Generator[bytes, None, None]:
        if self.path and self.path.is_dir():
            raise InputError(f"{self.name} is a folder. Give the name of a file in it.")
        with self.path.open("rb") if self.path else nullcontext(sys.stdin.buffer) as raw:
            stream: Any = raw if hasattr(raw, "peek") else io.BufferedReader(raw)
            start = stream.peek(8)
            modules = [
                module for mark, module in _COMPRESSION_MARKS.items() if start.startswith(mark)
            ]
            self._is_compressed = bool(modules)
            if modules:
                is_file = self.path is not None and self.path.is_file()
                yield from self._decompress(modules[0], stream, may_look_ahead=is_file)
            else:
                yield from iter(lambda: stream.read(BLOCK_BYTES), b"")

    def _decompress(self, module: Any, raw: Any, may_look_ahead: bool) -> Iterator[bytes]:
        size = 0
        try:
            with module.open(packed := _Counted(raw)) as stream:
                while data := stream.read(BLOCK_BYTES):
                    size += len(data)
                    self.check_expansion(packed.n_bytes, size)
                    # Measuring a suspiciously compact file is far quicker than parsing it.
                    if may_look_ahead and self.path and _is_suspect(packed.n_bytes, size):
                        may_look_ahead = False
                        with self.path.open("rb") as again:
                            deque(self._decompress(module, again, False), maxlen=0)
                    yield data
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise self.error(f"the compressed file is damaged or cut short ({error}).") from None

    def _first_encoding(self) -> str:
        if self._encoding:
            try:
                b"a".decode(self._encoding, "ignore")
            except (LookupError, ValueError):
                raise InputError(f"{self._encoding!r} is not a known encoding.") from None
            return self._encoding
        for mark, encoding in _BYTE_ORDER_MARKS.items():
            if self.head.startswith(mark):
                return encoding
        start = self.head[:200]
        even, odd = start[::2].count(0), start[1::2].count(0)
        if max(even, odd) > len(start) / 4 > 8 * min(even, odd):  # UTF-16 without its mark.
            return "utf-16-be" if even > odd else "utf-16-le"
        return "utf-8"

    def _decoded(self) -> Iterator[str]:
        encoding = self._first_encoding()
        decoder = codecs.getincrementaldecoder(encoding)()
        may_be_windows = self._encoding is None and encoding == "utf-8"
        for data in chain([self.head], self._bytes, [b""]):
            try:
                text = decoder.decode(data, final=not data)
            except UnicodeDecodeError as error:
                # Valid UTF-8 beyond ASCII is no accident: then the file is damaged, not Windows.
                if not (may_be_windows and error.object[: error.start].isascii()):
                    raise self._undecodable(error, encoding) from None
                encoding, decoder = "Windows-1252", codecs.getincrementaldecoder("cp1252")()
                text = self._decode_windows(error.object)
            except UnicodeError as error:
                raise self.error(f"this is not {encoding} text ({error}).") from None
            may_be_windows = may_be_windows and text.isascii()
            yield text.lstrip("\ufeff") if data is self.head else text

    def _decode_windows(self, data: bytes) -> str:
        try:
            text = data.decode("cp1252")
        except UnicodeDecodeError as error:
            raise self._undecodable(error, "UTF-8 or Windows-1252") from None
        if "\0" not in text:
            word = next((word for word in text.split() if not word.isascii()), "")
            self.warn(
                f"this is not UTF-8, so it was read as Windows-1252. If {word[:40]!r} looks "
                "wrong, save the file as UTF-8, or name its encoding (--encoding)."
            )
        return text

    def _undecodable(self, error: UnicodeDecodeError, encoding: str) -> InputError:
        return self.error(
            f"the byte 0x{error.object[error.start]:02X} is not {encoding} text. Save the file as "
            "UTF-8, or name its encoding (--encoding).",
            self._line + error.object.count(b"\n", 0, error.start),
        )


@dataclass
class _Counted:
    """A stream that knows how much was read of it, as a pipe does not."""

    stream: Any
    n_bytes: int = 0

    def read(self, size: int = -1) -> bytes:
        data: bytes = self.stream.read(size)
        self.n_bytes += len(data)
        return data


def _is_suspect(packed: int, size: int) -> bool:
    return size > max(_SUSPECT_RATIO * packed, _SUSPECT_BYTES)


def split_name(path: FilePath) -> tuple[str, str]:
    """The stem and the lower-case suffix of a file's name, under any suffix of compression."""
    name = Path(path)
    if name.suffix.lower() in COMPRESSORS:
        name = Path(name.stem)
    if name.name.lower().endswith(".xc.txt"):
        return name.name[: -len(".xc.txt")], ".xc.txt"
    return name.stem, name.suffix.lower()


def quote(cell: str) -> str:
    """A cell as a message shows it."""
    return repr(cell if len(cell) <= 40 else cell[:37] + "...")
