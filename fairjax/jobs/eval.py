"""Evaluates a model on a face data set: embeds it once, and audits the embeddings."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fairjax.data.failures import UNREADABLE
from fairjax.debias.discovery import Discovery
from fairjax.defaults import DEFAULT_REPORT_FMRS, WHERE_SIGNS
from fairjax.embedding.acquisition import Acquisition
from fairjax.embedding.conditions import CONDITIONS
from fairjax.embedding.faces import AnyPath
from fairjax.embedding.keeping import embed_once
from fairjax.embedding.models import AnyModel, Model, as_model, name_of
from fairjax.embedding.own_runs import check_tells_people_apart, own_run
from fairjax.embedding.request import ImageRequest, as_groups, image_request
from fairjax.errors import InputError
from fairjax.evaluators.verification import check
from fairjax.jobs.audit import assess, write_audit
from fairjax.jobs.audit_options import AuditOptions
from fairjax.jobs.gate import Decision
from fairjax.labels.attributes import AttributeRules
from fairjax.labels.audited import asked_for, choose_evidence, label_embeddings
from fairjax.labels.columns import NoColumnError
from fairjax.labels.embeddings import Embeddings
from fairjax.labels.request import InputRequest, RowChoice
from fairjax.labels.rows import PeopleRule, label_rows
from fairjax.labels.sources import Source
from fairjax.labels.tables.cells import column_key
from fairjax.models.embedder import Embedder
from fairjax.models.onnx.model import OnnxModel
from fairjax.outputs.folder import OutputFolder
from fairjax.outputs.results import Results
from fairjax.report.page import count_facts

_logger = logging.getLogger(__name__)


@contextlib.contextmanager
def _explaining_conditions() -> Iterator[None]:
    try:
        yield
    except NoColumnError as error:
        if column_key(error.column) not in map(column_key, CONDITIONS):
            raise
        raise InputError(
            f"{error} With --detect or --landmarks, {error.column!r} is measured for --adjust and --where. It makes no "
            f"groups, since the two photographs of a pair differ in it: give --adjust={error.column}."
        ) from None


@_explaining_conditions()
def _open(model: Model, request: ImageRequest, options: AuditOptions) -> Acquisition:
    """Refuses, before any embedding, an unknown column or person and a set that is too large."""
    check_tells_people_apart(model)
    request = dataclasses.replace(request, rules=asked_for(options.choice, request.rules))
    acquisition = Acquisition.of_test_set(model, request)
    rows = label_rows(acquisition.columns, None, PeopleRule(guess=False))
    measured = {column_key(name) for name in acquisition.conditions}  # They are known only after embedding.
    where = [condition for condition in options.choice.where if column_key(condition[0]) not in measured]
    adjust = [name for name in options.choice.adjust if column_key(name) not in measured]
    choice = dataclasses.replace(options.choice, where=where, adjust=adjust)
    kept, evidence = choose_evidence(rows, choice, acquisition.reading.attributes)
    check(dataclasses.replace(acquisition.task.take(kept), attributes=evidence["attributes"]))
    return acquisition


def _assess(
    acquisition: Acquisition, embeddings: Embeddings, options: AuditOptions
) -> tuple[Results, Discovery | None]:
    data, run = Path(acquisition.request.data), own_run(acquisition.model)
    name = run.path.resolve().name if run else name_of(acquisition.model)
    found = label_embeddings(Source.of(embeddings), InputRequest(data, **vars(options.choice)))
    results, discovery = assess(found, options, str(data), f"{name} on {data.expanduser().resolve().name}")
    counts = {"unreadable_images": int(np.strings.startswith(embeddings.causes, UNREADABLE).sum())}
    results.sections["counts"] = counts | results.sections["counts"]
    results.facts |= count_facts(counts)
    return results, discovery


def _audit(embeddings: Embeddings, groups: Any, pairs: AnyPath | None, options: AuditOptions) -> Results:
    """Does what `fairjax audit` does with their file."""
    table = as_groups(groups)
    request = InputRequest(
        Path(embeddings.columns.source),
        groups=Path(table).expanduser() if table and isinstance(table, str) else table or None,
        pairs=Path(pairs).expanduser() if pairs else None,
        **vars(options.choice),
    )
    return assess(label_embeddings(Source.of(embeddings), request), options, "The embeddings", "Audit of embeddings")[0]


def _several(given: Any) -> list[str]:
    return [str(each) for each in np.atleast_1d(given).tolist()]


def _column_and_sign(key: str) -> tuple[str, str]:
    sign = next((sign for sign in WHERE_SIGNS if key.endswith(sign)), "=")
    return key.removesuffix(sign).strip(), sign


def evaluate(
    model: AnyModel | Embeddings,
    data: AnyPath | None = None,
    *,
    groups: Any = None,
    detect: bool = False,
    detector: AnyPath | None = None,
    face: str | None = None,
    landmarks: AnyPath | None = None,
    crop: float | None = None,
    flip: bool = True,
    max_unreadable: float = 0.01,
    pairs: AnyPath | None = None,
    group_by: str | Sequence[str] = (),
    attributes: str | Sequence[str] = (),
    adjust: str | Sequence[str] = (),
    rule: str = "both",
    reference: str | None = None,
    declined: str | Sequence[str] = (),
    labelled_by: str | None = None,
    where: Mapping[str, Any] | None = None,
    max_images: int | None = None,
    independent_pairs: bool = False,
    fmr: float | None = None,
    fmr_each: float | None = None,
    threshold: float | None = None,
    report_fmrs: Sequence[float] = DEFAULT_REPORT_FMRS,
    identification: bool = False,
    fpir: float | None = None,
) -> Results:
    """Measures how well a face model works, and for whom. It is `fairjax eval` without the output folder.

    A model can be any function of aligned faces, so a PyTorch module or a vendor's SDK needs no export:

    ```python
    @torch.no_grad()
    def model(images):  # A NumPy array of uint8 [n, 112, 112, 3], in RGB order.
        return module(torch.from_numpy(images).permute(0, 3, 1, 2) / 127.5 - 1)


    results = fairjax.evaluate(model, "photos", groups=people, detect=True)
    results.by_group["fnmr"]["female"].interval
    ```

    An image is a failure to acquire if it shows no face, or if the function raises on it or gives zeros or NaN. A
    batch that raises is tried again one image at a time. If the function makes many errors, it is also tried on a
    sample in BGR order and as scaled floats, and it is refused if one of those suits it clearly better.

    Each call embeds the images again. To audit them in several ways, give the result of `embed` as `model`.

    Args:
        model: a path that `load_model` opens, what it returns, or a function that gives [n, size] as an array of
            NumPy, JAX or PyTorch. It may also be `Embeddings`, which take none of the arguments about images.
        data: a folder of `<person>/<image>`, or any other set that the command reads.
        groups: the attributes to audit by, such as gender: a file, a DataFrame or a mapping of columns. A column
            `identity` or `path` says whose they are.
        detect: find and align the faces. Give it, or `landmarks`, unless the images are aligned crops.
        detector: YuNet's .onnx file. By default its publisher's is downloaded. It implies `detect`, as `face` does.
        face: which of several faces to take: `central` (the default), `largest`, or `only`, which takes none.
        landmarks: a table of five points for each image, to align it by.
        crop: the central fraction of each image to keep. The default is the model's.
        flip: add the embedding of each image's mirror image.
        max_unreadable: the fraction of the files that may be unreadable.
        pairs: a file of the pairs to compare. The default is the set's own list, or else all pairs.
        group_by: the columns of groups. Several add their intersections. The default is every attribute.
        attributes: yes/no columns, which may overlap, or `all`.
        adjust: conditions to make equal between the groups, for `fnmr_adjusted` and its like: columns of `groups` or,
            with `detect` or `landmarks`, `pose`, `face_size`, `sharpness` and `brightness`.
        rule: whether `both` images of a pair must have a yes/no attribute, or `either`.
        reference: a group. Each other group's rates are also given as a multiple of its own.
        declined: the value of people who withheld an attribute. They are audited, but are in no spread.
        labelled_by: who labelled the groups, for the report.
        where: keeps the rows whose columns have these values, as in `{"split": "test", "site": ["a", "b"]}`. A key
            may end in another sign of `--where`, as in `{"age >=": 18}`.
        max_images: keeps only so many images of each person.
        independent_pairs: states that pairs with no identities share no people.
        fmr: the overall FMR to which the shared threshold is fitted. The default is 0.001.
        fmr_each: in place of `fmr`, takes the lowest threshold that shows every group's FMR to be within this.
        threshold: the deployed threshold on the cosine, in place of `fmr`.
        report_fmrs: the FMRs at which the FNMR is also reported.
        identification: audit 1:N search in place of verification.
        fpir: for search, the overall FPIR to which the threshold is fitted. The default is 0.01.
    """
    if not isinstance(where or {}, Mapping):
        raise InputError(f"Give `where` as values by column, as in {{'split': 'test'}}, and not as {where!r}.")
    conditions = [
        (*_column_and_sign(key), value) for key, values in (where or {}).items() for value in _several(values)
    ]
    options = AuditOptions(
        fmr,
        threshold,
        report_fmrs,
        fmr_each,
        rule=rule,
        reference=reference,
        identification=identification,
        fpir=fpir,
        declined=_several(declined),
        independent_pairs=independent_pairs,
        choice=RowChoice(
            where=conditions,
            max_images=max_images,
            group_by=_several(group_by),
            attributes=_several(attributes),
            adjust=_several(adjust),
        ),
        labelled_by=labelled_by,
    )
    if isinstance(model, Embeddings):
        if data is not None or detect or detector or face or landmarks or crop or not flip:
            raise InputError("These images are embedded already. Give the arguments about images to `embed`.")
        results = _audit(model, groups, pairs, options)
    elif data is None:
        raise InputError("Give the images to evaluate the model on, as in `evaluate(model, 'photos')`.")
    else:
        request = image_request(
            data,
            groups=groups,
            pairs=pairs,
            detect=detect,
            detector=detector,
            face=face,
            landmarks=landmarks,
            flip=flip,
            max_unreadable=max_unreadable,
            rules=AttributeRules(pairs=rule),
        )
        acquisition = _open(as_model(model, crop), request, options)
        results, _ = _assess(acquisition, acquisition.embed(), options)
    for text in results.warnings:  # A saved notebook keeps its log, so the doubts' private parts stay out.
        _logger.warning(text)
    return results


def evaluate_model(
    model: Embedder, request: ImageRequest, out: OutputFolder, options: AuditOptions, *, overwrite: bool
) -> Decision:
    """Another evaluation in the folder is replaced only with `overwrite`. Its embeddings are reused if they fit."""
    out.check("eval")
    acquisition, stored = _open(model, request, options), out.description("eval")

    def describe(screened: np.ndarray) -> dict[str, Any]:
        """Stored folders are compared with these fields, so their form must stay."""
        description: dict[str, Any] = {
            "model_sha256": model.sha256[model.file],
            "model": model.description if isinstance(model.source, OnnxModel) else model.kind,
            "feeding": model.feeding.flags if model.feeding_was_given else None,
            "data": acquisition.task.take(screened == "").fingerprint(),
            "crop": model.frame.crop,
            "flip": request.flip,
        }
        if stored is None or "images" in stored:  # The first release stored neither.
            description |= {"images": acquisition.images_sha256, "weights": list(model.sha256.values())[1:]}
        return description | options.description()

    files = [out.embeddings, out.spare_embeddings]
    embeddings, description = embed_once(acquisition, out, "eval", files, describe, overwrite=overwrite)
    assessed = _assess(acquisition, embeddings, options)
    return write_audit(out, out.claim("eval", description, overwrite=True), options, *assessed)
