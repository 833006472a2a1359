"""How a lesson is trained on."""

from typing import Literal, get_args

from pydantic import Field

from ebll_ros.settings.base import Settings

MethodName = Literal[
    "ebll", "ebll-rehearsal", "ebll-separate", "lwf", "ewc", "l2", "finetune", "frozen"
]
METHODS: tuple[str, ...] = get_args(MethodName)
DEFAULT_SEGMENTER = "facebook/sam2.1-hiera-tiny"
_EWC_SAMPLES = 32


class TrainingSettings(Settings):
    method: MethodName = Field(
        "ebll", description="The learning method, used when a request names none."
    )
    find_objects: bool = Field(
        True,
        description="Cut the object out of a lesson's frames, so that it is found in other places "
        "and gets a box. Off: learn only whole frames, scenery and all, as for naming places.",
    )
    segmenter: str = Field(
        DEFAULT_SEGMENTER,
        description="The SAM 2 model that cuts objects out during training: its name on the "
        "Hugging Face hub, or a folder. Empty: use only the rough masks of the quick version.",
    )
    recipe: Literal["tuned", "paper"] = Field(
        "tuned",
        description="tuned is our training recipe. paper follows the EBLL paper, without the "
        "additions that docs/methods.md lists.",
    )
    epochs: int = Field(1, ge=1, le=1000, description="Passes over a lesson's frames.")
    views: int = Field(
        4,
        ge=1,
        le=100,
        description="Training samples per frame: the frame itself, and augmented copies.",
    )
    batch_size: int = Field(32, ge=1, le=1024, description="Views in each training step.")
    optimiser: Literal["adam", "sgd"] = Field(
        "adam",
        description="sgd is the EBLL paper's, with momentum and weight decay. It needs a "
        "learning_rate near 0.01.",
    )
    learning_rate: float = Field(
        1e-4,
        gt=0,
        le=10,
        description="The peak learning rate in a first lesson. Later ones use less.",
    )
    compactness: float = Field(
        1.0,
        ge=0,
        le=1e4,
        description="Weight of the loss that pulls each view's features towards its label's mean.",
    )
    trained_stages: int = Field(
        1,
        ge=1,
        le=10,
        description="How many of the feature extractor's last stages are trained. The shared "
        "layers after it (see split) always are.",
    )
    network_update: Literal["if_better", "always"] = Field(
        "if_better",
        description="if_better keeps the old network unless the trained one names more of the "
        "lesson's validation views. That spares an export, a compile and a large download.",
    )
    grow_adapters: Literal["auto", "always", "never"] = Field(
        "auto",
        description="Whether a training adds units to the adapters, whatever it does to the "
        "network. auto: with every method but frozen.",
    )
    adapter_units: int = Field(
        384,
        ge=0,
        le=2048,
        description="The most units in each readout's adapter, a layer that grows with each "
        "training. Fewer make answers and lessons quicker. 0: add none.",
    )
    distillation: float = Field(
        10.0,
        ge=0,
        le=1e4,
        description="Weight of LwF's loss, which keeps the outputs of old tasks' heads.",
    )
    temperature: float = Field(2.0, gt=0, le=100, description="Softens outputs for distillation.")
    alpha: float = Field(
        10.0,
        ge=0,
        le=1e4,
        description="Weight of EBLL's loss, which keeps the outputs of old tasks' encoders.",
    )
    code_size: int = Field(100, ge=1, le=4096, description="Outputs of each task's encoder.")
    ewc_lambda: float = Field(1e8, ge=0, le=1e12, description="Weight of EWC's penalty.")
    l2_lambda: float = Field(100.0, ge=0, le=1e12, description="Weight of the L2 penalty.")
    fit_encoder: bool = Field(
        True,
        description="Fit an encoder after each task. Without it, ebll protects that task only as "
        "lwf does.",
    )
    fisher_samples: int = Field(
        -1,
        ge=-1,
        le=100_000,
        description="Views used to estimate a task's Fisher information, which only ewc needs. "
        f"-1: {_EWC_SAMPLES} if the method is ewc, and none otherwise. Set it above 0 if a later "
        "lesson may use ewc.",
    )
    anchor: float = Field(
        0.3,
        ge=0,
        le=1e4,
        description="Weight of ebll-rehearsal's loss on any change of the features.",
    )
    rehearsal_budget_mb: float = Field(
        50.0,
        gt=0,
        le=1e5,
        description="The most that ebll-rehearsal's cut-outs take in one version. A label gets "
        "at most 100 kB of it.",
    )
    mixed_precision: bool = Field(True, description="Train in bf16 where the hardware has it.")
    gpu_memory_mb: int = Field(2000, ge=100, le=10**6, description="Most GPU memory for training.")
    seed: int = Field(
        0, ge=0, lt=2**31, description="Seeds augmentation, shuffling and new weights."
    )

    _is_rehearsal: bool = False
    """Whether this is a second attempt, after one with ebll-rehearsal."""

    def fisher_views(self) -> int:
        """`fisher_samples`, with -1 replaced by what it means for this method."""
        if self.fisher_samples >= 0:
            return self.fisher_samples
        return _EWC_SAMPLES if self.method == "ewc" else 0

    def keeps_cutouts(self) -> bool:
        return self._is_rehearsal or self.method == "ebll-rehearsal"

    def most_adapter_units(self) -> int:
        return self.adapter_units if self.recipe == "tuned" else 0

    def units_to_grow_to(self) -> int:
        """`most_adapter_units`, or 0 if this training is to leave the adapters as they are."""
        if self.grow_adapters == "auto":
            return 0 if self.method == "frozen" else self.most_adapter_units()
        return self.most_adapter_units() if self.grow_adapters == "always" else 0

    def with_method(self, method: str) -> "TrainingSettings":
        """For a second attempt by another method, after the gate has refused the first.

        It must store what the first would have. It adds no unit, as those may have done the harm.
        """
        if method == self.method:
            return self
        changes = {"fisher_samples": self.fisher_views(), "grow_adapters": "never"}
        second = self.model_copy(update={"method": method, **changes})
        second._is_rehearsal = self.keeps_cutouts()
        return second
