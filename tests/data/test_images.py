import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from fairjax.data.dataset import Dataset
from fairjax.data.formats.image_tree import all_images
from fairjax.data.images import Frame, UnreadableImage, decode

# Dark at the top left and light at the bottom right, and not symmetric, so any turn or flip shows.
GREY = (np.add.outer(np.arange(24) * 2, np.arange(32) * 6) + 10).astype(np.uint8)


def encoded(image, format, **options):
    image.save(buffer := io.BytesIO(), format, **options)
    return buffer.getvalue()


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6  # The viewer must turn it a quarter clockwise.
    return encoded(Image.fromarray(np.rot90(GREY)), "JPEG", exif=exif, quality=98)


def wide(bits):
    return np.round(GREY * ((2**bits - 1) / 255)).astype(np.uint16)


def colour_png(values, colour_type=2):
    """Pillow cannot write 16 bits a channel in colour."""

    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    header = struct.pack(">IIBBBBB", values.shape[1], values.shape[0], 16, colour_type, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


FORMS = {
    **{
        f"{bits} bits in a png": lambda bits=bits: encoded(Image.fromarray(wide(bits)), "PNG")
        for bits in (8, 10, 12, 14)
    },
    **{f"{bits} bits in colour": lambda bits=bits: colour_png(np.dstack([wide(bits)] * 3)) for bits in (8, 12, 16)},
    "12 bits with alpha": lambda: colour_png(np.dstack([*[wide(12)] * 3, np.full(GREY.shape, 65535)]), 6),
    "12 bits shifted up": lambda: encoded(Image.fromarray(wide(12) << 4), "PNG"),
    "12 bits in a 16-bit pgm": lambda: b"P5 32 24 65535\n" + wide(12).astype(">u2").tobytes(),
    "12 bits in a tiff": lambda: encoded(Image.fromarray(wide(12)), "TIFF"),
    "tiff": lambda: encoded(Image.fromarray(GREY).convert("RGB"), "TIFF"),
    "gif": lambda: encoded(Image.fromarray(GREY), "GIF"),
    "grey pgm": lambda: encoded(Image.fromarray(GREY), "PPM"),
    "16-bit pgm": lambda: b"P5 32 24 65535\n" + (GREY.astype(int) * 257).astype(">u2").tobytes(),
    "12-bit pgm": lambda: b"P5 32 24 4095\n" + np.round(GREY * (4095 / 255)).astype(">u2").tobytes(),
    "16-bit png": lambda: encoded(Image.fromarray(GREY.astype(np.uint16) * 257), "PNG"),
    "rgba png": lambda: encoded(Image.fromarray(GREY).convert("RGBA"), "PNG"),
    "grey and alpha png": lambda: encoded(Image.fromarray(GREY).convert("LA"), "PNG"),
    "palette png": lambda: encoded(Image.fromarray(GREY).convert("P"), "PNG"),
    "cmyk jpeg": lambda: encoded(Image.fromarray(GREY).convert("CMYK"), "JPEG", quality=98),
    "turned jpeg": turned,
    "bmp": lambda: encoded(Image.fromarray(GREY).convert("RGB"), "BMP"),
    "webp": lambda: encoded(Image.fromarray(GREY), "WEBP", lossless=True),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_pixels(tmp_path, form):
    (tmp_path / "a.png").write_bytes(FORMS[form]())
    image = all_images(tmp_path).read(0)
    np.testing.assert_allclose(np.asarray(image.convert("L"), int), GREY, atol=3)
    framed = Frame(16)(image)
    assert framed.shape == (16, 16, 3) and framed.dtype == np.uint8


def test_a_dark_image_that_was_scaled_to_sixteen_bits_stays_dark():
    image = decode(encoded(Image.fromarray((GREY // 20).astype(np.uint16) * 257), "PNG"))
    np.testing.assert_array_equal(image, GREY // 20)


@pytest.mark.parametrize("bits", [12, 16])
@pytest.mark.parametrize(
    "save", [lambda values: encoded(Image.fromarray(values), "PNG"), lambda values: colour_png(np.dstack([values] * 3))]
)
def test_the_sixteen_bit_images_of_a_set_have_one_scale(tmp_path, bits, save):
    """Only the last image is bright, and a sample of the set would miss it."""
    for number in range(99):
        (tmp_path / f"{number}.png").write_bytes(save(wide(bits) // (5 + number % 20)))
    (tmp_path / "99.png").write_bytes(save(wide(bits) | 1))
    source = all_images(tmp_path)
    dataset = Dataset(source, Frame(8), np.arange(100))
    images = np.zeros((100, 8, 8, 3), np.uint8)
    assert not dataset.read_into(list(images), dataset.rows)
    wanted = [GREY.mean() / (5 + number % 20) for number in range(99)] + [GREY.mean()]
    np.testing.assert_allclose(images.mean(axis=(1, 2, 3)), wanted, atol=1.5)
    assert len(source.doubts) == (bits < 16)


def test_what_is_transparent_does_not_show():
    assert not np.asarray(decode(encoded(Image.new("RGBA", (4, 4), (200, 0, 0, 0)), "PNG"))).any()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a JPEG"),
        pytest.param(encoded(Image.fromarray(GREY), "PPM")[:400], "truncated", id="cut short"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 1 1\n", "not a JPEG"),
        pytest.param(encoded(Image.fromarray(GREY / np.float32(255)), "TIFF"), "floating-point", id="floats"),
        pytest.param(b"P6 32 24 65535\n" + wide(12).repeat(3).astype(">u2").tobytes(), "lower ones", id="12-bit ppm"),
        pytest.param(colour_png(np.dstack([wide(12), wide(16)]), 4), "lower ones", id="12-bit grey and alpha"),
        (b"P5 9000 9000 255\n", "more than 80,000,000 pixels"),
    ],
)
def test_unreadable_images_give_their_cause(content, cause):
    with pytest.raises(UnreadableImage, match=cause):
        decode(content)


def test_frames_keep_the_centre():
    np.testing.assert_array_equal(Frame(24, channels=1, keep_aspect=True)(GREY)[..., 0], GREY[:, 4:28])
    np.testing.assert_array_equal(Frame(12, channels=1, crop=0.5)(GREY[:, :24])[..., 0], GREY[6:18, 6:18])
