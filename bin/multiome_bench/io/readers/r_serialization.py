"""R's serialization format, parsed by rdata from a stream so that unused matrices stay on disk.

rdata's own entry points hold the decompressed file twice, and every vector besides. Here a first
pass parses the structure and records the offset of each long vector, and a second pass reads the
vectors that are requested.
"""

import io
import lzma
import math
import struct
import sys
from collections.abc import Iterator
from compression.zstd import ZstdError
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from rdata.missing import R_INT_NA
from rdata.parser import DEFAULT_ALTREP_MAP, CharFlags, RObject, RObjectInfo, RObjectType
from rdata.parser._ascii import ParserASCII
from rdata.parser._parser import Parser, format_float_with_scipen
from xopen import xopen

from multiome_bench.errors import InputError
from multiome_bench.io.files import build_read_error, translate_read_errors
from multiome_bench.numerics.sparse import iter_chunks
from multiome_bench.utils.typing import Array

DESCRIPTION = "an R object saved by saveRDS() or save()"
# Longer vectors are read on request.
MAX_EAGER_LENGTH = 1 << 20
BUFFER_SIZE = 1 << 18
# rdata recurses once for each element of a pairlist.
RECURSION_LIMIT = 20_000
COMPRESSION_SIGNATURES = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
WORKSPACE_SIGNATURES = (b"RDX2\n", b"RDX3\n", b"RDA2\n", b"RDA3\n")
# The type codes of R's serialize.c that rdata 1.1 does not parse.
PACKAGE_CODE, BASE_NAMESPACE_CODE, UNBOUND_VALUE_CODE = 248, 250, 252
HAS_ATTRIBUTES_FLAG = 1 << 9
LATIN1_FLAG = int(CharFlags.LATIN1) << 12
STRING_HEADER = struct.Struct(">ii")
# What an S4 slot stores in place of NULL.
NULL_SLOT_SYMBOL = b"\x01NULL\x01"


