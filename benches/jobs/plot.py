"""Memory against samples, with a panel for each job."""

from pathlib import Path

from .job import FIXED, OURS, REPORTED
from .memory import Curve

COLOURS = {REPORTED: "#868e96", FIXED: "#1c7ed6", OURS: "#d9480f"}
LABELS = {FIXED: "best fix in plain PyTorch"}


def plot(jobs: dict[str, dict[str, Curve]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(2.6 * len(jobs), 3.4), layout="constrained")
    panels = figure.subplots(1, len(jobs), sharey=True, squeeze=False)[0]
    for axes, (title, curves) in zip(panels, jobs.items(), strict=True):
        for variant, colour in COLOURS.items():
            _, samples, pss, _ = zip(*curves[variant].readings, strict=True)
            axes.plot(samples, pss, color=colour, label=LABELS.get(variant, variant), linewidth=1.4)
        # flatbatch runs on for longer than the others, as the table says.
        shown = max(curves[variant].readings[-1].samples for variant in (REPORTED, FIXED))
        axes.set(title=title, xlabel="samples", xlim=(0, shown))
        axes.locator_params("x", nbins=4)
        axes.grid(axis="y", color="#e9ecef")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set(ylabel="PSS of all processes, MiB", ylim=(0, None))
    legend = panels[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=100)
