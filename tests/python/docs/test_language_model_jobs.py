"""The language-model examples: a packed row has its documents' loss, and the models learn."""

import json
import re
import sys
from importlib import import_module

import numpy as np
import pytest
import torch

import corpus
import flatbatch as fb
from support.loading import load
from support.tokens import pieces

QUIET = {"report_to": [], "disable_tqdm": True, "use_cpu": True}


@pytest.fixture(scope="module")
def gpt():
    return import_module("gpt_pretraining")


@pytest.fixture(scope="module")
def chat():
    return import_module("chat_trainer")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    corpus.write_pretraining(folder, 100)
    corpus.write_chats(folder, 40)
    return folder


@pytest.fixture(scope="module")
def tokenizer(chat, folder):
    return chat.transformers.AutoTokenizer.from_pretrained(folder / "tokenizer")


def gpt_loader(gpt, folder, **options):
    data = fb.open(folder / "train.bin", dtype="uint16"), fb.open(folder / "text.jsonl")
    return gpt.make_loader(*data, folder / "tokenizer.json", 0, 32, **options)


def sensitive(model):
    """With large weights, what a token sees changes its loss by far more than rounding does."""
    torch.manual_seed(0)
    for weights in model.parameters():
        weights.data.normal_(0, 0.5)
    return model.eval().requires_grad_(False)


def loss_one_by_one(model, documents, labels):
    total = count = 0
    for ids, own in zip(documents, labels, strict=True):
        if counted := sum(label != -100 for label in own[1:]):
            total += counted * model(torch.tensor([ids]), labels=torch.tensor([own])).loss.item()
            count += counted
    return total / count


def test_packed_chats_have_the_loss_of_the_chats_one_by_one(chat, tokenizer, folder):
    model, length = sensitive(chat.small_model(len(tokenizer))), 36
    rows = chat.pack_chats(fb.open(folder / "chats.jsonl"), tokenizer, length)
    batch = next(iter(chat.make_loader(rows, False, len(rows))))

    # The labels are the tokens that transformers marks, in a template that tells it which.
    marked = corpus.CHAT_TEMPLATE.replace(
        "{{ message.content }}<|endoftext|>",
        "{% if message.role == 'user' %}{{ message.content }}<|endoftext|>{% else %}"
        "{% generation %}{{ message.content }}<|endoftext|>{% endgeneration %}{% endif %}",
    )
    documents, labels = [], []
    for messages in corpus.chats(40):
        own = tokenizer.apply_chat_template(
            messages, chat_template=marked, return_dict=True, return_assistant_tokens_mask=True
        )
        wanted = np.where(own["assistant_masks"], own["input_ids"], -100).tolist()
        for start in range(0, len(wanted), length):
            documents.append(own["input_ids"][start : start + length])
            labels.append(wanted[start : start + length])
    assert len(rows) < len(documents) and any(own[0] != -100 for own in labels)

    alone = loss_one_by_one(model, documents, labels)
    assert model(**batch, use_cache=False).loss.item() == pytest.approx(alone, rel=1e-5)
    del batch["position_ids"]
    assert model(**batch, use_cache=False).loss.item() != pytest.approx(alone, rel=1e-3)


def test_a_mixed_batch_has_the_loss_of_its_windows_and_documents(gpt, tokenizer, folder):
    model = sensitive(gpt.small_model(len(tokenizer), 33))
    loader = gpt_loader(gpt, folder, batch_size=20)
    batch = next(iter(loader))
    assert batch["source"].sum() == 6
    rows = [loader.dataset[at] for at in load(loader.dataset, "_index", shuffle=True)[:20]]
    documents = [row["tokens"].tolist() for row in rows if row["segment_ids"] is None]
    documents += pieces([row for row in rows if row["segment_ids"] is not None], "tokens")
    alone = loss_one_by_one(model, documents, documents)
    assert len(documents) > 20 and gpt.loss_of(model, batch).item() == pytest.approx(
        alone, rel=1e-5
    )


def test_each_job_resumes_exactly_from_another_cache(gpt, chat, tokenizer, folder, monkeypatch):
    def chats():
        return chat.make_loader(
            chat.pack_chats(fb.open(folder / "chats.jsonl"), tokenizer, 64), True
        )

    for number, make in enumerate([lambda: gpt_loader(gpt, folder, epoch_size=80), chats]):
        (first := make()).set_epoch(3)
        next(running := iter(first))
        state, wanted = json.dumps(first.state_dict()), [*running, *first]
        monkeypatch.setenv("FLATBATCH_CACHE", str(folder / f"cache{number}"))
        (second := make()).load_state_dict(json.loads(state))
        torch.testing.assert_close([*second, *second], wanted, rtol=0, atol=0)


def test_gpt_learns_on_your_data_and_goes_on_from_a_checkpoint(gpt, folder, monkeypatch, capsys):
    paths = {"text": "text.jsonl", "tokenizer": "tokenizer.json", "checkpoint": "saved.pt"}
    arguments = [f"--{name}={folder / file}" for name, file in paths.items()]
    arguments += [str(folder / "train.bin"), "--dtype=uint16", "--length=16", "--epoch-size=400"]
    for epochs in (1, 3):
        monkeypatch.setattr(sys, "argv", ["gpt", *arguments, f"--epochs={epochs}"])
        gpt.main()
    found = re.findall(r"epoch (\d): loss (\S+), 30% of rows", capsys.readouterr().out)
    assert [epoch for epoch, _ in found] == list("012")
    assert float(found[2][1]) < 0.75 * float(found[0][1])


def test_the_trainer_sees_the_packed_loss_and_lowers_it(chat, tokenizer, folder, tmp_path):
    data, model = fb.open(folder / "chats.jsonl"), sensitive(chat.small_model(len(tokenizer)))
    options = {"learning_rate": 3e-2, "num_train_epochs": 3, "save_strategy": "no", **QUIET}
    trainer = chat.make_trainer(model, tokenizer, data, 256, str(tmp_path), **options)
    held_out = [chat.encode_chat(tokenizer, json.loads(r["messages"])) for r in data.split(0.9)[1]]
    ids, labels = ([each[name].tolist() for each in held_out] for name in ("input_ids", "labels"))
    before = trainer.evaluate()["eval_loss"]
    assert before == pytest.approx(loss_one_by_one(model, ids, labels), rel=1e-5)
    model.requires_grad_(True)
    trainer.train()
    assert trainer.evaluate()["eval_loss"] < 0.75 * before


def test_chats_run_from_the_command_line(chat, folder, monkeypatch, capsys):
    arguments = [str(folder / "chats.jsonl"), f"--tokenizer={folder / 'tokenizer'}", "--epochs=1"]
    monkeypatch.setattr(sys, "argv", ["chat", *arguments])
    chat.main()
    assert "eval_loss" in capsys.readouterr().out