class _Stream:
    """The decompressed content of a file. A backward seek restarts the decompression."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.exit_stack = ExitStack()
        self.position = 0

    def reopen(self) -> None:
        self.exit_stack.close()
        self.file = self._open_decompressed(self.path)
        # GEO's .rds.gz files compress the output of saveRDS() a second time.
        if self.file.peek().startswith(COMPRESSION_SIGNATURES):
            self.file = self._open_decompressed(self.file)
        self.position = 0

    def _open_decompressed(self, source: Any) -> io.BufferedReader:
        file: Any = self.exit_stack.enter_context(xopen(source, "rb", threads=0))
        return self.exit_stack.enter_context(io.BufferedReader(file, BUFFER_SIZE))

    def translate_errors(self, *error_types: type[Exception]) -> AbstractContextManager[None]:
        return translate_read_errors(
            self.path, DESCRIPTION, lzma.LZMAError, ZstdError, *error_types
        )

    def read(self, size: int) -> bytes:
        content = self.file.read(size)
        self.position += len(content)
        if len(content) != size:
            raise EOFError("the file ends inside an object")
        return content

    def seek(self, position: int) -> None:
        if position < self.position:
            self.reopen()
        while self.position < position:
            self.read(min(position - self.position, BUFFER_SIZE))

    def read_numbers(self, stored_dtype: np.dtype[Any], length: int, dtype: DTypeLike) -> Array:
        values = np.empty(length, dtype)
        for chunk in iter_chunks(length, stored_dtype.itemsize, BUFFER_SIZE):
            content = self.read((chunk.stop - chunk.start) * stored_dtype.itemsize)
            values[chunk] = _convert_numbers(np.frombuffer(content, stored_dtype), dtype)
        return values

    def iter_strings(self, length: int) -> Iterator[str | None]:
        read = self.read
        for _ in range(length):
            flags, size = STRING_HEADER.unpack(read(STRING_HEADER.size))
            yield None if size == -1 else _decode_string(read(size), flags & LATIN1_FLAG)


@dataclass
class _DeferredVector:
    """A vector that is still in the file. `dtype` is None for strings."""

    stream: _Stream
    position: int
    length: int
    dtype: np.dtype[Any] | None

    def load(self, dtype: DTypeLike | None = None) -> Any:
        with self.stream.translate_errors():
            self.stream.seek(self.position)
            if self.dtype is None:
                return list(self.stream.iter_strings(self.length))
            dtype = dtype or self.dtype.newbyteorder("=")
            return self.stream.read_numbers(self.dtype, self.length, dtype)


class _StreamParser(Parser):
    """rdata's parser for the XDR format, with deferred vectors and the types that it lacks."""

    def __init__(self, stream: _Stream) -> None:
        super().__init__(altrep_constructor_dict=ALTREP_CONSTRUCTORS)
        self.stream = stream
        self.unread_flags: int | None = None

    def parse_int(self) -> int:
        flags, self.unread_flags = self.unread_flags, None
        return int.from_bytes(self.stream.read(4), signed=True) if flags is None else flags

    def parse_string(self, length: int) -> bytes:
        return self.stream.read(length)

    def _parse_length(self) -> int:
        length = self.parse_int()
        return int.from_bytes(self.stream.read(8)) if length == -1 else length

    def _parse_array(self, dtype: DTypeLike) -> Any:
        return self._parse_array_values(dtype, self._parse_length())

    def _parse_array_values(self, dtype: DTypeLike, length: int) -> Any:
        stored_dtype = np.dtype(dtype).newbyteorder(">")
        if length <= MAX_EAGER_LENGTH:
            return self.stream.read_numbers(stored_dtype, length, dtype)
        vector = _DeferredVector(self.stream, self.stream.position, length, stored_dtype)
        self.stream.seek(vector.position + length * stored_dtype.itemsize)
        return vector

    def parse_nullable_int_array(self, **_: Any) -> Any:
        return self._parse_array(np.int32)

    def parse_nullable_bool_array(self, **_: Any) -> Any:
        return self._parse_array(np.int32)

    def _parse_strings(self) -> Any:
        length = self._parse_length()
        if length <= MAX_EAGER_LENGTH:
            return list(self.stream.iter_strings(length))
        vector = _DeferredVector(self.stream, self.stream.position, length, None)
        for _ in self.stream.iter_strings(length):
            pass
        return vector

    def expand_altrep_to_object(self, info: RObject, state: RObject) -> tuple[RObjectInfo, Any]:
        # A constructor may load a deferred vector, which moves the stream.
        position = self.stream.position
        expanded = super().expand_altrep_to_object(info, state)
        self.stream.seek(position)
        return expanded

    def parse_R_object(
        self,
        reference_list: list[RObject] | None = None,
        bytecode_rep_list: list[RObject | None] | None = None,
        info_int: int | None = None,
    ) -> RObject:
        references = [] if reference_list is None else reference_list
        flags = self.parse_int()
        code = flags & 0xFF
        if code == RObjectType.STR.value:
            node = _build_node(RObjectType.STR, self._parse_strings())
        elif code == RObjectType.RAW.value:
            node = _build_node(RObjectType.RAW, self._parse_array(np.uint8))
        else:
            node = _build_node(RObjectType.NIL, None)
            if code == RObjectType.BCODE.value:
                self.parse_int()
                self._skip_bytecode(references)
            elif code == PACKAGE_CODE:
                self.parse_int()
                self._parse_strings()
                references.append(node)
            elif code == RObjectType.WEAKREF.value:
                references.append(node)
            elif code not in (BASE_NAMESPACE_CODE, UNBOUND_VALUE_CODE):
                self.unread_flags = flags
                return super().parse_R_object(references)
        if flags & HAS_ATTRIBUTES_FLAG:
            node.attributes = self.parse_R_object(references)
        return node

    def _skip_bytecode(self, references: list[RObject]) -> None:
        """Skip a compiled function, as Seurat's command log holds. rdata fails on some."""
        self.parse_R_object(references)
        for _ in range(self.parse_int()):
            self._skip_bytecode_constant(references)

    def _skip_bytecode_constant(self, references: list[RObject]) -> None:
        kind = RObjectType(self.parse_int())
        if kind is RObjectType.BCREPDEF:
            self.parse_int()
            kind = RObjectType(self.parse_int())
        if kind is RObjectType.BCODE:
            self._skip_bytecode(references)
        elif kind is RObjectType.BCREPREF:
            self.parse_int()
        else:
            has_attributes = kind in (RObjectType.ATTRLANG, RObjectType.ATTRLIST)
            if has_attributes:
                self.parse_R_object(references)
            # The constant itself, or else the tag of a pairlist, which its head and tail follow.
            self.parse_R_object(references)
            if has_attributes or kind in (RObjectType.LANG, RObjectType.LIST):
                self._skip_bytecode_constant(references)
                self._skip_bytecode_constant(references)


