"""Writes one tiny example of every format that a release stores, and records its public surface.

    PYTHONPATH=CHECKOUT python tests/released/freeze.py CHECKOUT tests/released/COMMIT

CHECKOUT is a checkout of the release. All data is generated. test_released.py tests every folder that this wrote.
Only the last release's interface is promised, so delete the surface.json and configs/ of the one before.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

ONE_DEVICE = "--config.train.devices=1 --config.checkpoint.keep=1"
NARROW = "--config.method.projector=8,16"  # The usual projector would be most of the bytes here.
ROWS = f"{ONE_DEVICE} --config.data.path=rows.csv --config.data.target=topic --config.data.bias=site"
FINISHED = {
    "finished/features": f"--config=uowreg_features:smoke {ROWS}",
    "finished/leace": f"--config=uowreg_features:smoke,leace {ROWS}",
    "finished/erm": f"--config=uowreg_features:smoke,erm {ROWS}",
    "finished/labellessface": f"--config=labellessface_demo:smoke {ONE_DEVICE}",
    "finished/uowreg": f"--config=uowreg_cmnist:smoke {ONE_DEVICE} {NARROW}",
}
UNFINISHED = {
    "unfinished/features": f"--config=uowreg_features:smoke {ROWS} --config.train.epochs=8 --config.train.log_every=2",
    "unfinished/joint": f"--config=labellessface_demo:smoke,joint {ONE_DEVICE}",
    "unfinished/labellessface": f"--config=labellessface_folder:smoke {ONE_DEVICE} --config.model.width=2 "
    "--config.data.path=faces --config.data.groups=people.csv",
    "unfinished/uowreg": f"--config=uowreg_folder:smoke {ONE_DEVICE} {NARROW} --config.data.path=faces "
    "--config.data.groups=images.csv --config.data.target=smiling --config.data.bias=group",
    "unfinished/engraving": f"--config=uowreg_engraving:smoke {ONE_DEVICE} --config.model.embedding_size=4 "
    "--config.method.projector=16",
}
COMMANDS = {
    "pack": "pack faces --size=16 --lossless",
    "embeddings.npz": "embed finished/labellessface --data=pack --groups=people.csv",
    "uowreg_embeddings.npz": "embed finished/uowreg --data=pack",
    "features_embeddings.npz": "embed finished/features --data=rows.csv",
    "leace_embeddings.npz": "embed finished/leace --data=rows.csv",
    "probe": "probe rows.csv --target=topic --bias=site",
    "search": "audit crowd.npz --identification",
    "model.onnx": "export finished/labellessface",
    "evaluation": "eval model.onnx --data=pack --groups=people.csv",
    "audit": "audit scores.csv --fmr=0.05",
    "other_audit": "audit scores.csv --fmr=0.05 --columns=score=other",
    "embeddings_audit": "audit embeddings.npz --fmr=0.05",
    "comparison": "compare audit other_audit",
    "map": "debias fit crowd.npz --fit-groups=group --fmr=0.01",
    "mapped.npz": "debias apply map embeddings.npz",
    "map.onnx": "debias export map",
}


def write_inputs():
    random = np.random.default_rng(0)
    people, images = ["identity,group"], ["path,group,smiling"]
    for person in range(12):
        Path(f"faces/p{person}").mkdir(parents=True)
        group = ("north", "south")[person % 2]
        people.append(f"p{person},{group}")
        pattern = random.uniform(60, 196, (4, 4, 3))
        for image in range(5):
            pixels = (pattern + random.normal(0, 30, pattern.shape)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels.repeat(4, 0).repeat(4, 1)).save(f"faces/p{person}/{image}.png")
            images.append(f"p{person}/{image}.png,{group},{image % 2}")
    scores = ["id1,id2,same,group,score,other"]
    for row in range(400):
        first, same = row % 40, row < 160
        second = first if same else (first + 2 * (row // 40)) % 40
        values = random.normal(0.5 * same, 0.15 + 0.1 * (first % 2), 2)
        group = ("north", "south")[first % 2]
        scores.append(f"p{first},p{second},{same:d},{group},{values[0]:.4f},{values[1]:.4f}")
    rows = ["identity,topic,site,u,v,w"]
    for row in range(200):
        topic, site = row % 2, row // 2 % 2
        values = random.normal([topic, site, 0], 0.5)
        rows.append(f"p{row // 2},{'ab'[topic]},{('north', 'south')[site]},{','.join(f'{x:.3f}' for x in values)}")
    for name, lines in {"people.csv": people, "images.csv": images, "scores.csv": scores, "rows.csv": rows}.items():
        Path(name).write_text("\n".join(lines) + "\n")
    identity = np.repeat(np.arange(600), 2)
    centres = random.normal(size=(600, 16)) + 1.5 * (np.arange(600) % 2)[:, None]
    embeddings = centres[identity] + random.normal(0, 0.3, (1200, 16))
    np.savez_compressed("crowd.npz", embeddings=embeddings.astype(np.float16), identity=identity, group=identity % 2)


def start(command):
    return subprocess.Popen([sys.executable, "-m", "fairjax.main", *command.split()], stdout=subprocess.DEVNULL)


def run(command):
    from fairjax.main import main

    assert main(command.split()) == 0, command


def stop_after_an_epoch(command, folder):
    """Sends SIGTERM once the first epoch is logged, so that the checkpoint holds margins and best weights."""
    process, log = start(f"{command} --workdir={folder}"), Path(folder, "metrics.jsonl")
    while not log.exists() or log.read_bytes().count(b"\n") < 2:
        assert process.poll() is None
        time.sleep(0.001)
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 128 + signal.SIGTERM
    assert not Path(folder, "results.json").exists()


def outcome(folder):
    log = [json.loads(line) for line in Path(folder, "metrics.jsonl").read_text().splitlines()]
    return {"log": log, "metrics": json.loads(Path(folder, "results.json").read_text())["metrics"]}


def record_surface(checkout):
    import surface

    from fairjax.main import VERBS

    shutil.copytree(checkout / "configs", "configs", ignore=shutil.ignore_patterns("__pycache__"))
    configs = sorted(Path("configs").glob("*.py"))
    # A variant's name stands in quotes somewhere in these files.
    sources = [*configs, *checkout.glob("fairjax/config/*.py")]
    words = sorted({word for path in sources for word in re.findall(r'"(\w+)"', path.read_text("utf-8"))})
    docs = "".join(page.read_text("utf-8") for page in checkout.glob("docs/**/*.md"))
    offered = {
        "names": {name: surface.describe(surface.find(name), docs) for name in surface.public_names()},
        "flags": {verb: surface.flags(verb) for verb in VERBS},
    }
    recipes = {path.stem: surface.fields_by_variant(path, words) for path in configs}
    for name, content in {"surface.json": offered, "recipes.json": recipes}.items():
        Path(name).write_text(json.dumps(content, separators=(",", ":")) + "\n")


def tidy(root, checkout):
    """Empties what is only rendered, keeping its name, and takes out the names of this machine and its folders."""
    for path in [path for path in root.rglob("*") if path.is_file()]:
        if "tfevents" in path.name:
            path.unlink()
        elif path.suffix in (".html", ".pdf", ".svg") or path.parent.name == "figures":
            path.write_bytes(b"")
        elif path.name in ("command.json", "commit_success.txt"):
            path.write_text(path.read_text().replace(str(root), "/elsewhere"))
    for path in [path for path in root.rglob("*") if path.is_file()]:
        assert not any(os.fsencode(folder) in path.read_bytes() for folder in (root, checkout)), path


def freeze(checkout, out):
    import fairjax

    assert Path(fairjax.__file__).is_relative_to(checkout), "Set PYTHONPATH to the checkout."
    root = Path(tempfile.mkdtemp()).resolve()
    os.chdir(root)
    write_inputs()
    for folder, command in FINISHED.items():
        run(f"{command} --workdir={folder}")
    resumed = {}
    for folder, command in UNFINISHED.items():
        stop_after_an_epoch(command, folder)
        shutil.copytree(folder, "resumed")
        run(f"{command} --workdir=resumed")
        resumed[folder] = outcome("resumed")
        shutil.rmtree("resumed")
    for name, command in COMMANDS.items():
        run(f"{command} --out={name}")
    assert np.load("map/map.npz")["design"] != "none", "A map that changes nothing would test nothing."
    record = {"commands": FINISHED | UNFINISHED | COMMANDS, "resumed": resumed}
    Path("record.json").write_text(json.dumps(record) + "\n")
    record_surface(checkout)
    tidy(root, checkout)
    shutil.copytree(root, out)
    shutil.rmtree(root)


if __name__ == "__main__":
    os.environ["JAX_PLATFORMS"] = "cpu"
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # As in the tests.
    freeze(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve())
