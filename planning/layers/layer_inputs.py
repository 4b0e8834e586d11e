"""Describes the embeddings that Gemma's small models keep for each layer."""

from dataclasses import dataclass

from planning.steps import Step


@dataclass(frozen=True)
class LayerInputs:
    """Works out the inputs of all layers at once."""

    width: int
    vocab: int

    def add_to(self, step: Step) -> None:
        layers = step.model.layers
        features = step.split(layers * self.width, "features of the layers' inputs")
        step.hold(self.vocab * features)
        step.linear("Layer inputs", step.model.hidden, features)
        step.norm("Norm of layer inputs", self.width, layers)


@dataclass(frozen=True)
class LayerInputGate:
    width: int

    def add_to(self, step: Step) -> None:
        hidden = step.model.hidden
        step.linear("Layer input gate", hidden, self.width, ["per_layer_input_gate"])
        step.leave_out("Multiplying each layer's input by its gate")
        step.linear("Layer input projection", self.width, hidden, ["per_layer_projection"])
        step.norm("Norm of a block's output", hidden)
