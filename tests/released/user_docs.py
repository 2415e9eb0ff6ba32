"""Reads the programs and the names that a release's user docs show, for `freeze.py`."""

import re
import shlex

import yaml

from tests.released.surface import dotted_keys

_COMMAND = r"(?:PYTHONPATH=\. )?(?:whatchanged (?=[a-z])|python (?:train|evaluate|mediate)\.py )"
_FENCED = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)
# The docs give these keys with a wildcard, or in a sentence about every analysis.
_SHOWN_BY_A_RULE = re.compile(r"debias\.causal\..*|fairness\.\w+\.min_rows|(metric|mediation)\.\w+\.batch_size")
_BENCHMARKS = ("crows", "seat", "stereoset", "total_effect", "perplexity", "bbq", "winobias")
_ANALYSES = {
    **{name: f"metric={name}" for name in _BENCHMARKS},
    **{f"mediate_{name}": f"mediation={name}" for name in ("neurons", "heads", "pairs")},
    "pronoun_attention": "mediation=attention",
}


def pages_of(checkout):
    files = [checkout / "README.md", *sorted(checkout.glob("docs/*.md"))]
    return {file.stem: file.read_text(encoding="utf-8") for file in files if file.name != "architecture.md"}


def commands_in(page):
    """The commands in blocks of code, and those in the prose that have a `key=value`."""
    page = page.replace("\\\n", " ").replace("\n    gate=true", " gate=true")
    blocks = "\n".join(code for _, code in _FENCED.findall(page))
    lines = re.findall(rf"^ *({_COMMAND}.*)", blocks, re.MULTILINE)
    lines += re.findall(rf"`({_COMMAND}[^`]*=[^`]*)`", _FENCED.sub("", page))
    return [shlex.join(shlex.split(line, comments=True)) for line in lines]


def programs_of(checkout):
    pages = pages_of(checkout)
    commands, python = {}, {}
    for name, page in pages.items():
        fresh = [line for line in dict.fromkeys(commands_in(page)) if line not in commands.values()]
        commands |= {f"{name}-{number}": line for number, line in enumerate(fresh, 1)}
        # The extension guide's Python is its files, and one line that is added to the package's own source.
        examples = [code for kind, code in _FENCED.findall(page) if kind == "python" and name != "extending"]
        python |= {f"{name}-{number}": code for number, code in enumerate(examples, 1)}
    files = dict(re.findall(r"`([\w/]+\.\w+)`:\n\n```\w+\n(.*?)```", pages["extending"] + pages["axes"], re.DOTALL))
    files["pairs.csv"] = re.search(r"```text\n(prompt,counterfactual,.*?)```", pages["mediation"], re.DOTALL)[1]
    return {"commands": commands, "python": python, "files": files}


def code_words(page):
    spans = [code for _, code in _FENCED.findall(page)] + re.findall(r"`([^`]+)`", _FENCED.sub("", page))
    return {word for span in spans for word in re.findall(r"\w[\w.]*", span)}


def is_shown(key, choice, words_by_page):
    """A page shows a key if it has it in full, or has both its last part and the name of what it belongs to."""
    *parents, last = key.split(".")
    if last in ("_target_", "name", "about"):
        return False
    if _SHOWN_BY_A_RULE.fullmatch(key):
        return True
    owner = choice if parents == ["debias"] else parents[-1] if parents else last
    for words in words_by_page:
        parts = {part for word in words for part in word.split(".")}
        if any(f"{word}.".startswith(f"{key}.") for word in words) or (last in words and owner in parts):
            return True
    return False


def interface_of(checkout, run):
    """`run` runs a command of the release, and returns what it printed."""
    pages = pages_of(checkout)
    words_by_page = [code_words(page) for page in pages.values()]
    words = {part for page in words_by_page for word in page for part in word.split(".")}

    def config_of(line):
        return yaml.safe_load(run(*line.split(), "--cfg", "job"))

    def shown_keys(line, choice=None):
        return [key for key in dotted_keys(config_of(line)) if is_shown(key, choice, words_by_page)]

    groups = {file.parent.name for file in checkout.glob("conf/*/*.yaml")} - {"model", "trainer"}
    keys = {
        line: [key for key in shown_keys(line) if key.partition(".")[0] not in groups]
        for line in ("train", "compare", "evaluate", "mediate")
    }
    for file in sorted(checkout.glob("conf/*/*.yaml")):
        group, choice = file.parent.name, file.stem
        if choice in words:
            line = f"train {group}={choice}"
            own = [key for key in shown_keys(line, choice) if key.startswith(f"{group}.")]
            keys[line] = [key for key in own if key not in keys["train"]]

    keywords = {}
    for function, choice in _ANALYSES.items():
        group, name = choice.split("=")
        options = yaml.safe_load(run("train", choice, "--cfg", "job", "--resolve"))[group][name]
        shown = keys[f"train {choice}"]
        keywords[function] = {key: value for key, value in options.items() if f"{group}.{name}.{key}" in shown}

    signatures = dict(re.findall(r"`(load_model|wrap_model|compare|TrainerCallback)(\([^`]*\))`", pages["python"]))
    signatures |= {"read_results": "(path)", "swap_gender": "(text)"}
    both = re.search(r"Both callbacks take `(.*?)`", pages["python"])[1]
    signatures |= {"BenchmarkCallback": both, "MediationCallback": both}
    return {"signatures": signatures, "keywords": keywords, "config_keys": keys}
