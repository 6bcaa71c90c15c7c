"""The groups of the training images, for the face methods that ask for the field `group`."""

import logging

import numpy as np

from fairjax.data.formats.folders import existing_path
from fairjax.data.formats.people import People
from fairjax.errors import InputError
from fairjax.labels.attributes import DEFAULT_RULES, read_attributes
from fairjax.labels.columns import Columns
from fairjax.labels.rows import PeopleRule, label_rows
from fairjax.labels.tables.cells import factorize_known

_logger = logging.getLogger(__name__)
_FIELD = "data.train_groups_path"


def training_groups(people: People, table: str) -> np.ndarray | None:
    """Returns each image's group as [images, 1], from the table or else from the data set. None if neither has any.

    Groups are numbered from 0 in the order of their names, and the unknown group is -1.
    """
    if not table:
        return None if people.groups is None else factorize_known(people.groups)[1][people.labels, None]
    own = Columns.of_arrays({"path": people.paths(), "identity": people.identity}, "the training images")
    rows = label_rows(own, existing_path(_FIELD, table), PeopleRule(column="identity"))
    attributes = read_attributes(rows, DEFAULT_RULES).values
    if "group" not in attributes and len(attributes) != 1:
        raise InputError(f"{table} ({_FIELD}) has several attributes. Name the one to train with `group`.")
    _, groups = factorize_known(next(iter(attributes.values())).astype(str))
    if groups.max() < 1:
        raise InputError(f"{table} ({_FIELD}) must put the training images in two groups or more. Add the others.")
    unknown = np.sum(groups < 0)
    _logger.info(f"{table} puts the training images in {groups.max() + 1:,} groups, and {unknown:,} of them in none.")
    return groups[:, None]
