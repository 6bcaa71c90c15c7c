"""CosFace, and the two fair methods that add a penalty of each example to its margin: CIFP and MixFairFace."""

import flax.linen as nn
import jax
from ml_collections import ConfigDict

from fairjax.losses.penalty_margins import bias_difference, cifp_penalty, cosface_loss, hard_negative_penalty
from fairjax.methods.margin_softmax import CentreModel, MarginSettings, margin_method
from fairjax.methods.method import Fields, Key, LossResult, Method, Outputs, Peers, State
from fairjax.models.nets.backbones import build_backbone
from fairjax.settings import from_config


def _mean_loss(settings: MarginSettings, outputs: Outputs, batch: Fields, *penalties: jax.Array) -> jax.Array:
    margin = sum(penalties, start=settings.margin)
    return cosface_loss(outputs.examples["cosines"], batch["label"], scale=settings.scale, margin=margin).mean()


def build(config: ConfigDict, num_classes: int) -> Method:
    """CosFace (Wang et al., 2018): one margin, subtracted from the true class's cosine."""
    settings = from_config(MarginSettings, config, "method")

    def loss(outputs: Outputs, batch: Fields, state: State, key: Key) -> LossResult:
        return _mean_loss(settings, outputs, batch), state, {}

    return margin_method(config, num_classes, loss)


def build_cifp(config: ConfigDict, num_classes: int) -> Method:
    """CIFP (Xu et al., 2021): examples that cause false positives get a larger margin."""
    settings = from_config(MarginSettings, config, "method")

    def loss(outputs: Outputs, batch: Fields, state: State, key: Key) -> LossResult:
        embeddings, centres = outputs.examples["embeddings"], outputs.shared["centres"]
        penalty = cifp_penalty(embeddings, centres, batch["label"], margin=settings.margin)
        return _mean_loss(settings, outputs, batch, penalty), state, {"penalty": penalty.mean()}

    return margin_method(config, num_classes, loss)


class MixingModel(CentreModel):
    """In training, also embeds the mean of each feature map and that of a random partner from the global batch."""

    def __call__(self, views: jax.Array, *, train: bool, peers: Peers) -> Outputs:
        adapter = 1 if self.backbone.head is None else 2  # The stage that holds it: the neck, or else the head.
        features = self.backbone.stages(views[:, 0], train=train, stop=adapter)
        examples = {"embeddings": self.backbone.stages(features, train=train, start=adapter)}
        if train:
            everyone = peers.gather(features)
            partners = peers.share(jax.random.permutation(self.make_rng("batch"), len(everyone)))
            mixed = self.backbone.stages((features + everyone[partners]) / 2, train=train, start=adapter)
            examples |= {"mixed": mixed, "partners": partners}
        return Outputs(examples, {"centres": self.centres})


def build_mixfairface(config: ConfigDict, num_classes: int) -> Method:
    """MixFairFace (Wang et al., 2023): when two faces are mixed, the less visible one gets a larger margin."""
    settings = from_config(MarginSettings, config, "method")

    def loss(outputs: Outputs, batch: Fields, state: State, key: Key) -> LossResult:
        examples = outputs.examples
        bias = bias_difference(examples["embeddings"], examples["mixed"], examples["partners"])
        penalty = hard_negative_penalty(examples["cosines"], batch["label"], margin=settings.margin)
        logs = {"penalty": penalty.mean(), "bias_difference": abs(bias).mean()}
        return _mean_loss(settings, outputs, batch, bias, penalty), state, logs

    model = MixingModel(build_backbone(config.model), num_classes, nn.initializers.xavier_uniform())
    return margin_method(config, num_classes, loss, model=model)
