"""The bar chart of the results."""

from pathlib import Path

TITLES = {"train": "Training recipe", "eval": "Evaluation recipe"}
LABELS = {
    "dali": "DALI (CPU)",
    "opencv": "DataLoader, OpenCV",
    "torchvision.io": "DataLoader, torchvision.io",
    "pillow": "DataLoader, Pillow",
}


def plot(rates: dict[str, dict[str, float]], threads: int, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3), layout="constrained")
    longest = max(rate for recipe in rates.values() for rate in recipe.values())
    for axes, (recipe, title) in zip(figure.subplots(1, 2), TITLES.items(), strict=True):
        shown = sorted((rate, name) for name, rate in rates[recipe].items() if "thread" not in name)
        colours = ["#d9480f" if "flatbatch" in name else "#868e96" for _, name in shown]
        names = [LABELS.get(name, name) for _, name in shown]
        axes.bar_label(
            axes.barh(names, [rate for rate, _ in shown], color=colours), fmt="{:,.0f}", padding=3
        )
        axes.set(
            title=title, xlabel=f"images a second on {threads} cores", xlim=(0, 1.15 * longest)
        )
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)
