"""NVIDIA's Parakeet TDT: a FastConformer encoder and a token-and-duration transducer."""

V3_LANGUAGES = (
    *("bg", "cs", "da", "de", "el", "en", "es", "et", "fi", "fr", "hr", "hu", "it"),
    *("lt", "lv", "mt", "nl", "pl", "pt", "ro", "ru", "sk", "sl", "sv", "uk"),
)
REFUSALS = {
    "task": "it only transcribes. Use Whisper",
    "prompt": "it takes no prompt. Give hotwords instead",
    **dict.fromkeys(("patience", "max_tokens"), "its search ends with the audio. Leave it out"),
    **dict.fromkeys(("temperature", "top_k", "top_p"), "it does not sample. Use Whisper"),
}
