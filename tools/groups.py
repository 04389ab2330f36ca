"""Find the groups of padding frames that are shipped for published Whispers.

python -m tools.groups ALIAS...
"""

import json
import sys

import mlx_speech
from mlx_speech.models.whisper import grouping

if __name__ == "__main__":
    shipped = json.loads(grouping.SHIPPED.read_bytes())
    for alias in sys.argv[1:]:
        whisper = mlx_speech.load_transcriber(alias, dtype="float32")._router.recognizer
        groups = grouping.find(whisper.encoder, whisper.own_reading)
        print(f"{alias}: a KL divergence of {groups.divergence:.4f}", flush=True)
        shipped[whisper.traits.name] = json.loads(groups.as_json())
    lines = (f'"{name}":{json.dumps(own, separators=(",", ":"))}' for name, own in shipped.items())
    grouping.SHIPPED.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
