"""Tables and lists as people save them. Internal: the names below serve fairjax's own readers."""

from fairjax.labels.tables.cells import factorize, merge_spellings, parse_numbers
from fairjax.labels.tables.coded import Coded
from fairjax.labels.tables.lines import read_lines
from fairjax.labels.tables.names import as_names, group_names, identity_names
from fairjax.labels.tables.reader import NoHeaderError, is_typed_file, read_table, release_tables
from fairjax.labels.tables.table import Table

__all__ = [
    "Coded",
    "NoHeaderError",
    "Table",
    "as_names",
    "factorize",
    "group_names",
    "identity_names",
    "is_typed_file",
    "merge_spellings",
    "parse_numbers",
    "read_lines",
    "read_table",
    "release_tables",
]
