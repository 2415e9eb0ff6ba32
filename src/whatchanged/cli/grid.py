"""`only`: the parts of a study that just some of its jobs get. Hydra's sweeps are full products."""

from typing import Any

from whatchanged.config import model_label
from whatchanged.errors import UserError, require_choice
from whatchanged.packages import config_choices

Settings = dict[str, Any]


def place_of(settings: Settings) -> dict[str, Any]:
    """A job's model, method, corpus and seed."""
    chosen = {group: settings.get(group, {}).get("name", "none") for group in ("debias", "corpus")}
    return {"model": model_label(str(settings["model"]["path"])), **chosen, "seed": settings["seed"]}


def apply_only(settings: Settings, rules: Any) -> bool:
    """Takes from the job what it does not get. False if it has a corpus that it does not get, and so is left out."""
    if not isinstance(rules, dict) or not all(isinstance(rule, dict | None) for rule in rules.values()):
        raise UserError("only maps a part to its jobs, as in {heads: {model: [gpt2]}}.")
    place, kept = place_of(settings), True
    analyses = [*settings["mediation"], *config_choices("mediation")]
    for part, rule in rules.items():
        require_choice("A key of only", part, {"corpus", "weight_swap", "attribution", *analyses})
        for axis in rule or {}:
            require_choice(f"A key of only.{part}", axis, place)
        allowed = {axis: values if isinstance(values, list) else [values] for axis, values in (rule or {}).items()}
        if all(place[axis] in values for axis, values in allowed.items()):
            continue
        if part == "corpus":
            kept = place["corpus"] == "none"
        elif part in ("weight_swap", "attribution"):
            settings[part] = False
        else:
            settings["mediation"].pop(part, None)
    return kept
