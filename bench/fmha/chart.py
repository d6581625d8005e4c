"""Draws groups of bars."""

from pathlib import Path

COLOURS = ("#76b900", "#3b6ea5", "#9a9a9a", "#d98a1f", "#7a4fa3")


def draw_bars(path: Path, title: str, groups: dict[str, dict[str, float]]) -> None:
    """Each word of a group's name gets a line of its own."""
    import matplotlib  # Only those who ask for a chart need it.
    from matplotlib.figure import Figure

    names = list(next(iter(groups.values())))
    width = 0.8 / len(names)
    figure = Figure(figsize=(11, 3.5), layout="tight")
    axes = figure.subplots()
    for index, (name, colour) in enumerate(zip(names, COLOURS, strict=False)):
        places = [place - 0.4 + (index + 0.5) * width for place in range(len(groups))]
        heights = [rates[name] for rates in groups.values()]
        axes.bar(places, heights, width, label=name, color=colour)
    axes.set_xticks(range(len(groups)), [label.replace(" ", "\n") for label in groups])
    axes.set_title(title, loc="left")
    axes.margins(x=0.01)
    axes.legend(ncols=len(names), frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "chart"}):
        figure.savefig(path, metadata={"Date": None})
