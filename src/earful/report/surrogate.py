"""The evaluation of a surrogate model, with the 2019 paper's figures 1, 3, 4 and 5."""

from matplotlib.figure import Figure

from earful.report.document import Document
from earful.report.plots import BLUE, ORANGE, panels
from earful.surrogate.dataset import PAPER_RANGE
from earful.surrogate.evaluation import Evaluation

_HEADER = ["Segments", "RMSE", "Median error, %", "Over 10 % wrong, %", "Fell back, %"]


def evaluation_document(result: Evaluation) -> Document:
    document = Document("Surrogate evaluation")
    document.text(
        f"The {result.network} network on {len(result.exact):,} segments of {result.recordings:,} recordings. "
        + (
            "Segments were split at random, as in the paper. That is optimistic: these recordings were heard."
            if result.by_segment
            else "The split is by recording."
        )
    )
    for title, scores in result.breakdown().items():
        brief = title != "categories"
        name = "Annoyance" if brief else "Kind of sound"
        document.heading({"overall": "Error", "ranges": "By annoyance", "categories": "By kind of sound"}[title], brief)
        rows = [
            [key, entry["segments"], *(f"{value:.2f}" for value in list(entry.values())[1:])]
            for key, entry in scores.items()
        ]
        document.table([name, *_HEADER], rows, brief)
        if title == "ranges":
            exact_ms, predicted_ms = result.exact_ms.mean(), result.predicted_ms.mean()
            document.text(f"A segment takes {predicted_ms:.2f} ms, and {exact_ms:.1f} ms exactly.")
            document.figure(lambda: _figure(result), "Labels, predictions, errors and time per segment")
    return document


def _figure(result: Evaluation) -> Figure:
    figure, (labels, scatter, errors, times) = panels(2, 2, 6.4)
    within = result.exact <= PAPER_RANGE
    exact, predicted = result.exact[within], result.predicted[within]
    labels.hist(exact, 40, range=(0, PAPER_RANGE), color=BLUE)
    labels.set(xlabel="Exact annoyance", ylabel="Segments")
    wrong = abs(predicted - exact) > 0.1 * exact
    for chosen, colour, name in ((~wrong, BLUE, "within 10 %"), (wrong, ORANGE, "more than 10 % wrong")):
        scatter.scatter(exact[chosen], predicted[chosen], 6, colour, label=name, rasterized=True)
        errors.scatter(exact[chosen], (predicted - exact)[chosen], 6, colour, rasterized=True)
    scatter.axline((0, 0), slope=1, color="black", linewidth=0.6)
    scatter.set(xlabel="Exact annoyance", ylabel="Predicted annoyance")
    scatter.legend(frameon=False, fontsize=8)
    errors.set(xlabel="Exact annoyance", ylabel="Predicted less exact")
    times.semilogy(result.exact_ms, ".", color=ORANGE, label="exact")
    times.semilogy(result.predicted_ms, ".", color=BLUE, label="network")
    times.set(xlabel="Segment", ylabel="Processor time in ms")
    times.legend(frameon=False, fontsize=8)
    return figure
