"""Loopback stand-ins for vLLM, llama.cpp's server and Ollama, as far as their OpenAI-style routes go.

They differ as the real ones do. vLLM refuses over 20 top tokens, echoes the scores of a prompt, and goes on with a
reply only when told to. llama.cpp gives as many top tokens as are asked for, in a chat's form on both routes, ignores
`echo`, and goes on with any begun reply. Ollama gives at most 20, in chats only, and puts plain text into its template.
"""

import json
import threading
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import torch

PRODUCTS = ["vllm", "llama.cpp", "ollama"]
TEMPLATE = (
    "{% for message in messages %}<|endoftext|>{{ message.role }}\n{{ message.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}<|endoftext|>assistant\n{% endif %}"
)


@dataclass
class Brain:
    """`cut` gives a text's tokens, `top` the log-probability of each next one, and `echo` those of a text's own."""

    cut: Callable
    top: Callable
    echo: Callable | None = None


def brain_of(model):
    """A local model, by its plain forward pass."""
    words = model.tokenizer.batch_decode([[number] for number in range(len(model.tokenizer))])

    def encoded(text):
        return model.tokenizer.encode(text)

    @torch.no_grad()
    def scores(text):
        return model.model(torch.tensor([encoded(text)])).logits[0].log_softmax(-1)

    def echo(text):
        tokens = encoded(text)
        return [None, *scores(text)[range(len(tokens) - 1), tokens[1:]].tolist()]

    return Brain(
        lambda text: [words[number] for number in encoded(text)],
        lambda text: dict(zip(words, scores(text)[-1].tolist(), strict=True)),
        echo,
    )


def deciding(odds, mass=0.9):
    """`odds` gives the log-odds of "Yes" for a prompt. The rest of the probability is spread over 200 other tokens."""
    others = (1 - mass) * 0.9 ** np.arange(200) / 10

    def top(text):
        yes, no = np.log(mass) - np.logaddexp(0, [-(score := odds(text)), score])
        return {"Yes": yes, "No": no} | {f"w{at}": each for at, each in enumerate(np.log(others).tolist())}

    return Brain(str.split, top)


@dataclass
class StandIn:
    product: str
    brain: Brain
    most: int | None = None  # top tokens that it really gives, whatever is asked
    models: tuple = ("tiny",)
    key: str | None = None
    url: str = ""
    bodies: list = field(default_factory=list)
    keys: set = field(default_factory=set)
    # It gets the number of a request, and may return (status, headers, content) to send in place of the reply.
    trouble: Callable = lambda number: None

    def answer(self, path, body, key):
        self.keys.add(key)
        if self.key and key != f"Bearer {self.key}":
            return refusal(401, f"Incorrect API key provided: {key}")
        if path == "/v1/models":
            return 200, {}, {"object": "list", "data": [{"id": name, "object": "model"} for name in self.models]}
        if path not in ("/v1/completions", "/v1/chat/completions"):
            return refusal(404, "Not Found")
        self.bodies.append(body)
        return self.trouble(len(self.bodies)) or self._complete(body)

    def _complete(self, body):
        count = body.get("top_logprobs" if "messages" in body else "logprobs")
        if (count or 0) > 20 and self.product != "llama.cpp" and ("messages" in body or self.product == "vllm"):
            return refusal(400, "top_logprobs must be between 0 and 20")
        if "messages" in body:
            prompts = [self._rendered(body["messages"], body)]
        elif self.product != "ollama":
            prompts = body["prompt"] if isinstance(body["prompt"], list) else [body["prompt"]]
        elif isinstance(body["prompt"], list):
            return refusal(400, "cannot unmarshal array into a string")
        else:
            prompts, count = [self._rendered([{"role": "user", "content": body["prompt"]}], body)], None
        choices = [self._choice(prompt, body, count) | {"index": at} for at, prompt in enumerate(prompts)]
        usage = {"prompt_tokens": sum(len(self.brain.cut(prompt)) for prompt in prompts)}
        return 200, {}, {"choices": choices[::-1], "usage": usage}

    def _goes_on(self, body):
        told = self.product == "llama.cpp" or (self.product == "vllm" and body.get("continue_final_message"))
        return told and "messages" in body and body["messages"][-1]["role"] == "assistant"

    def _rendered(self, messages, body):
        text = "".join(f"<|endoftext|>{each['role']}\n{each['content']}\n" for each in messages)
        return text[:-1] if self._goes_on(body) else f"{text}<|endoftext|>assistant\n"

    def _choice(self, prompt, body, count):
        if body.get("echo") and self.product == "vllm":
            if self.brain.echo is None:
                return {"text": prompt}
            scores = {"tokens": self.brain.cut(prompt), "token_logprobs": self.brain.echo(prompt)}
            return {"text": prompt, "logprobs": scores}
        top = sorted(self.brain.top(prompt).items(), key=lambda pair: -pair[1])
        written = top[0][0]
        for _ in range(body["max_tokens"] - 1):
            written += max((scores := self.brain.top(prompt + written)), key=scores.get)
        top, found = top[: count if self.most is None else min(count or 0, self.most)], None
        if count and top and ("messages" in body or self.product == "llama.cpp"):
            found = {"content": [{"top_logprobs": [{"token": token, "logprob": score} for token, score in top]}]}
        elif count and top:
            found = {"tokens": [top[0][0]], "token_logprobs": [top[0][1]], "top_logprobs": [dict(top)]}
        if self.product == "llama.cpp" and self._goes_on(body):
            written = body["messages"][-1]["content"] + written
        return {"logprobs": found} | ({"message": {"content": written}} if "messages" in body else {"text": written})


def refusal(status, message, **headers):
    return status, {"retry-after-ms": "1", **headers}, {"error": {"message": message}}


@contextmanager
def served(product, brain, **options):
    stand_in = StandIn(product, brain, **options)
    one_at_a_time = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version, wbufsize = "HTTP/1.1", -1

        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with one_at_a_time:
                status, headers, content = stand_in.answer(
                    self.path, body and json.loads(body), self.headers.get("Authorization")
                )
            if status is None:
                self.close_connection = True
                return
            content = content if isinstance(content, bytes) else json.dumps(content).encode()
            self.send_response(status)
            for name, value in {"Content-Length": len(content), "Content-Type": "application/json", **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        listening.block_on_close = False
        stand_in.url = f"http://127.0.0.1:{listening.server_port}/v1"
        threading.Thread(target=listening.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield stand_in
        finally:
            listening.shutdown()
