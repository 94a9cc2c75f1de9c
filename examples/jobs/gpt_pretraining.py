"""GPT pre-training on a weighted mix of a token file and packed JSON Lines text.

python examples/jobs/gpt_pretraining.py                 on stories that it makes up
python examples/jobs/gpt_pretraining.py train.bin --text text.jsonl --tokenizer tokenizer.json

The token file may be bare, llm.c's or Megatron's .bin. The tokenizer must be the one that wrote it.
"""

from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
import torch
import transformers

import corpus
import flatbatch as fb
from command_line import argument_parser, open_or_generate


def make_loader(
    stream: fb.Dataset,
    texts: fb.Dataset,
    tokenizer: Path,
    end_id: int,
    length: int,
    text_share: float = 0.3,
    **options: Any,
) -> fb.Loader:
    """Rows have one token more than ``length``, since the targets are the inputs shifted by one."""
    ids = fb.field("text").tokenize(tokenizer, None, padding=False)["input_ids"]
    packed = texts.pack({"tokens": ids}, length + 1, separator=end_id)
    data = fb.mix([stream.windows(length + 1, stride=length), packed], [1 - text_share, text_share])

    tokens = fb.field("tokens").cast("int64")
    # A window has no position_ids of its own. It counts as one document.
    positions = fb.field("position_ids").fill_missing(np.arange(length + 1))
    columns = {
        "input_ids": tokens[:-1],
        "position_ids": positions[:-1],
        "targets": tokens[1:],
        # It is false where the target is padding, or begins another document.
        "has_loss": positions[1:].cast("bool"),
        "source": "_source",
    }
    return fb.Loader(data, columns, **{"batch_size": 16, "shuffle": True, **options})


def small_model(vocabulary: int, length: int) -> Any:
    sizes: dict[str, Any] = {"n_embd": 32, "n_layer": 1, "n_head": 2, "n_positions": length}
    config = transformers.GPT2Config(
        vocab_size=vocabulary, bos_token_id=None, eos_token_id=None, **sizes
    )
    return transformers.AutoModelForCausalLM.from_config(config)  # type: ignore[no-untyped-call]


def loss_of(model: Any, batch: dict[str, torch.Tensor]) -> torch.Tensor:
    # With a cache or an attention_mask, transformers would let the documents see each other.
    output = model(batch["input_ids"], position_ids=batch["position_ids"], use_cache=False)
    kept = batch["has_loss"]
    return torch.nn.functional.cross_entropy(output.logits[kept], batch["targets"][kept])


def train(model: Any, loader: fb.Loader, epochs: int, checkpoint: Path | None) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    parts = {"model": model, "optimizer": optimizer, "loader": loader}
    if checkpoint and checkpoint.exists():
        for name, state in torch.load(checkpoint).items():
            parts[name].load_state_dict(state)
    for epoch in range(loader.state_dict()["epoch"], epochs):
        losses, from_text = [], []
        for batch in loader:
            (loss := loss_of(model, batch)).backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            optimizer.zero_grad()
            losses.append(loss.item())
            from_text += batch["source"].tolist()
        print(f"epoch {epoch}: loss {np.mean(losses):.3f}, {np.mean(from_text):.0%} of rows packed")
        if checkpoint:
            torch.save({name: part.state_dict() for name, part in parts.items()}, checkpoint)


def main() -> None:
    parser = argument_parser("Pre-trains a small GPT.", "a file, a glob or a folder of tokens", 4)
    parser.add_argument("--dtype", help="of a bare token file, such as uint16")
    parser.add_argument("--text", help='a table, such as JSON Lines, with the field "text"')
    parser.add_argument("--tokenizer", type=Path, help="a tokenizer.json")
    parser.add_argument("--end-token", default=corpus.END, help="what follows each document")
    parser.add_argument("--text-share", type=float, default=0.3, help="of the rows")
    parser.add_argument("--length", type=int, default=64, help="of the model's context")
    parser.add_argument("--epoch-size", type=int, default=256, help="in rows")
    parser.add_argument("--checkpoint", type=Path, help="a file to resume from, and to save to")
    options = parser.parse_args()
    if options.path and not (options.text and options.tokenizer):
        parser.error("your own tokens need --text and --tokenizer")

    dtype = options.dtype if options.path else "uint16"
    with open_or_generate(
        options.path, corpus.write_pretraining, 400, "train.bin", format="tokens", dtype=dtype
    ) as (stream, temporary):
        file = options.tokenizer or temporary / "data/tokenizer.json"
        tokenizer = tokenizers.Tokenizer.from_file(str(file))
        if (end_id := tokenizer.token_to_id(options.end_token)) is None:
            parser.error(f"the tokenizer has no {options.end_token}: name its --end-token")
        cache = None if options.text else temporary / "cache"
        texts = fb.open(options.text or temporary / "data/text.jsonl", cache_dir=cache)
        sizes = options.length, options.text_share
        loader = make_loader(stream, texts, file, end_id, *sizes, epoch_size=options.epoch_size)
        torch.manual_seed(0)
        model = small_model(tokenizer.get_vocab_size(), options.length)
        train(model, loader, options.epochs, options.checkpoint)


if __name__ == "__main__":
    main()
