"""What `fairjax embed` takes for a face with an ONNX model, against the bare runtime at its best batch size.

    python benchmarks/onnx_embedding.py [--model=FILE.onnx] [--images=256] [--threads=1]

Neither side embeds the mirror image. The bare runtime gets a float array that is ready in memory. fairjax lists,
hashes, checks and decodes a folder of JPEGs, and writes its file. Both have loaded the model before. Without `--model`,
a stack of convolutions of about a MobileFaceNet's cost stands in. The last line is JSON.
"""

import argparse
import functools
import itertools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from PIL import Image
from timing import report, take_turns

import fairjax
from fairjax.data.pipeline.threads import limited_threads
from fairjax.embedding.request import image_request
from fairjax.jobs.embed import embed_images

BARE_BATCHES = (1, 8)


def write_stand_in(path: Path) -> Path:
    random, widths = np.random.default_rng(0), (3, 64, 128, 256, 512)
    layers = [f"x{n + 1} = Conv<strides=[2,2], pads=[1,1,1,1]>(x{n}, w{n})" for n in range(4)]
    graph = "g (float[N,3,112,112] x0) => (float[N,512] out)"
    nodes = f"{' '.join(layers)} pooled = GlobalAveragePool(x4) out = Flatten(pooled)"
    model = onnx.parser.parse_model(f'<ir_version: 7, opset_import: ["": 13]> {graph} {{ {nodes} }}')
    for n, (before, after) in enumerate(itertools.pairwise(widths)):
        kernel = random.normal(0, 0.05, (after, before, 3, 3)).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(kernel, f"w{n}"))
    onnx.save(model, path)
    return path


def write_faces(folder: Path, count: int) -> None:
    """Writes a flat folder, which says nothing of who is who: noise would set off the search for a better feeding."""
    folder.mkdir()
    for number, coarse in enumerate(np.random.default_rng(0).integers(0, 256, (count, 28, 28, 3), np.uint8)):
        Image.fromarray(coarse).resize((112, 112)).save(folder / f"{number}.jpg", quality=95)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="one that takes any batch of [3, 112, 112]")
    parser.add_argument("--images", type=int, default=256)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, limited_threads(arguments.threads):
        folder = Path(temporary)
        file = arguments.model or write_stand_in(folder / "model.onnx")
        write_faces(folder / "faces", arguments.images)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = arguments.threads, 4
        session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        model = fairjax.load_model(file)
        request = image_request(folder / "faces", max_unreadable=0)
        array = np.random.default_rng(0).uniform(-1, 1, (max(BARE_BATCHES), 3, 112, 112)).astype(np.float32)

        def bare(batch: int) -> None:
            for start in range(0, arguments.images, batch):
                session.run(None, {session.get_inputs()[0].name: array[: min(batch, arguments.images - start)]})

        def ours() -> None:
            embed_images(model, request, folder / "out.npz")
            (folder / "out.npz").unlink()

        works = {f"bare_{batch}": functools.partial(bare, batch) for batch in BARE_BATCHES} | {"fairjax": ours}
        walls: dict[str, list[float]] = {name: [] for name in works}

        def cpu_seconds(name: str, work: Callable[[], None]) -> float:
            wall, cpu = time.perf_counter(), time.process_time()
            work()
            walls[name].append(time.perf_counter() - wall)
            return time.process_time() - cpu

        timers = {name: functools.partial(cpu_seconds, name, work) for name, work in works.items()}
        cpus = take_turns(timers, rounds=arguments.rounds)

    figures = {}
    for clock, times in (("cpu", cpus), ("wall", walls)):
        each = {name: 1000 * float(np.median(rounds)) / arguments.images for name, rounds in times.items()}
        figures[f"{clock}_ms_a_face"] = each
        figures[f"{clock}_ratio"] = min(each[f"bare_{batch}"] for batch in BARE_BATCHES) / each["fairjax"]
    report(figures.pop("cpu_ratio"), threads=arguments.threads, **figures)


if __name__ == "__main__":
    main()
