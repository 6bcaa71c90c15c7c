"""Racial Faces in the Wild, as folders with their lists or as one `.bin` for each race."""

from collections.abc import Mapping
from pathlib import Path
from typing import cast

import numpy as np

from fairjax.data.formats.bins import EncodedSource, read_bin
from fairjax.data.formats.folders import FolderSource
from fairjax.data.formats.image_tree import images_of_people
from fairjax.data.formats.people import Gallery
from fairjax.data.formats.races import RACES, RFW_NESTINGS, race_folder
from fairjax.doubts import Doubt
from fairjax.errors import InputError
from fairjax.labels.pair_lists import read_pair_list
from fairjax.labels.pairs import Pairs

_LIST_FOLDERS = ("", "{race}", "txts", "txts/{race}", "test/txts/{race}", "../txts/{race}")


def _by_race(root: Path, folders: tuple[str, ...], name: str) -> dict[str, Path]:
    places = ((race, root / folder.format(race=race) / name.format(race=race)) for folder in folders for race in RACES)
    return {race: path for race, path in places if path.is_file()}


def _pair_lists(root: Path) -> dict[str, Path]:
    return _by_race(root, _LIST_FOLDERS, "{race}_pairs.txt")


def rfw_bins(root: Path) -> dict[str, Path]:
    return _by_race(root, ("test", ""), "{race}_test.bin")


def is_rfw(root: Path) -> bool:
    return bool(rfw_bins(root) or (race_folder(root, RFW_NESTINGS) and _pair_lists(root)))


def _joined(source: EncodedSource | FolderSource, galleries: Mapping[str, Gallery]) -> Gallery:
    """Returns the races as one set, each with its own folds. `source` holds their images in the same order."""
    sizes = [len(gallery) for gallery in galleries.values()]
    identities = [gallery.identity for gallery in galleries.values() if gallery.identity is not None]
    listed = [cast(Pairs, gallery.pairs) for gallery in galleries.values()]
    folds = [pairs.folds for pairs in listed if pairs.folds is not None]
    pairs = Pairs(
        np.concatenate([pairs.rows + start for pairs, start in zip(listed, np.cumsum(sizes) - sizes, strict=True)]),
        np.concatenate([pairs.same for pairs in listed]),
        np.concatenate(folds) if len(folds) == len(listed) else None,
        np.repeat(list(galleries), [len(pairs.same) for pairs in listed]),
    )
    identity = np.concatenate(identities) if len(identities) == len(listed) else None
    doubts = tuple(doubt for gallery in galleries.values() for doubt in gallery.doubts)
    races = {"group": np.repeat(list(galleries), sizes)}
    return Gallery(source, np.arange(len(source)), identity, races, pairs, doubts=doubts)


def _from_bins(bins: Mapping[str, Path], lists: Mapping[str, Path]) -> Gallery:
    galleries = {race: read_bin(bins[race], lists.get(race)) for race in sorted(bins)}
    parts = {race: cast(EncodedSource, gallery.source) for race, gallery in galleries.items()}
    named = "with the identities in RFW's pair lists" if set(bins) <= set(lists) else "without identities"
    source = EncodedSource(
        [image for part in parts.values() for image in part.images],
        [f"{race}/{name}" for race, part in parts.items() for name in part.names],
        [place for part in parts.values() for place in part.places],
        f"{', '.join(bins[race].name for race in parts)}, {named}",
    )
    return _joined(source, galleries)


def _from_folders(folder: Path, lists: Mapping[str, Path]) -> Gallery:
    galleries, paths = {}, []
    for race in sorted(lists):
        source = images_of_people(folder / race, depth=1)
        galleries[race] = Gallery.of(source).paired(read_pair_list(lists[race]))
        paths += [f"{race}/{source.paths[row]}" for row in galleries[race].rows]
    return _joined(FolderSource(folder, paths), galleries)


def read_rfw(root: Path, lists_folder: Path | None = None) -> Gallery:
    """Returns the pairs of every race. The aligned `.bin` files are preferred where both forms are present."""
    bins, lists, folder = rfw_bins(root), _pair_lists(lists_folder or root), race_folder(root, RFW_NESTINGS)
    if lists_folder and not lists:
        raise InputError(f"RFW's pairs are a folder with African_pairs.txt and the like, and {lists_folder} has none.")
    if bins:
        gallery = _from_bins(bins, lists)
    elif folder and lists:
        gallery = _from_folders(folder, lists)
    else:
        raise InputError(
            f"{root} is not RFW. It must hold African_test.bin and the like, or data/<race>/<id>/ with "
            "txts/<race>/<race>_pairs.txt."
        )
    missing = [race for race in RACES if race not in (bins or lists)]
    if missing:
        text = f"The set lacks RFW's {' and '.join(missing)} pairs, so its spreads are not comparable."
        return gallery.doubted(Doubt(text, stops_pass=True))
    return gallery


def read_rfw_download(root: Path, lists_folder: Path | None) -> Gallery:
    """As `read_rfw`, for lists that the user did not name. Lists that do not fit the `.bin` files are set aside."""
    try:
        return read_rfw(root, lists_folder)
    except InputError as error:
        if not (lists_folder and rfw_bins(root)):
            raise
        text = "RFW's lists do not fit, so it is read without identities, and its intervals resample pairs."
        return read_rfw(root).doubted(Doubt(text, stops_pass=False, private=str(error)))
