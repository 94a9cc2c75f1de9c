"""Made-up text and chats, and a tokenizer for them. The language-model jobs run on these."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers

END, TURN = "<|endoftext|>", "<|turn|>"
SOUNDS = {"cat": "meows", "dog": "barks", "cow": "moos", "owl": "hoots", "bee": "hums"}
CHAT_TEMPLATE = (
    "{% for message in messages %}<|turn|>{{ message.role }}\n{{ message.content }}<|endoftext|>"
    "{% endfor %}{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)


def stories(count: int, seed: int = 0) -> list[str]:
    rng = np.random.default_rng(seed)
    casts = (rng.choice(list(SOUNDS), rng.geometric(0.2)) for _ in range(count))
    return [" ".join(f"The {name} {SOUNDS[name]}." for name in cast) for cast in casts]


def chats(count: int) -> list[list[dict[str, str]]]:
    def exchange(name: str) -> list[dict[str, str]]:
        question = {"role": "user", "content": f"What does the {name} do?"}
        return [question, {"role": "assistant", "content": f"The {name} {SOUNDS[name]}."}]

    rng = np.random.default_rng(0)
    casts = (rng.choice(list(SOUNDS), rng.integers(1, 4)) for _ in range(count))
    return [[message for name in cast for message in exchange(name)] for cast in casts]


def write_tokenizer(path: Path) -> Any:
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    texts = [*stories(50), *(" ".join(message.values()) for chat in chats(20) for message in chat)]
    tokenizer.train_from_iterator(texts, special_tokens=[END, TURN], show_progress=False)
    tokenizer.save(str(path))
    return tokenizer


def write_lines(path: Path, records: Iterable[Any]) -> None:
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))


def write_pretraining(folder: Path, documents: int) -> None:
    """``train.bin`` as nanoGPT writes it, ``text.jsonl`` and ``tokenizer.json``."""
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = write_tokenizer(folder / "tokenizer.json")
    tokens = tokenizer.encode("".join(story + END for story in stories(documents, seed=1))).ids
    np.array(tokens, np.uint16).tofile(folder / "train.bin")
    write_lines(folder / "text.jsonl", ({"text": story} for story in stories(documents, seed=2)))


def write_chats(folder: Path, count: int) -> None:
    """``chats.jsonl``, and in ``tokenizer/`` what ``AutoTokenizer`` loads."""
    (own := folder / "tokenizer").mkdir(parents=True, exist_ok=True)
    write_tokenizer(own / "tokenizer.json")
    settings = {"eos_token": END, "chat_template": CHAT_TEMPLATE}
    settings["tokenizer_class"] = "PreTrainedTokenizerFast"
    (own / "tokenizer_config.json").write_text(json.dumps(settings))
    write_lines(folder / "chats.jsonl", ({"messages": chat} for chat in chats(count)))
