"""Scores a run, an ONNX model or a PyTorch checkpoint on faces, and writes a report. It resumes stopped work."""

import argparse

from fairjax.commands.arguments import folder_or_file
from fairjax.commands.audit_flags import add_audit_flags, audit_options, print_outcome
from fairjax.commands.model_arguments import add_model_and_data_arguments, open_model, open_request


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_and_data_arguments(parser)
    add = parser.add_argument
    add("--out", required=True, type=folder_or_file, metavar="DIR", help="for the report, results and embeddings")
    add(
        "--overwrite", action="store_true", help="replace another evaluation in DIR, reusing its embeddings if they fit"
    )
    add("--pairs", default="", metavar="FILE", help="the pairs to compare (default: the set's own list, or all)")
    add("--min-attribute-images", type=int, default=0, metavar="N", help="leave out rarer yes/no attributes")
    add("--no-flip", action="store_true", help="do not add the embedding of each image's mirror image")
    add_audit_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    from fairjax.data.pipeline.threads import limited_threads
    from fairjax.jobs.eval import evaluate_model
    from fairjax.labels.attributes import AttributeRules
    from fairjax.outputs.folder import OutputFolder

    options, out = audit_options(arguments), OutputFolder(arguments.out)
    with limited_threads(arguments.threads):
        rules = AttributeRules(arguments.attribute_scores, arguments.min_attribute_images, arguments.rule)
        request = open_request(arguments, pairs=arguments.pairs, flip=not arguments.no_flip, rules=rules)
        outcome = evaluate_model(open_model(arguments), request, out, options, overwrite=arguments.overwrite)
    return print_outcome(outcome, out)
