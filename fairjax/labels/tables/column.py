"""A column, held by Arrow with the type that it came with, and read as text, numbers or vectors on demand."""

import dataclasses
import functools
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairjax.errors import InputError
from fairjax.labels.tables.arrays import as_array
from fairjax.labels.tables.cells import MISSING, TEXT, FileMarks, Place, decimal_marks, parse_written
from fairjax.labels.tables.coded import Coded
from fairjax.labels.tables.names import as_names

_BLOCK = 2**16
_PRINTED_VALUES = 6  # What NumPy prints of a long array. A box has fewer.


def _to_arrow(values: Any) -> pa.ChunkedArray:
    try:
        if hasattr(values, "cat") and hasattr(values, "iloc"):  # Arrow cannot read the categories of `pandas.cut`.
            values = values.astype(object)
        if hasattr(values, "__arrow_c_stream__"):
            return pa.chunked_array(values)
        if hasattr(values, "__array__") and not isinstance(values, pa.Array):
            values = as_array(values)
        if getattr(values, "ndim", 1) == 2:
            return pa.chunked_array([pa.FixedSizeListArray.from_arrays(values.reshape(-1), values.shape[1])])
        return pa.chunked_array([pa.array(values, from_pandas=True)])
    except (pa.ArrowException, OverflowError):  # Values of several types.
        return pa.chunked_array([as_names(np.asarray(values, object)).tolist()], pa.string())


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string())


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    return as_names(np.array([value])).item() if isinstance(value, bytes) else "" if value is None else str(value)


def _as_floats(values: pa.ChunkedArray) -> np.ndarray:
    floats, start = np.empty(len(values)), 0
    for chunk in values.chunks:
        floats[start : start + len(chunk)] = chunk.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        start += len(chunk)
    return floats


def _texts(values: pa.Array) -> np.ndarray:
    if pa.types.is_floating(values.type):  # By way of text, so that a float32 keeps its shortest spelling.
        return as_names(_as_floats(pa.chunked_array([values.cast(pa.string())]))).astype(TEXT)
    texts = np.empty(len(values), TEXT)
    for start in range(0, len(values), _BLOCK):
        texts[start : start + _BLOCK] = list(map(_as_text, values[start : start + _BLOCK].to_pylist()))
    return texts


def _blank_missing(text: pa.ChunkedArray) -> pa.ChunkedArray:
    trimmed = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(pc.ascii_lower(trimmed), pa.array(MISSING, text.type)), None, trimmed)


