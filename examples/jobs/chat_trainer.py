"""Chat fine-tuning under Hugging Face's Trainer: packed, with loss on the assistant's tokens alone.

python examples/jobs/chat_trainer.py                                 on chats that it makes up
python examples/jobs/chat_trainer.py chats.jsonl --model FOLDER      on yours

A record has "messages", a list of {"role": ..., "content": ...}. The model's tokenizer must have a
chat template. That is applied once: later runs, and the other ranks, find the pack in the cache.
"""

import json
from typing import Any

import numpy as np
import transformers

import corpus
import flatbatch as fb
from command_line import argument_parser, open_or_generate
from flatbatch.hf import TrainerMixin

IGNORED = -100


class Trainer(TrainerMixin, transformers.Trainer):
    pass


def encode_chat(tokenizer: Any, messages: list[dict[str, str]]) -> dict[str, Any]:
    """A chat's tokens, and labels for those that the assistant's turns add to its text."""

    def rendered(turns: int, **options: bool) -> str:
        return str(tokenizer.apply_chat_template(messages[:turns], tokenize=False, **options))

    text = rendered(len(messages))
    encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    ids, ends = np.array(encoded["input_ids"]), np.array(encoded["offset_mapping"])[:, 1]
    labels = np.full_like(ids, IGNORED)
    for turn, message in enumerate(messages):
        if message["role"] == "assistant" and turn > 0:
            prompt, answered = rendered(turn, add_generation_prompt=True), rendered(turn + 1)
            if not (text.startswith(answered) and answered.startswith(prompt)):
                raise ValueError("this template rewrites earlier turns, so they cannot be found")
            is_answer = (len(prompt) < ends) & (ends <= len(answered))
            labels[is_answer] = ids[is_answer]
    return {"input_ids": ids, "labels": labels}


def pack_chats(data: fb.Dataset, tokenizer: Any, length: int) -> fb.Dataset:
    chat = fb.field("messages").map(
        lambda messages: encode_chat(tokenizer, json.loads(messages)),
        dtype={"input_ids": "int64", "labels": "int64"},
        shape=(None,),
        # All that decides the result. Change the "v1" when encode_chat changes.
        key=f"v1 {tokenizer.chat_template} {tokenizer.backend_tokenizer.to_str()}",
    )
    return data.pack(
        {"input_ids": chat["input_ids"], "labels": chat["labels"]},
        length,
        pad_value={"labels": IGNORED},
        # The model shifts the labels, so a piece's first would be predicted from the piece before.
        start_value={"labels": IGNORED},
    )


def make_loader(rows: fb.Dataset, training: bool, batch_size: int = 4) -> fb.Loader:
    """It gives no attention_mask: without one, position_ids keep the chats of a row apart."""
    columns = {name: name for name in ("input_ids", "labels", "position_ids")}
    return fb.Loader(rows, columns, batch_size, shuffle=training)


def small_model(vocabulary: int) -> Any:
    sizes: dict[str, Any] = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(vocab_size=vocabulary, num_attention_heads=2, **sizes)
    return transformers.AutoModelForCausalLM.from_config(config)  # type: ignore[no-untyped-call]


def make_trainer(
    model: Any, tokenizer: Any, data: fb.Dataset, length: int, output: str, **arguments: Any
) -> Trainer:
    # With a cache, transformers would let the chats of a row see each other.
    model.config.use_cache = False
    train, held_out = (pack_chats(part, tokenizer, length) for part in data.split(0.9))
    args = transformers.TrainingArguments(
        output, eval_strategy="epoch", logging_strategy="epoch", **arguments
    )
    loaders = make_loader(train, training=True), make_loader(held_out, training=False)
    return Trainer(model, args, train_dataset=loaders[0], eval_dataset=loaders[1])


def main() -> None:
    parser = argument_parser("Fine-tunes on chats.", 'a table with the field "messages"', epochs=4)
    parser.add_argument("--model", help="a causal language model. By default, a small new one.")
    parser.add_argument("--tokenizer", help="by default, the model's")
    parser.add_argument("--length", type=int, default=128, help="of a packed row")
    parser.add_argument("--output", help="where to keep checkpoints")
    options = parser.parse_args()
    if options.path and not (options.model or options.tokenizer):
        parser.error("your own chats need a --model or a --tokenizer")

    with open_or_generate(options.path, corpus.write_chats, 200, "chats.jsonl") as (data, folder):
        name = options.tokenizer or options.model or folder / "data/tokenizer"
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        transformers.set_seed(0)
        if options.model:
            model, rate = transformers.AutoModelForCausalLM.from_pretrained(options.model), 2e-5
        else:
            model, rate = small_model(len(tokenizer)), 1e-2
        output, epochs = options.output or str(folder), options.epochs
        arguments = {"learning_rate": rate, "num_train_epochs": epochs}
        make_trainer(model, tokenizer, data, options.length, output, **arguments).train()


if __name__ == "__main__":
    main()
