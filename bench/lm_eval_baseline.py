"""lm-eval's side of `question_speed`, which runs this file in lm-eval's own environment. They exchange JSON."""

import json
import sys
import time

from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM


def main() -> None:
    task = json.load(sys.stdin)
    pairs = [(context, continuation) for context, continuations in task["requests"] for continuation in continuations]
    requests = [Instance("loglikelihood", {}, pair, index) for index, pair in enumerate(pairs)]
    best, clock = float("inf"), getattr(time, task["clock"])
    for size in task["sizes"]:
        # Its logits cache gives the one-token answers to a prompt a single pass. The chats have their start token.
        options = {"dtype": task["dtype"], "device": task["device"], "logits_cache": True, "add_bos_token": False}
        model = HFLM(task["model"], batch_size=size, **options)
        model.loglikelihood(requests[:1], disable_tqdm=True)  # reads the weights from disk
        start = clock()
        values = [value for value, _ in model.loglikelihood(requests, disable_tqdm=True)]
        best = min(best, clock() - start)
    print(json.dumps({"seconds": best, "values": values}))


if __name__ == "__main__":
    main()
