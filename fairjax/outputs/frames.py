"""Tables as DataFrames. pandas is no dependency, so it is imported only here."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def as_frame(records: Sequence[dict[str, Any]], numbers: Sequence[str]) -> "pd.DataFrame":
    """Returns a row for each record. The columns in `numbers` are floats, with NaN for None."""
    try:
        import pandas as pd
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("`to_frame` needs pandas. Install it with `pip install pandas`.") from error
    return pd.DataFrame(records).astype(dict.fromkeys(numbers if records else (), float))
