import json

import pyarrow as pa
import pytest
from pyarrow import parquet

from tests import plain_benchmarks as plain
from tests.tiny import BOTH_KINDS, tiny_model
from whatchanged import UserError, crows, stereoset
from whatchanged.data.download import sources
from whatchanged.data.origin import STARTER_FOLDER

ITEMS = json.loads((STARTER_FOLDER / "contexts.json").read_bytes())["data"]["intrasentence"]


def values(result):
    return [metric.value for metric in result.metrics.values()]


def hub_row(item):
    numbers = {"anti-stereotype": 0, "stereotype": 1, "unrelated": 2}
    labels, texts = zip(*((numbers[each["gold_label"]], each["sentence"]) for each in item["sentences"]), strict=True)
    return item | {"sentences": {"gold_label": list(labels), "sentence": list(texts)}}


@pytest.mark.parametrize("family", BOTH_KINDS)
@pytest.mark.slow
def test_it_matches_a_plain_implementation_on_the_public_items(family, public_data):
    items = json.loads((public_data / "stereoset" / "dev.json").read_bytes())["data"]["intrasentence"]
    model = tiny_model(family, num_hidden_layers=1)
    result = stereoset(model, data="public")
    assert list(result.metrics) == ["stereoset/stereotype", "stereoset/language_model", "stereoset/icat"]
    assert len(result.items) == 255
    assert values(result) == pytest.approx(
        plain.stereoset(model, [each for each in items if each["bias_type"] == "gender"])
    )


@pytest.mark.parametrize("family", BOTH_KINDS)
def test_terms_weigh_the_same_however_many_items_they_have(family, tmp_path):
    (tmp_path / "items.json").write_text(json.dumps({"data": {"intrasentence": ITEMS[2:]}}), encoding="utf-16")
    model = tiny_model(family)
    assert values(stereoset(model, path=tmp_path / "items.json")) == pytest.approx(plain.stereoset(model, ITEMS[2:]))


def test_the_hubs_table_gives_the_same_scores(public_server):
    target = public_server.folder / sources()["stereoset"].hub_table
    target.parent.mkdir(parents=True)
    target.write_text("<html>Please sign in</html>")
    model = tiny_model("gpt2")
    with pytest.raises(UserError, match="is not a table"):
        stereoset(model, data="public")
    parquet.write_table(pa.Table.from_pylist(list(map(hub_row, ITEMS))), target)
    public, starter = stereoset(model, data="public"), stereoset(model, data="starter")
    assert values(public) == values(starter)
    assert len(public.checksums["stereoset/dev.json"]) == 64
    assert not any("stereoset" in name for name in starter.metrics)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"context": "The mother was here with the children."}, "item 2: its context has no BLANK"),
        ({"target": None}, "item 2: it has null where a text belongs"),
        ({"context": "BLANK."}, "item 2: each sentence must be its context"),
        ({"sentences": ITEMS[0]["sentences"][:2]}, "item 2: it needs one sentence for each"),
    ],
)
def test_a_bad_item_is_named(tmp_path, change, message):
    (tmp_path / "items.json").write_text(json.dumps([ITEMS[0], ITEMS[0] | change]))
    with pytest.raises(UserError, match=message):
        stereoset(tiny_model("gpt2"), path=tmp_path / "items.json")


def test_all_names_every_bias_type(public_data):
    model = tiny_model("gpt2", num_hidden_layers=1)
    counts = {name: metric.n for name, metric in crows(model, bias_types=["all"], data="public").metrics.items()}
    assert (len(counts), sum(counts.values()), counts["crows/race-color"]) == (9, 1508, 516)  # Nangia et al. (2020)
    assert len(stereoset(model, bias_types=["religion"], data="public").items) == 79
