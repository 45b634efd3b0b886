"""Reads XML input as SUMO does: compressed or not, in any encoding, and without namespaces."""

import gzip
import json
import re
import xml.etree.ElementTree as ET
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.parsers import expat

from trafficmbrl.errors import InputError, describe_cause

_GZIP_MAGIC = b"\x1f\x8b"
_ZLIB_MAGICS = (b"\x78\x01", b"\x78\x9c", b"\x78\xda")
_EBCDIC_MAGIC = "<?xm".encode("cp037")
_DECLARED_ENCODING = re.compile(rb"""<\?xml\s[^>]*?encoding\s*=\s*["']([\w.:-]+)""")
_DECLARATION = re.compile(r"\A<\?xml\s[^>]*>")


def decompress(content: bytes) -> bytes:
    """Return `content` decompressed. SUMO detects compression by content, and reports damage."""
    with suppress(OSError, EOFError, zlib.error):
        if content.startswith(_GZIP_MAGIC):
            return gzip.decompress(content)
        if content.startswith(_ZLIB_MAGICS):
            return zlib.decompress(content)
    return content


def convert_to_utf8(content: bytes) -> bytes:
    """Return `content` in UTF-8 with no XML declaration, or unchanged if it can't be decoded."""
    if declared := _DECLARED_ENCODING.match(content):
        encoding = declared[1].decode()
    else:  # XML and JSON distinguish UTF-8, UTF-16 and UTF-32 by the same leading bytes.
        encoding = "cp037" if content.startswith(_EBCDIC_MAGIC) else json.detect_encoding(content)
    with suppress(LookupError, ValueError):
        return _DECLARATION.sub("", content.decode(encoding), count=1).rstrip("\0").encode()
    return content


def read_xml_bytes(path: Path) -> bytes:
    """Return the content of an input file, decompressed and in UTF-8."""
    try:
        return convert_to_utf8(decompress(path.read_bytes()))
    except OSError as error:
        raise InputError(f"{path} can't be read: {describe_cause(error)}.") from None


def scan_xml(
    path: Path,
    handle_start: Callable[[str, dict[str, str]], object],
    handle_end: Callable[[str], object] | None = None,
    handle_text: Callable[[str], object] | None = None,
) -> None:
    """Call `handle_start` with each element's tag and attributes, and `handle_end` at its end."""
    content, parser = read_xml_bytes(path), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = handle_start, handle_end
    parser.CharacterDataHandler = handle_text
    try:
        parser.Parse(content, True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise InputError(f"{path} can't be read as XML: {error}.") from None


def parse_xml(path: Path) -> ET.Element:
    """Return the root element of an input file."""
    builder = ET.TreeBuilder()
    scan_xml(path, builder.start, builder.end, builder.data)
    return builder.close()


def read_sumolib_network(path: Path, **options: bool) -> Any:
    """Return the `sumolib.net.Net` of a network file. `options` are those of sumolib's reader."""
    from sumolib.net import NetReader

    reader = NetReader(**options)
    scan_xml(path, reader.startElement, reader.endElement)
    reader.endDocument()
    return reader.getNet()
