"""Writes small files in the layouts of the field's face data sets."""

import io
import pickle
import struct

import numpy as np
from PIL import Image

MAGIC = bytes.fromhex("0a23d7ce")
RACES = ("African", "Asian", "Caucasian", "Indian")
FIVE_POINTS = np.array(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
)


def face(person, image, size=16):
    """A pattern for each person, with so much noise for each image that some pairs are misjudged."""
    pattern = np.random.default_rng(person).uniform(60, 196, (4, 4, 3))
    pixels = pattern + np.random.default_rng([person, image, 1]).normal(0, 50, pattern.shape)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).resize((size, size))


def encoded(image, format="JPEG"):
    image.save(file := io.BytesIO(), format)
    return file.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def tabbed(rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


def chunks(payload):
    """One record as MXNet writes it: split wherever the magic is aligned."""
    cuts = [at for at in range(0, len(payload), 4) if payload[at : at + 4] == MAGIC]
    parts = [payload[start + 4 : end] for start, end in zip([-4, *cuts], [*cuts, len(payload)], strict=True)]
    flags = [1, *[2] * (len(parts) - 2), 3] if cuts else [0]
    return b"".join(
        MAGIC + struct.pack("<I", flag << 29 | len(part)) + part + bytes(-len(part) % 4)
        for flag, part in zip(flags, parts, strict=True)
    )


def record(label, key, body=b""):
    if np.ndim(label):
        return chunks(struct.pack(f"<IfQQ{len(label)}f", len(label), 0, key, 0, *label) + body)
    return chunks(struct.pack("<IfQQ", 0, label, key, 0) + body)


def write_records(folder, records):
    """Writes train.rec and train.idx from the records' bytes by key, and returns the offsets by key."""
    offsets = dict(zip(records, np.cumsum([0, *map(len, records.values())]).tolist(), strict=False))
    write(folder / "train.rec", b"".join(records.values()))
    write(folder / "train.idx", tabbed(offsets.items()))
    return offsets


def insightface_records(labels, images):
    """The images from key 1 with (identity, aligned) as their labels, then key 0, then one record an identity."""
    records = {key: record([labels[key - 1], 1], key, image) for key, image in enumerate(images, 1)}
    starts = [*(np.unique(labels, return_index=True)[1] + 1).tolist(), len(images) + 1]
    records[0] = record([len(images) + 1, len(images) + len(starts)], 0)
    for key, span in enumerate(zip(starts, starts[1:], strict=False), len(images) + 1):  # noqa: RUF007
        records[key] = record(span, key)
    return records


def write_bupt_records(root, people=8, images=5):
    labels = np.repeat(np.arange(people), images).tolist()
    bodies = [encoded(face(1000 + label, row)) for row, label in enumerate(labels)]
    write_records(root / "Equalizedface", insightface_records(labels, bodies))
    write(root / "Equalizedface/property", f"{people},112,112")
    rows = [(f"m.0b{label}/{row}-FaceId-0.jpg", label, label % 4) for row, label in enumerate(labels)]
    write(root / "train_balancedface.lst", tabbed(rows[::-1]))
    return root


def write_bupt_folders(root, people=8, images=5):
    for person, image in np.ndindex(people, images):
        picture = face(1000 + person, image, 16 + 4 * (person % 2))
        write(root / f"race_per_7000/{RACES[person % 4]}/m.0b{person}/{image}-FaceId-0.jpg", encoded(picture))
    return root


def pair_rows(names):
    """Ten folds, one for each two people: three genuine pairs, then three impostor pairs."""
    for first, second in zip(names[::2], names[1::2], strict=True):
        yield from [(first, 1, 2), (first, 2, 3), (second, 1, 3)]
        yield from [(first, number, second, number) for number in (1, 2, 3)]


def write_bin(path, names, start=0):
    images = [
        encoded(face(start + names.index(name), number))
        for row in pair_rows(names)
        for name, number in (row[:2], (row[-2] if len(row) == 4 else row[0], row[-1]))
    ]
    return write(path, pickle.dumps((images, [len(row) == 3 for row in pair_rows(names)])))


def rfw_names(race):
    return [f"m.0{race[:2].lower()}_{person}" for person in range(20)]


def write_rfw(root, *, bins=False):
    """The loose crops have their faces off the centre, so that they match the `.bin` files only once aligned."""
    for order, race in enumerate(RACES):
        names, start, landmarks = rfw_names(race), 100 * (order + 1), []
        write(root / f"test/txts/{race}/{race}_pairs.txt", tabbed(pair_rows(names)))
        if bins:
            write_bin(root / f"{race}_test.bin", names, start)
            continue
        for person, image in np.ndindex(len(names), 3):
            name = f"test/data/{race}/{names[person]}/{names[person]}_{image + 1:04d}.jpg"
            corner = (8 * image, 4 * order)
            (photograph := Image.new("RGB", (80, 80), "white")).paste(face(start + person, image + 1, 56), corner)
            write(root / name, encoded(photograph))
            landmarks.append((f"/{name}", person, *((FIVE_POINTS + 0.5) / 2 - 0.5 + corner).ravel()))
        write(root / f"test/txts/{race}/{race}_lmk.txt", tabbed(landmarks))
    return root


LFW_NAMES = [f"Given{person}_Family" for person in range(20)]


def write_lfw(root, *, as_bin=False):
    """Half the people are Male and a different half Smiling, clearly; 5 o' Clock Shadow is faint for all but one."""
    write(root / "pairs.txt", tabbed([(10, 3), *pair_rows(LFW_NAMES)]))
    rows = [
        (
            name.replace("_", " "),
            image,
            1.5 if person < 10 else -1.25,
            2.5 if person % 8 < 4 else -0.5,
            0.1 + (not person),
        )
        for person, name in enumerate(LFW_NAMES)
        for image in (1, 2, 3)
    ]
    header = [("# LFW Attribute Scores",), ("#", "person", "imagenum", "Male", "Smiling", "5 o' Clock Shadow")]
    write(root / "lfw_attributes.txt", tabbed(header + rows))
    if as_bin:
        return write_bin(root / "lfw.bin", LFW_NAMES)
    for person, name in enumerate(LFW_NAMES):
        for image in (1, 2, 3):
            write(root / f"lfw-deepfunneled/{name}/{name}_{image:04d}.jpg", encoded(face(person, image, 250)))
    return root


def write_bupt_download(root):
    """Eight people in the records, and six among the photographs, so that a count tells which were read."""
    write_bupt_records(root / "rec_for_mxnet")
    write_bupt_folders(root / "images", people=6)
    return root


def write_rfw_download(root):
    write_rfw(root / "images")
    for order, race in enumerate(RACES):
        write_bin(root / f"bin_for_mxnet/RFW_test/{race}_test.bin", rfw_names(race), 100 * (order + 1))
    write(root / "readme.txt", "RFW")
    return root


def said(record, *, stops_pass=None):
    """The words of a record's doubts, or of those that do or do not stop a pass."""
    return "\n".join(str(doubt) for doubt in record.doubts if stops_pass in (None, doubt.stops_pass))
