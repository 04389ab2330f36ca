"""What the report on a decoder shows."""

from mlx_speech.coreml import display
from mlx_speech.coreml.step.results import Measurements
from mlx_speech.text.tables import Rows, columns, html_table


def text(comparison: Measurements) -> str:
    table = columns(_rows(comparison), left=(1, 4))
    return display.text(comparison, comparison.model, _verdict(comparison), table)


def page(comparison: Measurements) -> str:
    steps, layers = comparison.steps, comparison.layers
    errors = [step.max_logit_error for step in steps]
    plots = [
        display.plot("Largest logit error", "step", {"": errors}, comparison.tolerance),
        display.plot("KL divergence, nats", "step", {"": [step.kl_divergence for step in steps]}),
    ]
    if layers:
        series = {"K": [each.key_error for each in layers], "V": [e.value_error for e in layers]}
        plots.append(display.plot("Relative cache error", "layer", series))
    if steps[0].coreml_ms is not None:
        series = {
            "MLX": [s.mlx_ms or 0 for s in steps],
            "Core ML": [s.coreml_ms or 0 for s in steps],
        }
        plots.append(display.plot("Milliseconds", "step", series))
    table = html_table(_rows(comparison), [not e <= comparison.tolerance for e in errors])
    return display.page(comparison, comparison.model, _verdict(comparison), plots, table)


def _rows(comparison: Measurements) -> Rows:
    timed = comparison.steps[0].coreml_ms is not None
    header = ["step", "token", "logit error", "KL", "top-1", f"top-{comparison.top_k}"]
    rows = [header + ["MLX ms", "Core ML ms"] * timed]
    for step in comparison.steps:
        ours = _shown(step.mlx_top, step.mlx_top_text)
        theirs = _shown(step.coreml_top, step.coreml_top_text)
        top = "same" if step.top1_agrees else f"{ours} / {theirs}"
        token = "speaker" if step.token is None else _shown(step.token, step.text)
        errors = f"{step.max_logit_error:.4f}", f"{step.kl_divergence:.1e}"
        times = [f"{ms:.2f}" for ms in (step.mlx_ms, step.coreml_ms) if ms is not None]
        rows.append([str(step.step), token, *errors, top, f"{step.topk_overlap:.0%}", *times])
    return rows


def _shown(token: int, text: str | None) -> str:
    """Quoted, so that spaces show and control characters do nothing."""
    return repr(text) if text else str(token)


def _verdict(comparison: Measurements) -> str:
    if not comparison.passed:
        return "Diverged"
    worst = max(step.max_logit_error for step in comparison.steps)
    return f"Passed: the largest logit error is {worst:.3g}, within {comparison.tolerance:.3g}"
