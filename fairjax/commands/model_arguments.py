"""The flags that name a model and its data."""

import argparse
import logging
from typing import TYPE_CHECKING, Any

from fairjax.commands.photo_arguments import add_alignment_flags
from fairjax.defaults import ATTRIBUTE_RULES
from fairjax.errors import InputError

if TYPE_CHECKING:
    from fairjax.embedding.request import ImageRequest
    from fairjax.models.embedder import Embedder

_logger = logging.getLogger(__name__)


def _numbers(text: str) -> list[float]:
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number, or three as in 123.7,116.3,103.5") from None


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--family", help="who wrote a checkpoint: insightface, magface, adaface, cvlface, tface, imagenet or resnet")
    add("--backbone", metavar="MODULE:FUNCTION", help="your own backbone, if the run used one")
    add("--mean", type=_numbers, metavar="M", help="feed (v − M) / S for v in 0–255; one number, or three as in 1,2,3")
    add("--std", type=_numbers, metavar="S", help="see --mean; three numbers go in the order of --channels")
    add("--channels", type=str.lower, choices=("rgb", "bgr"), help="the order in which the model takes its colours")
    add("--image-size", type=int, metavar="PIXELS", help="run a ViT or a ResNet at this size (default: the model's)")


def add_model_and_data_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a run's folder, an ONNX file, a checkpoint, or a Hugging Face name")
    add_model_flags(parser)
    add("--data", required=True, metavar="PATH", help="folders of people, RecordIO, a pack, a .bin, LFW, RFW or BFW")
    add("--groups", default="", metavar="TABLE", help="attributes by identity or by image path")
    add("--attribute-scores", default="positive", choices=ATTRIBUTE_RULES, help="which of LFW's scores count as yes")
    add("--crop", type=float, metavar="SHARE", help="the central fraction of each image to keep (default: the model's)")
    add_alignment_flags(parser)


def model_flags(arguments: argparse.Namespace) -> dict[str, Any]:
    """Returns those of `add_model_flags` that were given, as arguments of `load_model`."""
    names = ("family", "backbone", "mean", "std", "channels", "image_size")
    return {name: value for name, value in vars(arguments).items() if name in names and value}


def open_request(arguments: argparse.Namespace, **settings: Any) -> "ImageRequest":
    """Returns the images that the flags describe. `settings` are further arguments of `image_request`."""
    from fairjax.embedding.request import image_request

    names = ("groups", "detect", "detector", "face", "landmarks", "max_unreadable")
    return image_request(arguments.data, **{name: getattr(arguments, name) for name in names}, **settings)


def open_model(arguments: argparse.Namespace, *, allow_rows: bool = False) -> "Embedder":
    """Loads the model that the flags describe, and logs how it is fed. A model of features needs `allow_rows`."""
    from fairjax.data.images import RowFrame
    from fairjax.models.embedder import load_model

    model = load_model(arguments.model, **model_flags(arguments)).cropped(getattr(arguments, "crop", None))
    if isinstance(model.frame, RowFrame):
        if not allow_rows:
            raise InputError(
                f"{arguments.model} takes rows of features, and this command needs a model of images. Apply it with "
                "`fairjax embed`, and give that output to `fairjax probe` or `fairjax audit`."
            )
        return model
    _logger.info(f"{model.file}: {model.description}. It sees {model.frame.description}, and runs on {model.device}.")
    if model.feeding_source == "assumed":
        _logger.info("If it was trained on other input, say so with --mean, --std and --channels.")
    return model
