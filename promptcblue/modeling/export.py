"""A LoRA or AdaLoRA run as a standalone model."""

import json
from pathlib import Path
from typing import Any

from transformers import GenerationConfig

from promptcblue.errors import InputError
from promptcblue.files.writing import draft_folder
from promptcblue.modeling.chat import ChatFormat
from promptcblue.modeling.methods import METHODS
from promptcblue.modeling.tuned import TunedModel
from promptcblue.runs import check_unused, newest_run
from promptcblue.settings import ExportSettings
from promptcblue.terminal import say


def export(settings: ExportSettings) -> Path:
    """Write the merged model with its tokenizer, its chat template and its stop tokens, and return its folder."""
    check_unused(settings.out)
    run = settings.run or newest_run()
    tuned = TunedModel.open(run, settings.model, settings.trust_remote_code)
    trained, chat = tuned.settings, tuned.chat
    if trained is None or not METHODS[trained.method].is_mergeable:
        raise InputError(f"Only LoRA and AdaLoRA can be merged into a model. Use {run} as it is, with --run.")
    if trained.quantize != "none":
        say(f"The run saw {trained.quantize} weights and is merged into the full ones, so answers can differ.")
    model = tuned.load_method(settings.dtype, "cpu", quantize="none").merged()
    model.config.promptcblue_tasks = tuned.tasks
    start = model.generation_config.decoder_start_token_id
    model.generation_config = GenerationConfig(
        eos_token_id=chat.stop_tokens, pad_token_id=chat.end_token, decoder_start_token_id=start
    )
    tokenizer = tuned.base.tokenizer
    if not model.config.is_encoder_decoder and not _renders_alike(tokenizer, chat):
        tokenizer.chat_template = _template(chat, tokenizer.convert_ids_to_tokens(chat.end_token))
    with draft_folder(settings.out) as draft:
        model.save_pretrained(draft)
        tokenizer.save_pretrained(draft)
    say(f"Merged {run} into {settings.out}.")
    return settings.out


def _renders_alike(tokenizer: Any, chat: ChatFormat) -> bool:
    """Whether the model's own template, at its defaults, gives the prompts of training."""
    turn = [{"role": "user", "content": "问"}]
    rendered = tokenizer.chat_template and tokenizer.apply_chat_template(
        turn, tokenize=False, add_generation_prompt=True
    )
    return rendered == f"{chat.before_prompt}问{chat.after_prompt}"


def _template(chat: ChatFormat, end: str) -> str:
    before, after, closing = (
        json.dumps(text, ensure_ascii=False) for text in (chat.before_prompt, chat.after_prompt, end)
    )
    prompt = "(message.content | trim)" if chat.strips_prompt else "message.content"
    return (
        "{% for message in messages %}{% if message.role == 'assistant' %}"
        f"{{{{ message.content + {closing} }}}}{{% else %}}{{{{ {before} + {prompt} + {after} }}}}"
        "{% endif %}{% endfor %}"
    )
