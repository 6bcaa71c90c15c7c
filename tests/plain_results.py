from fairjax.outputs.results import Estimate, MetricKey, Results


def results_of(values, **fields):
    """Returns results with these overall metrics, which have no intervals."""
    return Results({MetricKey(name): Estimate(value) for name, value in values.items()}, **fields)