class RValue:
    """A node of the parse tree. The slots of an S4 object are its attributes."""

    def __init__(self, node: RObject) -> None:
        self.node = node.referenced_object or node
        self.type = self.node.info.type

    @property
    def classes(self) -> list[str]:
        """The `class` attribute. An S4 object does not list its superclasses."""
        return self.get_names("class") or []

    def find_attribute(self, name: str) -> RValue | None:
        """Return the attribute or slot `name`, or None if it is absent or NULL."""
        attributes = _convert_pairlist(self.node.attributes)
        return attributes[name] if name in attributes and not attributes[name].is_null() else None

    def get_attribute(self, name: str) -> RValue:
        """Return the attribute or slot `name`, or raise `InputError`."""
        if (attribute := self.find_attribute(name)) is None:
            raise InputError(
                f"an R object of class {', '.join(self.classes) or 'unknown'} lacks the slot "
                f"{name!r}. Load it in R, apply UpdateSeuratObject() or updateObject(), and save "
                "it again."
            )
        return attribute

    def get_names(self, attribute_name: str = "names") -> list[Any] | None:
        """Return the strings of an attribute, or None if it is absent."""
        attribute = self.find_attribute(attribute_name)
        return None if attribute is None else attribute.load_strings()

    def is_null(self) -> bool:
        """Return whether this is R's NULL."""
        if self.type is RObjectType.SYM:
            return self.node.value.value == NULL_SLOT_SYMBOL
        return self.type in (RObjectType.NIL, RObjectType.NILVALUE)

    def list_items(self) -> list[tuple[str, RValue]]:
        """Return the names and elements of a list. The name of an unnamed element is empty."""
        if self.type is not RObjectType.VEC:
            return []
        names = self.get_names() or [""] * len(self.node.value)
        return [
            (name or "", RValue(node)) for name, node in zip(names, self.node.value, strict=True)
        ]

    def load_numbers(self, dtype: DTypeLike | None = None) -> Array:
        """Return a logical, integer or double vector.

        NA is `R_INT_NA` in an integer result, which logicals give too, and NaN in a float result.
        """
        values = self.node.value
        if isinstance(values, _DeferredVector):
            return values.load(dtype)
        # rdata's ASCII parser masks NA.
        if self.type is not RObjectType.REAL:
            values = np.ma.filled(values.astype(np.int32, copy=False), R_INT_NA)
        return _convert_numbers(values, dtype or values.dtype)

    def load_strings(self) -> list[Any]:
        """Return a character vector, with None for NA."""
        values = self.node.value
        if isinstance(values, _DeferredVector):
            return values.load()
        if not values or not isinstance(values[0], RObject):
            return values
        return [
            None
            if node.value is None
            else _decode_string(node.value, node.info.gp & CharFlags.LATIN1)
            for node in values
        ]


@contextmanager
def open_r_file(path: Path) -> Iterator[dict[str, RValue]]:
    """Yield the variables of an .rda file by name, or the object of an .rds file under "".

    The content decides the format and the compression. Vectors must be loaded inside the block.
    """
    stream = _Stream(path)
    with stream.exit_stack:
        # rdata reports malformed input with these built-in exceptions.
        with stream.translate_errors(AssertionError, LookupError, RuntimeError, ValueError):
            stream.reopen()
            is_workspace = stream.file.peek().startswith(WORKSPACE_SIGNATURES)
            stream.seek(len(WORKSPACE_SIGNATURES[0]) if is_workspace else 0)
            root = _parse_stream(stream)
        yield _convert_pairlist(root) if is_workspace else {"": RValue(root)}


def _parse_stream(stream: _Stream) -> RObject:
    format_line = stream.file.readline(3)
    stream.position += len(format_line)
    parser: Parser
    if format_line == b"X\n":
        parser = _StreamParser(stream)
    elif format_line in (b"A\n", b"A\r\n"):
        parser = ParserASCII(
            memoryview(stream.file.read()),
            expand_altrep=True,
            altrep_constructor_dict=ALTREP_CONSTRUCTORS,
        )
    else:
        raise build_read_error(stream.path, DESCRIPTION, "it lacks R's file signature")
    recursion_limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(recursion_limit, RECURSION_LIMIT))
    try:
        root = parser.parse_all().object
    finally:
        sys.setrecursionlimit(recursion_limit)
    # The decompressor verifies the checksum when it reaches the end.
    stream.position += len(stream.file.read(1))
    return root


def _build_node(kind: RObjectType, value: Any) -> RObject:
    return RObject(RObjectInfo(kind, False, False, False, 0, 0), value, None)


def _convert_pairlist(node: RObject | None) -> dict[str, RValue]:
    values = {}
    while node is not None and node.info.type is RObjectType.LIST:
        head, tail = node.value
        if node.tag is not None:
            values[_decode_string(RValue(node.tag).node.value.value, False)] = RValue(head)
        node = tail
    return values


def _convert_numbers(values: Array, dtype: DTypeLike) -> Array:
    # R's NA for doubles is a signalling NaN.
    with np.errstate(invalid="ignore", over="ignore"):
        converted = values.astype(dtype, copy=False)
    if values.dtype.kind == "i" and converted.dtype.kind == "f":
        converted[values == R_INT_NA] = np.nan
    return converted


def _decode_string(content: bytes, is_latin1: int) -> str:
    try:
        return content.decode("latin-1" if is_latin1 else "utf-8")
    except UnicodeDecodeError:
        # Before version 4.2, R on Windows stored unmarked strings in the system's code page.
        return content.decode("cp1252", errors="replace")


def _expand_deferred_strings(state: RObject) -> tuple[RObjectInfo, Any]:
    """Evaluate a lazy `as.character()` of numbers. rdata's version fails on NA."""
    source = RValue(state.value[0])
    penalty = int(state.value[1].value[0])

    def format_number(number: float) -> str:
        if source.type is RObjectType.INT:
            return str(int(number))
        # R prints 15 significant digits.
        return format_float_with_scipen(float(f"{number:.15g}"), penalty).decode()

    numbers = source.load_numbers(np.float64).tolist()
    strings = [None if math.isnan(number) else format_number(number) for number in numbers]
    return _build_node(RObjectType.STR, None).info, strings


ALTREP_CONSTRUCTORS = {**DEFAULT_ALTREP_MAP, b"deferred_string": _expand_deferred_strings}
