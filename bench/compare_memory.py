"""The peak memory of comparing models, against that of scoring one. GPT-2 is large enough for its weights to show.

Only one window of text is scored, so that activations cannot hide a second copy of the weights.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from bench.memory import peak_megabytes
from bench.tables import print_table

TARGET, CHECKPOINTS = 1.3, 10
QUICK = ("data=starter", "logger=none", "trainer.accelerator=cpu", "metric=perplexity", "metric.perplexity.windows=1")
COMMAND = "from whatchanged.cli.main import main; main()"


def write_models(folder: Path) -> None:
    """Every checkpoint differs, so that none is taken from the store. Three of the ten are whole models."""
    import peft
    import torch

    from whatchanged import load_model

    base = load_model("gpt2", device="cpu")
    for step in (1, 5, CHECKPOINTS):
        base.model.transformer.ln_f.weight.data *= 1.001
        base.model.save_pretrained(folder / "series" / f"checkpoint-{step}")
    config = peft.LoraConfig(target_modules="all-linear", fan_in_fan_out=True)
    adapted = peft.get_peft_model(load_model("gpt2", device="cpu").model, config)
    for step in range(1, CHECKPOINTS):
        if not (place := folder / "series" / f"checkpoint-{step}").exists():
            for weight in (weight for weight in adapted.parameters() if weight.requires_grad):
                weight.data += 1e-3 * torch.randn(weight.shape)
            adapted.save_pretrained(place)


def main(folder: Path) -> None:
    peak_megabytes("-m", "bench.compare_memory", str(folder))
    series, against = folder / "series", "baseline=gpt2"
    work = {
        "evaluate": ["evaluate", "model=gpt2"],
        "compare": ["compare", f"model.path='{series}/checkpoint-1'", against],
        "compare a LoRA adapter": ["compare", f"model.path='{series}/checkpoint-2'", against],
        f"compare {CHECKPOINTS} checkpoints": ["compare", f"model.path='{series}'", against],
    }
    peaks = {}
    for name, arguments in work.items():
        places = [f"hydra.run.dir='{folder}/out/run'", f"paths.stages='{folder}/out/stages'"]
        peaks[name] = peak_megabytes("-c", COMMAND, *arguments, *QUICK, *places)
        shutil.rmtree(folder / "out")
    rows = [[name, f"{peak:.0f} MB", f"{peak / peaks['evaluate']:.2f}x", f"{TARGET}x"] for name, peak in peaks.items()]
    print_table("Peak memory with GPT-2", ["work", "peak", "ratio", "at most"], rows)


if __name__ == "__main__":
    if sys.argv[1:]:  # in a process of its own, which the models would make large
        write_models(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
