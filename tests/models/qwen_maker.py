"""Prints what the maker's package makes of a clip. It runs beside the transformers that it pins."""

import json
import sys
import types
from pathlib import Path

import numpy as np
import torch

libraries, folder, clip, prompt = sys.argv[1:]
sys.path.insert(0, libraries)
# Its own `__init__` imports a forced aligner, a web demo and their libraries.
sys.modules["qwen_asr"] = package = types.ModuleType("qwen_asr")
package.__path__ = [str(Path(libraries, "qwen_asr"))]
from qwen_asr.core import transformers_backend as maker  # noqa: E402

model = maker.Qwen3ASRForConditionalGeneration.from_pretrained(folder, dtype=torch.float32)
processor = maker.Qwen3ASRProcessor.from_pretrained(folder)
inputs = processor(text=[prompt], audio=[np.load(clip)], return_tensors="pt", padding=True)
ids = inputs["input_ids"][0].tolist()
written = model.generate(**inputs, max_new_tokens=12).sequences[0].tolist()
json.dump({"prompt": ids, "tokens": written[len(ids) :]}, sys.stdout)