@dataclasses.dataclass(frozen=True)
class ArrowColumn:
    values: pa.ChunkedArray

    @classmethod
    def of(cls, values: Any) -> "ArrowColumn":
        """Takes an Arrow array, a Series, an array or a list. Each row of a matrix becomes a list."""
        array = values if isinstance(values, pa.ChunkedArray) else _to_arrow(values)
        if pa.types.is_dictionary(array.type):
            kind = array.type.value_type
            plain = pa.large_string() if kind == pa.string_view() else kind
            array = array.cast(pa.dictionary(array.type.index_type, plain)).cast(plain)
        # Arrow's kernels take none of these types.
        kinds = {pa.string_view(): pa.large_string(), pa.null(): pa.string(), pa.float16(): pa.float32()}
        return cls(array.cast(kinds[array.type]) if array.type in kinds else array)

    @property
    def is_typed(self) -> bool:
        """Whether it came as numbers or booleans, and not as text."""
        tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
        return any(test(self.values.type) for test in tests)

    @property
    def _is_list(self) -> bool:
        return isinstance(self.values.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)

    def take(self, mask: np.ndarray) -> "ArrowColumn":
        """Given positions instead, Arrow would first copy all the chunks into one."""
        return ArrowColumn(self.values.filter(mask))

    @functools.cached_property
    def text(self) -> Coded:
        if pa.types.is_nested(self.values.type) or not len(self.values):
            return Coded(_texts(self.values), np.arange(len(self.values), dtype=np.int32))
        encoded = self.values.dictionary_encode(null_encoding="encode")
        distinct = encoded.chunks[-1].dictionary
        # Arrow sorts several times faster than Python, and `factorize` is quick on text that is in order.
        order = pc.sort_indices(distinct).to_numpy() if _is_text(distinct.type) else np.arange(len(distinct))
        rank = np.empty(len(order), np.int32)
        rank[order] = np.arange(len(order))
        codes = np.concatenate([rank.take(chunk.indices.to_numpy()) for chunk in encoded.chunks])
        del encoded
        pa.default_memory_pool().release_unused()  # The table of hashes may be larger than the result.
        return Coded(_texts(distinct.take(order)), codes)

    def beside(self, other: "ArrowColumn") -> Coded:
        """Returns two columns' text as [rows, 2]. A pair's sides share most names, so they are read as one."""
        if not (_is_text(self.values.type) and other.values.type == self.values.type):
            return Coded.side_by_side([self.text, other.text])
        both = ArrowColumn(pa.chunked_array([*self.values.chunks, *other.values.chunks], self.values.type)).text
        return Coded(both.values, np.stack(np.split(both.codes, 2), axis=1))

    def sample(self, count: int) -> np.ndarray:
        """Returns the text of about `count` rows from all over the column."""
        mask = np.zeros(len(self.values), bool)
        mask[:: len(mask) // count + 1] = True
        return np.asarray(self.take(mask).text)

    def numbers(self, place: Place, file_marks: FileMarks) -> np.ndarray:
        if (numbers := self.plain_numbers()) is not None:
            return numbers
        return self.text.read(functools.partial(parse_written, file_marks=file_marks), place)

    def plain_numbers(self) -> np.ndarray | None:
        """Returns the numbers if Arrow can read them, which is if they have no unit and no mark of thousands."""
        if not _is_text(self.values.type):
            return _as_floats(self.values) if self.is_typed else None
        text = self.values
        marks = decimal_marks(map(_as_text, text[:20].to_pylist()))
        if "," in marks and pc.any(pc.match_substring(text, ".")).as_py():
            return None
        if marks == {","}:
            text = pc.replace_substring(text, ",", ".")
        for prepare in (lambda text: text, _blank_missing):
            try:
                return _as_floats(prepare(text))
            except pa.ArrowInvalid:
                continue
        return None

    def holds_lists(self) -> bool:
        """Whether the cells are lists of numbers, or text such as "[0.1, 0.2, …]"."""
        if self._is_list:
            return ArrowColumn(pc.list_flatten(self.values[:1])).is_typed
        if not _is_text(self.values.type):
            return False
        first = _blank_missing(self.values[:1000]).drop_null()[:1]
        pattern = rf"(?s)^[[(](.*?\d\.\d){{{_PRINTED_VALUES}}}"
        return bool(pc.any(pc.match_substring_regex(first, pattern)).as_py())

    def _lists(self, place: Place) -> pa.ChunkedArray:
        if self._is_list:
            return self.values
        text = _blank_missing(
            self.values if _is_text(self.values.type) else ArrowColumn.of(np.asarray(self.text)).values
        )
        cut = pc.index(pc.match_substring(text, "..."), True).as_py()
        if cut >= 0:
            raise InputError(f"{place(cut)}: NumPy cut the list short at '...'. Save it again, from .tolist().")
        bare = pc.replace_substring(pc.replace_substring_regex(text, r"np\.[a-z]+\d+\(|\)", ""), ",", " ")
        return pc.utf8_split_whitespace(pc.utf8_trim(bare, "[]({} \t\r\n"))

    def vectors(self, place: Place) -> np.ndarray:
        """Returns lists, such as "[0.1, 0.2]", as float32. An empty cell gives a row of NaN."""
        lists = self._lists(place)
        lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
        filled = np.flatnonzero(lengths)
        width = int(lengths[filled[0]]) if len(filled) else 1
        if len(uneven := filled[lengths[filled] != width]):
            raise InputError(f"{place(uneven[0])}: {lengths[uneven[0]]} values, where the first row has {width}.")
        flat = ArrowColumn.of(pc.list_flatten(lists))
        numbers = flat.numbers(lambda index: place(filled[index // width]), lambda: (".", "."))
        vectors = np.full((len(lengths), width), np.nan, np.float32)
        with np.errstate(over="ignore"):
            vectors[filled] = numbers.reshape(-1, width)
        return vectors
