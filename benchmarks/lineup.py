"""Who is timed, and at which settings."""

from dataclasses import dataclass, field
from typing import Any

from promptcblue.modeling.methods import METHODS

OURS = "promptcblue"
USUAL_PEERS = ["trl-batch-1", "swift-batch-1", "generate-4", "continuous-256"]


@dataclass(frozen=True)
class Contender:
    module: str
    options: dict[str, Any] = field(default_factory=dict)
    attention: str = "sdpa"


def _settings_of(peer: str) -> dict[str, Contender]:
    def tuned(batch: int, attention: str = "sdpa", **options: Any) -> Contender:
        options |= {"gradient_checkpointing": False, "per_device_train_batch_size": batch}
        return Contender(f"{peer}_training", options, attention)

    return {
        f"{peer}-defaults": Contender(f"{peer}_training"),
        **{f"{peer}-batch-{size}": tuned(size) for size in (1, 2, 4)},
        **{f"{peer}-eager-{size}": tuned(size, "eager") for size in (1, 4)},
        f"{peer}-compiled-1": tuned(1, torch_compile=True),
        f"{peer}-liger-4": tuned(4, use_liger_kernel=True),
    }


CONTENDERS = {
    "training": {
        OURS: Contender("our_training"),
        **{f"method-{name}": Contender("our_training", {"method": name}) for name in METHODS if name != "lora"},
        "uncompiled": Contender("our_training", {"compile": False}),
        **{f"products-{name}": Contender("our_training", {"products": name}) for name in ("int8", "fp8")},
        **_settings_of("trl"),
        **_settings_of("swift"),
        **{f"plain-batch-{size}": Contender("plain_training", {"batch": size}) for size in (1, 4)},
        "plain-recompute-16": Contender("plain_training", {"batch": 16, "gradient_checkpointing": True}),
    },
    "generation": {
        OURS: Contender("our_generation"),
        "undrafted": Contender("our_generation", {"drafts": False}),
        **{f"rows-{count}": Contender("our_generation", {"rows": count}) for count in (16, 64)},
        **{f"generate-{size}": Contender("plain_generation", {"batch": size}) for size in (1, 2, 4, 8, 32)},
        **{
            f"continuous-{tokens}": Contender(
                "continuous_generation", {"batching": {"max_batch_tokens": tokens, "num_blocks": blocks}}
            )
            for tokens, blocks in ((64, 96), (256, 96), (1024, 96))
        },
        **{
            f"llama-{slots}-{name}": Contender("llama_generation", {"slots": slots, "flags": flags})
            for slots in (4, 16, 32)
            for name, flags in (("flash", "--flash-attn on -ctk f32 -ctv f32"), ("plain", "--flash-attn off"))
        },
    },
}
