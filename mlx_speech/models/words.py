"""What a recogniser writes for one encoded clip, for the families' twins."""

from mlx_speech.core.options import Options
from mlx_speech.models.protocols import Encoded, Recognizer


def single_pass_text(
    model: Recognizer[Encoded], encoded: Encoded, language: str | None = None
) -> str:
    (segments,) = model.decode(encoded, [language], Options(single_pass=True), None)
    return "".join(segment.text for segment in segments)
