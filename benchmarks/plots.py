"""Plot the runs that `benchmarks.accuracy` has finished. Nothing is trained here.

python -m benchmarks.plots curves --on nyt --output curves.png
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from sklearn.manifold import TSNE
from sklearn.preprocessing import normalize

from benchmarks import systems
from benchmarks.accuracy import RESULTS
from benchmarks.grid import Record, finished, results_parser
from benchmarks.tasks import Task
from hf_sslre.data.rows import find_negative_label
from hf_sslre.errors import SSLREError

COMPARED = ["sslre-descriptions", "sslre", "supervised", "paper", *systems.PEERS]


def runs_of(names: Sequence[str], args: argparse.Namespace) -> dict[str, list[Record]]:
    """The runs of each of these systems that has any, by rising seed."""
    records = sorted((one for one in finished(args) if one["task"] == args.on), key=lambda one: one["seed"])
    found = {name: runs for name in names if (runs := [one for one in records if one["system"] == name])}
    if not found:
        raise SSLREError(
            f"{args.results} has no run on {args.on}, with this encoder and settings, of {', '.join(names)}"
        )
    return found


def curves(args: argparse.Namespace) -> Figure:
    figure = Figure((8, 4.8), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02), title=f"Entity pairs of {args.on}")
    for name, (run, *_) in runs_of(COMPARED, args).items():
        style = {"linestyle": "--", "linewidth": 1.2} if name in systems.PEERS else {"linewidth": 2}
        label = f"{name}: AUC {100 * run['bag_auc']:.1f} (seed {run['seed']})"
        axes.plot(run["curve"]["recall"], run["curve"]["precision"], label=label, **style)
    figure.legend(loc="outside right upper", fontsize="small", frameon=False)
    return figure


def dropout(args: argparse.Namespace) -> Figure:
    found = runs_of(list(systems.DROPOUT_SWEEP), args)
    rates = [systems.DROPOUT_SWEEP[name]["strong_dropout"] for name in found]
    scores = [[100 * run["micro_f1"] for run in runs] for runs in found.values()]
    figure = Figure((5.5, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel="strong dropout rate", ylabel="micro F1", xticks=rates, title=args.on)
    axes.plot(rates, [np.mean(values) for values in scores], label="mean")
    axes.scatter(np.repeat(rates, [len(values) for values in scores]), np.concatenate(scores), s=14, label="one seed")
    axes.legend(frameon=False)
    return figure


def tsne(args: argparse.Namespace) -> Figure:
    gold = np.array([row["relation"] for row in Task(args.tasks / args.on).rows("test")])
    labels = sorted(set(gold.tolist()))
    negative = find_negative_label(labels)
    # Without its two greys, which the negative label's colour would be taken for.
    palette = [colormaps["tab20"](index) for index in range(20) if index not in (14, 15)]
    relations = [label for label in labels if label != negative]
    figure = Figure((12, 4.8), layout="constrained")
    for axes, (name, title) in zip(figure.subplots(1, 2), systems.MAPPED.items(), strict=True):
        run = runs_of([name], args)[name][0]
        vectors = normalize(np.load(args.results.parent / run["vectors"]).astype(np.float32))
        places = TSNE(max_iter=500, random_state=0).fit_transform(vectors)
        if negative is not None:
            axes.scatter(*places[gold == negative].T, s=4, color="0.75", label=negative)
        for index, label in enumerate(relations):
            axes.scatter(*places[gold == label].T, s=6, color=palette[index % len(palette)], label=label)
        axes.set(title=f"{args.on}, {title}: F1 {100 * run['micro_f1']:.1f} (seed {run['seed']})", xticks=[], yticks=[])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper", fontsize="small", markerscale=2)
    return figure


PLOTS = {"curves": curves, "dropout": dropout, "tsne": tsne}


def main(argv: Sequence[str] | None = None) -> int:
    parser = results_parser(__doc__, RESULTS)
    parser.add_argument("plot", choices=PLOTS)
    parser.add_argument("--on", required=True, metavar="TASK")
    parser.add_argument("--output", required=True, type=Path, metavar="FILE", help="such as curves.png or curves.svg")
    args = parser.parse_args(argv)
    try:
        PLOTS[args.plot](args).savefig(args.output, dpi=130)
    except SSLREError as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
