"""What `earful jury check` shows of a panel."""

from typing import TYPE_CHECKING

from earful.jury.panel import LEAST_AGREEMENT, LEAST_W, NORMALITY_LEVEL, Panel
from earful.report.document import Document
from earful.report.labels import number, printable, shortened

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_BRIEF, _MOST_PLOTTED = 60, 80


def summary(panel: Panel, document: Document) -> None:
    if panel.simulated:
        document.text("These listeners are simulated.")
    for note in panel.notes:
        document.text(note)
    document.text(f"{len(panel.sounds)} sounds on a scale of {panel.scale}. Screening: {panel.screening}.")
    if panel.listeners:
        out = [listener.listener for listener in panel.listeners if not listener.kept]
        document.text(
            f"{len(panel.listeners) - len(out)} of {len(panel.listeners)} listeners are kept. "
            + (f"Screened out: {', '.join(out)}." if out else "")
        )
    if panel.kendall_w is not None:
        document.text(
            f"Kendall's W across the panel is {panel.kendall_w:.3f}, or {panel.kendall_w_uncorrected:.3f} without "
            "the correction for ties."
        )
    if panel.ceiling_rmse is not None:
        document.text(
            f"Noise ceiling: against these means no model can expect an RMSE below {panel.ceiling_rmse:.3g} or an "
            f"r above {number(panel.ceiling_r, 3)}."
        )


def panel_document(panel: Panel) -> Document:
    document = Document("Simulated listening panel" if panel.simulated else "Listening panel")
    summary(panel, document)
    paired = panel.sounds[0].score is not None
    document.heading("Sounds")
    document.figure(lambda: _sounds(panel), "Each sound's mean with its confidence interval")
    if paired:
        document.text(
            "Bradley-Terry scores are in logits. The mean is the chance in per cent of being chosen over an "
            "average sound."
        )
    rows = [
        [
            s.file,
            number(s.mean),
            number(s.score if paired else s.sd),
            f"{number(s.low)} to {number(s.high)}",
            s.listeners or "–",
            s.category,
            *([] if paired else [_normal(s.lilliefors_p)]),
        ]
        for s in sorted(panel.sounds, key=lambda sound: -sound.mean)
    ]
    document.table(
        [
            "Sound",
            "Mean",
            "Score" if paired else "SD",
            "95 % interval",
            "Listeners",
            "Class",
            *([] if paired else ["Normal"]),
        ],
        rows,
    )
    if any(sound.lilliefors_p is not None for sound in panel.sounds):
        document.text("Normal is the Lilliefors test at 1 %. Ties make it reject, so it excludes nothing.")
    if panel.listeners:
        brief = len(panel.listeners) <= _MOST_BRIEF
        document.heading("Listeners", brief)
        document.figure(lambda: _listeners(panel), "Each listener's consistency or agreement")
        rows = [
            [
                entry.listener,
                entry.answers,
                *(
                    [f"{entry.circular_triads} of {entry.triads}"]
                    if paired
                    else [number(entry.w), number(entry.w_uncorrected)]
                ),
                number(entry.agreement),
                "yes" if entry.kept else "no",
            ]
            for entry in panel.listeners
        ]
        document.table(
            ["Listener", "Answers", *(["Circular triads"] if paired else ["W", "W uncorrected"]), "Agreement", "Kept"],
            rows,
            brief,
        )
    return document


def _normal(p: float | None) -> str:
    return "–" if p is None else "yes" if p >= NORMALITY_LEVEL else "no"


def _sounds(panel: Panel) -> "Figure":
    from earful.report.plots import BLUE, panels

    sounds = sorted(panel.sounds, key=lambda sound: sound.mean)
    figure, (axes,) = panels(1, 1, 1 + 0.18 * min(len(sounds), _MOST_PLOTTED))
    reach = [[abs(s.mean - (s.mean if end is None else end)) for end in (s.low, s.high)] for s in sounds]
    axes.errorbar(
        [s.mean for s in sounds],
        range(len(sounds)),
        xerr=list(zip(*reach, strict=True)),
        fmt="o",
        color=BLUE,
        markersize=4,
    )
    named = sounds if len(sounds) <= _MOST_PLOTTED else []
    axes.set_yticks(range(len(named)), [shortened(printable(s.file), 36) for s in named], parse_math=False)
    axes.set(xlim=(panel.scale.low, panel.scale.high), xlabel="Mean rating, with its 95 % confidence interval")
    return figure


def _listeners(panel: Panel) -> "Figure":
    from earful.report.plots import BLUE, ORANGE, panels

    repeated = any(listener.w is not None for listener in panel.listeners)
    figure, (axes,) = panels(1, 1, 2.6)
    values = [(listener.w if repeated else listener.agreement) or 0 for listener in panel.listeners]
    axes.bar(
        range(1, len(values) + 1), values, color=[BLUE if listener.kept else ORANGE for listener in panel.listeners]
    )
    axes.axhline(LEAST_W if repeated else LEAST_AGREEMENT, color="black", linewidth=0.8, linestyle="--")
    axes.locator_params("x", integer=True)
    axes.set(xlabel="Listener, in the order of the table", ylabel="W across repeats" if repeated else "Agreement")
    return figure
