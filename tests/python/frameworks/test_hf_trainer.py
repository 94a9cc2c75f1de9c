"""A real Hugging Face Trainer, on loaders. Run as a script, it is one rank of two."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers

import flatbatch as fb
from flatbatch.hf import TrainerMixin

# An old Trainer miscounts an epoch whose last update is short, with any DataLoader.
IS_OLD = tuple(map(int, transformers.__version__.split(".")[:2])) < (4, 57)
RECORDS = 34 if IS_OLD else 26
# An update, and the batches up to it.
CHECKPOINTS = [(1, 3), (3, 9), (5, 15)] if IS_OLD else [(1, 3), (3, 7), (5, 13)]
if IS_OLD:
    # It also loads NumPy's random state with a torch.load that has since become stricter.
    RANDOM_STATE = [np.ndarray, np.dtype, np.dtypes.UInt32DType, np.empty(0).__reduce__()[0]]
    torch.serialization.add_safe_globals(RANDOM_STATE)


class Trainer(TrainerMixin, transformers.Trainer):
    pass


class Echo(torch.nn.Module):
    """It notes the records that it trains on. Its logits are their numbers, its loss their mean."""

    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.zeros(1)), []

    def forward(self, number, labels=None, mask_labels=None):
        if self.training:
            self.seen.append(number.tolist())
        loss = number.float().mean() + self.weight.sum() * 0
        return {"loss": loss, "logits": number[:, None]}


def masks(i):
    return np.full((i % 3, 2 + i % 2, 2), i, np.float32)


def numbers(records, batch_size, columns=(), **options):
    every = range(records)
    data = fb.from_columns(
        {"name": [f"n{i}" for i in every], "mask_labels": [masks(i) for i in every]}
    )
    columns = {"name": "name", "number": "_index", "label": "_index", **dict(columns)}
    return fb.Loader(data, columns, batch_size, threads=1, **options)


def trainer(folder, train=None, evaluated=None, metrics=None, model=None, **arguments):
    quiet = {"report_to": [], "disable_tqdm": True, "logging_strategy": "no", "use_cpu": True}
    defaults = {"save_strategy": "no", "label_names": None if model else ["labels"]}
    args = transformers.TrainingArguments(folder, **{**quiet, **defaults, **arguments})
    datasets = {"train_dataset": train, "eval_dataset": evaluated}
    return Trainer(model or Echo(), args, **datasets, compute_metrics=metrics)


def epochs(loader, count):
    return [batch["number"].tolist() for _ in range(count) for batch in loader]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """Three epochs of seven batches, in updates of three, three and one; or else of nine."""
    folder = tmp_path_factory.mktemp("run")
    arguments = {"num_train_epochs": 3, "gradient_accumulation_steps": 3}
    saving = {"save_strategy": "steps", "save_steps": 1}
    run = trainer(folder, numbers(RECORDS, 4, shuffle=True), **arguments, **saving)
    run.train()
    return folder, arguments, run


def test_accumulation_trains_on_every_batch_of_each_epoch(unbroken):
    run = unbroken[2]
    assert run.model.seen == epochs(numbers(RECORDS, 4, shuffle=True), 3)
    assert (run.state.global_step, run.state.train_batch_size) == (9, 4)


@pytest.mark.parametrize(("update", "batches"), CHECKPOINTS)
def test_it_resumes_at_the_right_batch_without_making_the_others(
    unbroken, tmp_path, update, batches
):
    folder, arguments, whole = unbroken
    loader = numbers(RECORDS, 4, shuffle=True)
    run = trainer(tmp_path, loader, **arguments)
    run.train(resume_from_checkpoint=str(folder / f"checkpoint-{update}"))
    assert run.model.seen == whole.model.seen[batches:]
    assert loader.stats()["samples"] == sum(map(len, run.model.seen))


def test_a_dict_for_each_sample_reaches_the_model_and_the_metrics(tmp_path):
    seen = []

    def metrics(results):
        seen.extend(target for batch in results.label_ids for target in batch)
        return {}

    labels = fb.per_sample({"id": "_index", "masks": "mask_labels"})
    train, evaluated = numbers(4, 4, {"label": labels}), numbers(7, 4, {"label": labels})
    arguments = {"eval_strategy": "epoch", "eval_do_concat_batches": False, "max_steps": 1}
    trainer(tmp_path, train, evaluated, metrics, **arguments).train()
    assert [target["id"] for target in seen] == list(range(7))
    assert all(np.array_equal(target["masks"], masks(n)) for n, target in enumerate(seen))


@pytest.mark.parametrize("pad_last", [False, True])
def test_each_of_many_evaluations_sees_each_record_once(tmp_path, pad_last):
    seen, threads = [], []

    def metrics(results):
        seen.append((results.predictions[:, 0].tolist(), results.label_ids.tolist()))
        threads.append(len(os.listdir("/proc/self/task")))
        return {}

    evaluated = numbers(11, 4, pad_last=pad_last)
    run = trainer(tmp_path, numbers(4, 4), evaluated, metrics, eval_strategy="epoch", max_steps=12)
    run.train()
    assert seen == [(list(range(11)),) * 2] * 12
    assert threads[-1] <= threads[1]
    assert run.evaluate()["eval_loss"] == pytest.approx(5)
    assert run.predict(evaluated).predictions[:, 0].tolist() == list(range(11))


def test_one_loader_may_serve_for_training_and_evaluation(tmp_path):
    loader = numbers(12, 4, shuffle=True)
    often = {"eval_strategy": "steps", "eval_steps": 2, "num_train_epochs": 2}
    run = trainer(tmp_path, loader, {"same": loader, "other": numbers(3, 2)}, **often)
    run.train()
    assert run.model.seen == epochs(numbers(12, 4, shuffle=True), 2)
    assert run.evaluate()["eval_other_loss"] == pytest.approx(1)


def test_metrics_by_batch_are_told_of_the_last(tmp_path):
    calls = []

    def metrics(results, compute_result):
        calls.append((results.label_ids.tolist(), compute_result))
        return {}

    trainer(tmp_path, None, numbers(5, 3), metrics, batch_eval_metrics=True).evaluate()
    assert calls == [([0, 1, 2], False), ([3, 4], True)]


def test_strings_reach_a_trainer_that_keeps_unused_columns(tmp_path):
    run = trainer(tmp_path, numbers(3, 3), remove_unused_columns=False, num_train_epochs=1)
    names, compute_loss = [], run.compute_loss

    def named(model, inputs, **options):
        names.extend(inputs.pop("name"))
        return compute_loss(model, inputs, **options)

    run.compute_loss = named
    run.train()
    assert names == ["n0", "n1", "n2"]


@pytest.mark.parametrize("ragged", ["list", "flat"])
def test_nested_ragged_columns_reach_the_model_as_lists(tmp_path, ragged):
    class Nested(Echo):
        def forward(self, number, target, labels=None):
            for rows in (target["masks"], target["more"][0], target["more"][1][0]):
                assert type(rows) is list
                assert all(map(np.array_equal, rows, map(masks, number.tolist())))
            return super().forward(number)

    target = {"masks": "mask_labels", "more": ("mask_labels", ["mask_labels", "_index"])}
    loader = numbers(3, 3, {"target": target}, ragged=ragged)
    run = trainer(tmp_path, loader, model=Nested(), num_train_epochs=1)
    run.train()
    assert run.model.seen == [[0, 1, 2]]


def uneven():
    """Its epochs differ in length."""
    order = {"sampler": fb.WeightedSampler(np.ones(20)), "batcher": fb.LengthBatcher("_index", 30)}
    return numbers(20, 8, **order)


def test_a_batchers_epochs_are_laid_end_to_end_and_resume(tmp_path):
    whole = trainer(tmp_path, uneven(), num_train_epochs=4, save_strategy="steps", save_steps=5)
    whole.train()
    loader = uneven()
    assert len({(len(loader), len(list(loader))) for _ in range(4)}) > 1
    assert whole.model.seen == epochs(uneven(), 6)[: 4 * len(uneven())]
    resumed = trainer(tmp_path / "again", uneven(), num_train_epochs=4)
    resumed.train(resume_from_checkpoint=str(tmp_path / "checkpoint-20"))
    assert resumed.model.seen == whole.model.seen[20:] != []


def test_an_evaluation_in_a_batchers_batches_sees_each_record_once(tmp_path):
    evaluated = numbers(11, 4, batcher=fb.LengthBatcher("_index", 14))
    run = trainer(tmp_path, evaluated=evaluated)
    assert run.evaluate()["eval_loss"] == pytest.approx(5)
    assert sorted(run.predict(evaluated).predictions[:, 0]) == list(range(11))


def test_a_torch_sampler_is_told_each_epoch(tmp_path):
    theirs, own = (torch.utils.data.DistributedSampler(range(9), 1, 0) for _ in range(2))
    run = trainer(tmp_path, numbers(9, 9, sampler=own), num_train_epochs=3)
    run.train()
    assert run.model.seen == [theirs.set_epoch(epoch) or list(theirs) for epoch in range(3)]


@pytest.mark.parametrize("name", ["input_ids", "length"])
def test_group_by_length_puts_rows_of_like_length_together(tmp_path, name):
    lengths = [2 ** (n % 4) for n in range(16)]
    data = fb.from_columns({name: lengths if name == "length" else [[0] * n for n in lengths]})
    inputs = {} if name == "length" else {name: fb.field(name).pad_to()}
    loader = fb.Loader(data, {"number": "_index", **inputs}, 4)
    given = next(one for one in IGNORED[:2] if min(one) in ARGUMENTS)
    run = trainer(tmp_path, loader, num_train_epochs=3, **given)
    run.train()
    assert sorted(map(sorted, run.model.seen)) == sorted(
        [list(range(n, 16, 4)) for n in range(4)] * 3
    )
    assert run.model.seen[:4] != run.model.seen[4:8]


IGNORED = [
    {"group_by_length": True},
    {"train_sampling_strategy": "group_by_length"},
    {"train_sampling_strategy": "sequential"},
    {"dataloader_drop_last": True},
    {"dataloader_num_workers": 2},
    {"data_seed": 3},
    {"seed": 3},
    {"per_device_train_batch_size": 16},
    {"auto_find_batch_size": True},
]
ARGUMENTS = transformers.TrainingArguments.__dataclass_fields__


@pytest.mark.parametrize("given", [one for one in IGNORED if min(one) in ARGUMENTS], ids=str)
def test_an_argument_that_a_loader_cannot_follow_is_warned_of(tmp_path, given):
    run = trainer(tmp_path, numbers(4, 4, shuffle=True), **given)
    with pytest.warns(UserWarning, match=f"^{min(given)}=.* has no effect"):
        run.get_train_dataloader()


def test_a_collator_and_split_batches_are_warned_of(tmp_path):
    run = trainer(tmp_path, None, numbers(4, 4), accelerator_config={"split_batches": True})
    run.data_collator = sorted
    with pytest.warns(UserWarning) as warned:
        run.get_eval_dataloader()
    assert {str(w.message).split()[0] for w in warned} == {
        "split_batches=True",
        "data_collator=sorted",
    }


def test_arguments_that_agree_with_the_loader_get_no_warning(tmp_path, recwarn):
    agreeing = {"dataloader_drop_last": True, "data_seed": 3, "per_device_train_batch_size": 4}
    train = numbers(4, 4, shuffle=True, seed=3, drop_last=True)
    evaluated = {name: numbers(4, size, drop_last=True) for name, size in [("a", 2), ("b", 4)]}
    trainer(tmp_path, train, evaluated, eval_strategy="epoch", **agreeing).train()
    assert not [w for w in recwarn if "flatbatch" in str(w.message)]


@pytest.mark.parametrize(
    ("sizes", "wanted"),
    [
        ({"tp_size": 2}, [0, 0, 1, 1, 2, 2, 3, 3]),
        ({"cp_size": 4}, [0, 0, 0, 0, 1, 1, 1, 1]),
        ({"tp_size": 2, "cp_size": 2}, [0, 0, 0, 0, 1, 1, 1, 1]),
    ],
)
def test_processes_that_share_a_batch_get_the_same_rows(tmp_path, monkeypatch, sizes, wanted):
    def rows(process, **options):
        run = trainer(tmp_path, numbers(16, 2, shuffle=True, **options))
        config = SimpleNamespace(**{"tp_size": 1, "cp_size": 1, "sp_size": 1, **sizes})
        with monkeypatch.context() as patch:
            patch.setattr(type(run.accelerator), "parallelism_config", config, raising=False)
            patch.setattr(type(run.args), "world_size", 8)
            patch.setattr(type(run.args), "process_index", process)
            return epochs(run.get_train_dataloader(), 1)

    for process, rank in enumerate(wanted):
        share = numbers(16, 2, shuffle=True, rank=rank, world_size=wanted[-1] + 1)
        assert rows(process) == epochs(share, 1)
    with pytest.raises(fb.SpecError, match="Leave out its rank and world_size"):
        rows(3, rank=3, world_size=8)


def test_other_datasets_work_as_before(tmp_path):
    records = [{"number": i, "label": i} for i in range(5)]
    run = trainer(tmp_path, records, records, num_train_epochs=1)
    run.train()
    assert sorted(run.model.seen[0]) == run.predict(records).label_ids.tolist() == list(range(5))


def test_batches_that_the_trainer_cannot_take_are_refused_in_words(tmp_path):
    with pytest.raises(fb.SpecError, match="dict of columns"):
        trainer(tmp_path, fb.Loader(fb.range(4), ("_index", "_index"))).train()
    ragged = numbers(5, 2, {"mask_labels": "mask_labels"})
    with pytest.raises(fb.SpecError, match="eval_do_concat_batches=False"):
        trainer(tmp_path, label_names=["mask_labels"]).predict(ragged)


@pytest.mark.parametrize("ragged", ["list", "flat"])
def test_a_maskformer_trains_and_is_evaluated_on_ragged_labels(tmp_path, ragged):
    rng = np.random.default_rng(0)
    objects = [2, 1, 3, 1, 2]
    columns = {
        "pixel_values": rng.random((5, 3, 32, 32), np.float32),
        "mask_labels": [(rng.random((n, 32, 32)) < 0.5).astype(np.float32) for n in objects],
        "class_labels": [rng.integers(0, 3, n) for n in objects],
        "path": list("abcde"),
    }
    backbone = transformers.ResNetConfig(
        embedding_size=8,
        hidden_sizes=[32] * 2,
        depths=[1] * 2,
        out_features=["stage1", "stage2"],
    )
    decoder = transformers.DetrConfig(
        d_model=32, decoder_layers=1, decoder_ffn_dim=16, decoder_attention_heads=2, num_queries=4
    )
    sizes = {"fpn_feature_size": 32, "mask_feature_size": 32, "num_labels": 3}
    config = transformers.MaskFormerConfig(
        backbone_config=backbone, decoder_config=decoder, **sizes
    )
    seen = []

    def metrics(results):
        seen.append([row for _, labels in results.label_ids for row in labels])
        return {"records": sum(len(batch[0]) for batch in results.predictions)}

    data, names = fb.from_columns(columns), {name: name for name in columns}
    run = trainer(
        tmp_path,
        fb.Loader(data, names, 2, shuffle=True, ragged=ragged),
        fb.Loader(data, names, 2, pad_last=True, ragged=ragged),
        metrics,
        transformers.MaskFormerForInstanceSegmentation(config),
        num_train_epochs=2,
        gradient_accumulation_steps=2,
        eval_strategy="epoch",
        eval_do_concat_batches=False,
    )
    assert np.isfinite(run.train().training_loss)
    assert run.evaluate()["eval_records"] == 5
    wanted = [row.tolist() for row in columns["class_labels"]]
    assert [[row.tolist() for row in rows] for rows in seen] == [wanted] * 3


def one_rank(folder):
    # These are made before the Trainer's arguments start torch.distributed.
    train, ragged = numbers(13, 2, shuffle=True), {"mask_labels": "mask_labels"}
    cases = [(9, {}), (11, {}), (9, {"pad_last": True}), (3, {"rank": 0, "world_size": 1})]
    loaders = [numbers(records, 2, ragged, **options) for records, options in cases]
    labels = {"label_names": ["labels", "mask_labels"], "eval_do_concat_batches": False}
    run = trainer(folder, train, num_train_epochs=1, ddp_backend="gloo", **labels)
    run.train()
    for (records, _), loader in zip(cases, loaders, strict=True):
        results = run.predict(loader)
        assert np.concatenate(results.predictions)[:, 0].tolist() == list(range(records))
        rows = [row for _, batch in results.label_ids for row in batch]
        assert len(rows) == records
        assert all(np.array_equal(row, masks(i)) for i, row in enumerate(rows))
        assert results.metrics["test_loss"] == pytest.approx((records - 1) / 2)
    # With tensor parallelism, the two are one rank.
    run.model._tp_size, whole = 2, numbers(9, 2, shuffle=True, rank=0, world_size=1)
    run.train_dataset = numbers(9, 2, shuffle=True)
    assert epochs(run.get_train_dataloader(), 1) == epochs(whole, 1)
    results = run.predict(numbers(5, 2, ragged))
    assert np.concatenate(results.predictions)[:, 0].tolist() == list(range(5))
    with open(f"{folder}/{os.environ['RANK']}.json", "w") as file:
        json.dump(run.model.seen, file)


def test_two_ranks_train_on_their_shares_and_gather_each_record_once(tmp_path, two_ranks):
    ranks = [
        subprocess.Popen(
            [sys.executable, __file__, tmp_path],
            env={**two_ranks, "WORLD_SIZE": "2", "RANK": rank, "LOCAL_RANK": rank},
        )
        for rank in "01"
    ]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    for rank in (0, 1):
        wanted = epochs(numbers(13, 2, shuffle=True, rank=rank, world_size=2), 1)
        assert json.loads((tmp_path / f"{rank}.json").read_text()) == wanted


if __name__ == "__main__":
    one_rank(sys.argv[1])
