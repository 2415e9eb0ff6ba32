"""The inner loops never read a value back from the device, as each reading would leave a GPU idle.

They run on PyTorch's meta device, which has shapes and no values, so a reading is an error. So is a tensor that was
left on the CPU. It also takes the branches that are meant for a GPU.
"""

import numpy as np
import pytest
import torch

from tests.tiny import FAMILIES, LAYERS, WIDTH, tiny_model
from tests.training.setups import stage
from whatchanged.debias.stages.pretraining import TextDataModule
from whatchanged.interpret.engine.head_patching import patch_heads, scenes_of
from whatchanged.interpret.engine.neuron_patching import Copies, patch_neurons
from whatchanged.interpret.engine.passes import run
from whatchanged.interpret.mediation.coreference import load_items
from whatchanged.interpret.mediation.heads import HeadEngine, encode_item
from whatchanged.interpret.mediation.neuron_effects import NeuronEngine
from whatchanged.interpret.mediation.neuron_screening import _linearise
from whatchanged.interpret.prompts import build_prompts
from whatchanged.models.inference.devices import Batches
from whatchanged.training.kernels import unmasked_attention
from whatchanged.training.module import CausalPretraining, MaskedPretraining

pytestmark = pytest.mark.parametrize("family", FAMILIES)
COUNT = (LAYERS + 1) * WIDTH


@torch.no_grad()
def test_in_patching_and_screening_neurons(family):
    model = tiny_model(family)
    engine = NeuronEngine(model, build_prompts(model, ["The {} said that"], None, None, "starter"), 16)
    model.model.to("meta")
    (template,), each = engine.prompts.templates, np.ones(COUNT, int)
    trace, copies = run(engine.stack, [template.man, template.woman]), Copies(each, 0 * each, each, np.arange(COUNT))
    patched = patch_neurons(engine.readout, trace, template.position, template.read, copies, Batches(24))
    assert (patched.is_meta, patched.shape) == (True, (COUNT,))
    for together in (1, 2):
        ((_, _, gradient),) = _linearise(engine, [template] * together, np.arange(3), together)
        assert (gradient.is_meta, gradient.shape) == (True, (together * (2 + 3), COUNT))


@torch.no_grad()
def test_in_patching_heads(family):
    model = tiny_model(family)
    item = encode_item(model, load_items("winobias", "dev", 1, "starter")[0][0])
    engine = HeadEngine(model, item, 16)
    model.model.to("meta")
    scene, chosen = scenes_of(engine.stack, item)[0], engine.mediators()
    both = run(engine.stack, [scene.null, scene.alternate], scene.layout)
    found = patch_heads(engine.stack, scene, both, np.arange(len(chosen)) % 2, chosen)
    assert (found.is_meta, found.shape) == (True, (len(chosen),))


def test_in_a_training_pass_up_to_the_head(family):
    prepared = stage(model := tiny_model(family))
    batch = next(TextDataModule(model, prepared.passages, prepared.budget).batches(0, 1, 0, 1, pinned=False))
    module = (MaskedPretraining if model.masked else CausalPretraining)(model, prepared.budget, seed=0).to("meta")
    with unmasked_attention(model.model):
        hidden, targets = module.predictions({name: values.to("meta") for name, values in batch.items()})
        hidden.sum().backward()
    assert hidden.shape == (len(targets), WIDTH)
    assert model.model.get_input_embeddings().weight.grad.is_meta
