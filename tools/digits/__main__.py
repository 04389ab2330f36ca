"""Train the toy with transformers, and speak unseen strings to test it with.

python -m tools.digits tests/data/digits
"""

import argparse
import json
from pathlib import Path

import numpy as np
import soundfile
import torch
import transformers
from torch.nn import functional

from tools import speech_llms
from tools.digits import takes
from tools.digits.takes import DIGITS, LONGEST_SECONDS, MOST_DIGITS, RATE, Take

STEPS, BATCH, WIDTH = 2400, 24, 96
AUDIO = {"d_model": WIDTH, "encoder_layers": 2, "encoder_attention_heads": 3}
AUDIO |= {"encoder_ffn_dim": 2 * WIDTH, "downsample_hidden_size": 16, "num_mel_bins": 64}
TEXT = {"hidden_size": WIDTH, "intermediate_size": 2 * WIDTH, "num_hidden_layers": 3}
TEXT |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 32}
IGNORED = -100


def row_of(sample: int) -> int:
    """A second has 13 rows."""
    return 13 * (sample // RATE) + sample % RATE // 1280


def batch_of(clips: list[Take], processor) -> dict[str, torch.Tensor]:
    """Beside the reply, each place is told the number of the digit that it holds or writes."""
    replies = [f"language {'English' if c.digits else 'None'}<asr_text>{c.text}" for c in clips]
    texts = [f"{speech_llms.QWEN_PROMPT.format(context='')}{each}<|im_end|>" for each in replies]
    batch = dict(
        processor(text=texts, audio=[each.samples for each in clips], padding_side="right")
    )
    ids, token = batch["input_ids"], processor.tokenizer.convert_tokens_to_ids
    first_row = ids[0].tolist().index(token("<|audio_pad|>"))
    first_digit = ids[0].tolist().index(token("<asr_text>"))
    batch["labels"] = ids.masked_fill(batch["attention_mask"] == 0, IGNORED)
    batch["labels"][:, : first_digit - 2] = IGNORED
    order, digit = torch.full_like(ids, IGNORED), torch.full_like(ids, IGNORED)
    digit[ids == token("<|audio_pad|>")] = len(DIGITS)
    order[ids == token("<|audio_pad|>")] = MOST_DIGITS + 1
    looks = torch.zeros(*ids.shape, ids.shape[1])
    for index, clip in enumerate(clips):
        for number, (start, end) in enumerate(clip.edges):
            rows = slice(first_row + row_of(start), first_row + row_of(end - 1) + 1)
            order[index, rows] = digit[index, rows] = IGNORED
            middle = first_row + row_of((start + end) // 2)
            core = slice(middle, middle + 1)
            order[index, core], digit[index, core] = number, clip.digits[number]
            looks[index, first_digit + number, core] = 1
        count = len(clip.digits)
        order[index, first_digit : first_digit + count + 1] = torch.arange(count + 1)
    return batch | {"order": order, "digit": digit, "looks": looks}


def train(model, processor, spoken: list[Take], steps: int = STEPS) -> None:
    """So small a model finds the alignment only if it is shown how: count, then look."""
    random = np.random.default_rng(0)
    names, counts = torch.nn.Linear(WIDTH, len(DIGITS) + 1), torch.nn.Linear(WIDTH, MOST_DIGITS + 2)
    weights = [*model.parameters(), *names.parameters(), *counts.parameters()]
    optimizer = torch.optim.AdamW(weights, 3e-3, (0.9, 0.98), weight_decay=0.02, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 3e-3, total_steps=steps, pct_start=0.08, cycle_momentum=False
    )
    for step in range(steps):
        longest = min(LONGEST_SECONDS, 2 + 12 * step / steps)
        seconds = min(longest, random.uniform(0.5, 1.3 * longest))
        size = round(BATCH * (3 / seconds) ** 0.5)
        batch = batch_of(
            [takes.cut_together(spoken, seconds, random) for _ in range(size)], processor
        )
        order, digit, looks = (batch.pop(name) for name in ("order", "digit", "looks"))
        output = model(**batch, output_hidden_states=True, output_attentions=True)
        heard, counted = (functional.rms_norm(output.hidden_states[n], [WIDTH]) for n in (0, 2))
        looked = (output.attentions[-1][:, 0] * looks).sum(-1)[looks.any(-1)]
        losses = (
            output.loss,
            functional.cross_entropy(names(heard).flatten(0, 1), digit.flatten()),
            functional.cross_entropy(counts(counted).flatten(0, 1), order.flatten()),
            -0.1 * (looked + 1e-3).log().sum() / max(1, len(looked)),
        )
        sum(losses).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        if step % 100 == 0:
            print(step, *(f"{each.item():.3f}" for each in losses), flush=True)


def untrained() -> tuple:
    torch.manual_seed(0)
    processor = speech_llms.qwen_processor(AUDIO["num_mel_bins"], LONGEST_SECONDS, DIGITS)
    config = speech_llms.qwen_config(len(processor.tokenizer), AUDIO, TEXT, processor.tokenizer)
    model = transformers.Qwen3ASRForConditionalGeneration._from_config(
        config, attn_implementation="eager"
    )
    for name, weight in model.named_parameters():
        if weight.ndim > 1:
            torch.nn.init.normal_(
                weight, 0, (2 if "conv2d" in name else 0.5) ** 0.5 / weight[0].numel() ** 0.5
            )
    return model, processor


def write(folder: Path, model, processor, unseen: list[Take]) -> None:
    model.half().save_pretrained(folder / "model")
    processor.save_pretrained(folder / "model")
    ends = np.cumsum([len(each.samples) for each in unseen]).tolist()
    strings = [{"stop": stop, "text": each.text} for stop, each in zip(ends, unseen, strict=True)]
    (folder / "unseen.json").write_text(json.dumps(strings, indent=0) + "\n")
    samples = np.concatenate([each.samples for each in unseen])
    soundfile.write(folder / "unseen.opus", samples, RATE, "OPUS", format="OGG")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder, (model, processor) = parser.parse_args().folder, untrained()
    train(model, processor, takes.spoken(0, 72, (8, 11)))
    write(folder, model, processor, takes.spoken(1, 24, (3, 9)))


if __name__ == "__main__":
    main()
