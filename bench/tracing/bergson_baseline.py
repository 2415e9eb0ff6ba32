"""Bergson's TrackStar on tokenised rows and queries. It runs in its own environment: `python FILE MODEL FOLDER`."""

import json
import sys
import time
from pathlib import Path

from bergson.cli.trackstar import trackstar
from bergson.config.config import DataConfig, PreprocessConfig, TrackstarConfig, TrackstarIndexConfig
from bergson.data import load_scores

if __name__ == "__main__":
    model, folder = sys.argv[1], Path(sys.argv[2])
    rows, queries = (DataConfig(str(folder / f"{name}.jsonl")) for name in ("rows", "queries"))
    started = time.process_time()
    trackstar(
        TrackstarIndexConfig(
            str(folder / "run"), model=model, precision="bf16", data=rows, token_batch_size=1024, force_math_sdp=True
        ),
        TrackstarConfig(query=queries, preprocess_cfg=PreprocessConfig(unit_normalize=True)),
    )
    found = {"seconds": time.process_time() - started, "scores": load_scores(folder / "run" / "scores")[:].tolist()}
    (folder / "found.json").write_text(json.dumps(found), encoding="utf-8")
