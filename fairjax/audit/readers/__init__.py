"""Reads what `fairjax audit` is given, with the reader for its kind."""

import dataclasses
from pathlib import Path

from fairjax.audit.input_records import EmbeddingInput, InputRequest, ScoreInput
from fairjax.audit.readers.embeddings import read_embedding_arrays, read_embedding_table, vector_columns
from fairjax.audit.readers.score_columns import SCORE_NAMES
from fairjax.audit.readers.score_lists import read_score_lists
from fairjax.audit.readers.score_tables import read_score_table
from fairjax.data.formats.arrays import ARRAY_ROLES
from fairjax.errors import InputError
from fairjax.labels.tables import read_table

_SAVE_ARRAYS = "and save it with numpy.savez(OUT, embeddings=…, identity=…), or scores with numpy.savetxt"
_CONVERSIONS = {
    ".mat": f"Read it with scipy.io.loadmat(FILE), {_SAVE_ARRAYS}",
    ".h5": f"Read it with h5py.File(FILE), {_SAVE_ARRAYS}",
    ".json": "Convert it with pandas.read_json(FILE).to_csv(OUT, index=False)",
    ".jsonl": "Convert it with pandas.read_json(FILE, lines=True).to_csv(OUT, index=False)",
    ".pkl": "Loading it could run code. If you trust it, use pandas.read_pickle(FILE).to_csv(OUT, index=False)",
    ".pt": f"Read it with torch.load(FILE, weights_only=True), {_SAVE_ARRAYS}",
    ".tar": "Unpack it, and give the score file inside",
}


def _check_kind(path: Path) -> None:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _CONVERSIONS:
        raise InputError(f"{path} is a {suffix} file, which fairjax does not read. {_CONVERSIONS[suffix]}.")


def _read_file(path: Path, request: InputRequest) -> ScoreInput | EmbeddingInput:
    if path.suffix.lower() in (".npz", ".npy"):
        return read_embedding_arrays(path, request)
    named = [name for name in request.columns.values() if not name.isdecimal()]
    table = read_table(path, [*named, *SCORE_NAMES, "embedding", "embeddings", "embedding_0"], header=None)
    table.refuse_summary_row()
    said_embeddings = request.identity or request.columns.keys() & {"embeddings", "identity"}
    said_scores = request.columns.keys() - ARRAY_ROLES or table.find(*SCORE_NAMES)
    if said_embeddings or not said_scores:
        if vectors := vector_columns(table, request):
            return read_embedding_table(table, vectors, request)
        if said_embeddings:
            raise InputError(f"{path} has no embeddings. They need numbered columns, such as e0, e1, e2, or no header.")
    return read_score_table(table, request)


def read_input(request: InputRequest) -> ScoreInput | EmbeddingInput:
    for path in request.sources:
        _check_kind(path)
    if request.file:
        found = _read_file(request.file, request)
    else:
        found = read_score_lists(*request.sources, counted=bool(request.impostor_counts))
    if isinstance(found, EmbeddingInput):
        if request.scores == "distances":
            raise InputError("Embeddings are scored by their cosines, so --scores=distances does not apply.")
    elif request.scores:
        return dataclasses.replace(found, distances=request.scores == "distances", direction_from="flag")
    return found
