"""The time and the peak memory of the default `compare` of a model with a LoRA of it, with nothing stored.

The command runs in a process of its own, from its imports to its report. Further arguments go to it as overrides.
The adapter is random, of rank 16, on every linear layer.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.tables import print_table

# It ends with a line of its peaks, in bytes: in main memory, and of what PyTorch held on a GPU.
WITH_PEAKS = """
import re, sys
from whatchanged.cli.main import main
if sys.argv[1:]:
    main()
else:
    import peft, transformers.models.llama.modeling_llama, whatchanged.workflows.evaluate
import torch
resident = 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print([resident, torch.cuda.max_memory_reserved()])
"""


def write_adapter(model: str, folder: Path) -> int:
    """Returns the bytes of the model's weights."""
    import peft
    import torch
    from transformers import AutoModelForCausalLM

    base = AutoModelForCausalLM.from_pretrained(model, use_kernels=False)
    size = sum(weight.nbytes for weight in base.parameters())
    torch.manual_seed(0)
    adapted = peft.get_peft_model(base, peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear"))
    for name, weight in adapted.named_parameters():
        if "lora_B" in name:
            weight.data.normal_(std=1e-3)
    adapted.save_pretrained(folder, save_embedding_layers=False)
    return size


def run(*arguments: str) -> tuple[float, int, int, str]:
    """The seconds that a command takes, its two peaks, and its notices. With no arguments it only imports."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", WITH_PEAKS, *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - start, *json.loads(done.stdout.splitlines()[-1]), done.stderr


def main(model: str, overrides: list[str], folder: Path) -> None:
    weights = write_adapter(model, folder / "adapter")
    sides = f"model.path='{folder}/adapter'", f"baseline='{model}'"
    places = f"hydra.run.dir='{folder}/run'", f"paths.stages='{folder}/stages'"
    seconds, resident, on_gpu, notices = run("compare", *sides, *places, "data=public", "logger=csv", *overrides)
    peak = on_gpu or resident - run()[1]
    rows = [
        ["time", f"{seconds:.1f} s"],
        ["times that the weights are read", str(notices.count("Loading "))],
        ["peak on the GPU" if on_gpu else "peak, less the interpreter with its libraries", f"{peak / 1e9:.2f} GB"],
        ["over the weights", f"{peak / weights:.2f}x"],
    ]
    print_table(f"compare, {model} with a LoRA", ["figure", "value"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    options, rest = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(options.model, rest, Path(scratch))
