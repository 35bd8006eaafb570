"""matplotlib axes for a run, over rounds or dates."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def labelled_axes(ax: "Axes | None", xlabel: str, ylabel: str) -> "Axes":
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
    ax.set(xlabel=xlabel, ylabel=ylabel)
    return ax


def timed_axes(ax: "Axes | None", dated: bool, ylabel: str) -> "Axes":
    if not dated:
        return labelled_axes(ax, "round", ylabel)
    from matplotlib import dates

    ax, locator = labelled_axes(ax, "date", ylabel), dates.AutoDateLocator()
    ax.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    return ax


def dates_of(index: Any) -> Any:
    """The index as dates, if it has dates that never go back; or None."""
    if hasattr(index, "to_timestamp"):  # periods
        index = index.to_timestamp()
    dated = getattr(index, "inferred_type", None) in ("datetime64", "datetime", "date")
    return index if dated and index.is_monotonic_increasing else None


def times_of(index: Any, rounds: Any) -> Any:
    """The x-coordinates of these rounds: their dates if the index has dates, else their numbers."""
    dates = dates_of(index)
    return rounds if dates is None else dates[rounds - 1].to_numpy()
