"""A real Lightning Trainer, on loaders as they are. Run as a script, it trains on two ranks."""

import json
import subprocess
import sys

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.utilities import CombinedLoader

import flatbatch as fb

pytestmark = pytest.mark.filterwarnings("ignore")


class Echo(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen, self.validated = torch.nn.Parameter(torch.zeros(1)), [], []

    def training_step(self, batch):
        self.seen.append(batch["number"].tolist())
        assert batch["name"] == [f"é{i}" for i in self.seen[-1]]
        assert batch["raw"] == [bytes(i) for i in self.seen[-1]]
        assert [len(row) for row in batch["tokens"]] == self.seen[-1]
        assert [len(each["tokens"]) for each in batch["targets"]] == self.seen[-1]
        self.log("loss", 1.0, on_epoch=True)
        return self.weight.sum()

    def validation_step(self, batch):
        self.validated += batch["number"].tolist()

    def predict_step(self, batch):
        return batch["number"].tolist()

    test_step = validation_step

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def numbers(records=14, **options):
    every = range(records)
    fields = {
        "name": [f"é{i}" for i in every],
        "raw": [bytes(i) for i in every],
        "tokens": [[1] * i for i in every],
    }
    columns = {"number": "_index", **{name: name for name in fields}}
    columns["targets"] = fb.per_sample({"tokens": "tokens"})
    return fb.Loader(fb.from_columns(fields), columns, 4, threads=1, **options)


def trainer(*callbacks, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    saving = {"callbacks": list(callbacks), "enable_checkpointing": bool(callbacks)}
    return lightning.Trainer(accelerator="cpu", max_epochs=3, **quiet, **saving, **options)


def epochs(loader):
    return [batch["number"].tolist() for _ in range(3) for batch in loader]


def test_each_epoch_has_a_new_shuffle_and_a_whole_validation():
    model = Echo()
    trainer().fit(model, numbers(shuffle=True), numbers(9))
    assert model.seen == epochs(numbers(shuffle=True))
    assert model.seen[:4] != model.seen[4:8]
    assert model.validated == [*range(8), *range(9), *range(9), *range(9)]


def test_it_validates_tests_and_predicts():
    model, loader = Echo(), numbers(6)
    trainer().validate(model, loader, verbose=False)
    trainer().test(model, loader, verbose=False)
    assert model.validated == [*range(6), *range(6)]
    assert trainer().predict(model, loader) == [[0, 1, 2, 3], [4, 5]]


@pytest.mark.parametrize(
    ("saving", "options", "steps"),
    [
        ({"every_n_train_steps": 1}, {}, (1, 4, 6)),
        ({"save_on_train_epoch_end": True}, {}, (4, 8)),
        ({"save_on_train_epoch_end": False}, {"val_check_interval": 2}, (4, 6)),
        ({"save_on_train_epoch_end": True}, {"limit_train_batches": 3}, (3,)),
    ],
)
def test_it_resumes_at_the_right_batch(tmp_path, saving, options, steps):
    whole, saver = Echo(), ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, **saving)
    trainer(saver, **options).fit(whole, numbers(shuffle=True), numbers(3))
    for step in steps:
        model, loaders = Echo(), (numbers(shuffle=True), numbers(3))
        trainer(**options).fit(model, *loaders, ckpt_path=tmp_path / f"step={step}.ckpt")
        assert model.seen == whole.seen[step:]


def uneven():
    """Its second epoch is longer than its first."""
    order = {"sampler": fb.WeightedSampler([1] * 14), "batcher": fb.LengthBatcher("tokens", 20)}
    loaders = (numbers(**order, seed=seed) for seed in range(99))
    seed = next(n for n, loader in enumerate(loaders) if len(list(loader)) < len(loader))
    return numbers(**order, seed=seed)


def test_a_batchers_epochs_resume_and_are_whole_where_lightning_counts_each(tmp_path):
    whole, saver = Echo(), ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, every_n_train_steps=1)
    trainer(saver, reload_dataloaders_every_n_epochs=1).fit(whole, uneven())
    assert whole.seen == epochs(uneven())
    resumed = Echo()
    trainer(reload_dataloaders_every_n_epochs=1).fit(
        resumed, uneven(), ckpt_path=tmp_path / "step=3.ckpt"
    )
    assert resumed.seen == whole.seen[3:]
    with pytest.warns(UserWarning, match="reload_dataloaders_every_n_epochs=1"):
        trainer().fit(Echo(), uneven())


def test_a_torch_sampler_and_a_short_epoch_follow_lightnings_epochs():
    def loaders():
        yield numbers(sampler=torch.utils.data.DistributedSampler(range(14), 1, 0))
        yield numbers(shuffle=True, epoch_size=9, batcher=fb.LengthBatcher("tokens"))

    for loader, reference in zip(loaders(), loaders(), strict=True):
        trainer().fit(model := Echo(), loader)
        assert model.seen == epochs(reference)


class Pair(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.zeros(1)), []

    def training_step(self, batch):
        self.seen.append(
            {name: rows if rows is None else rows.tolist() for name, rows in batch.items()}
        )
        return self.weight.sum()

    def validation_step(self, batch):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def combined(mode):
    """Loaders of five steps, two and one. Each record has a draw, to tell all epochs apart."""
    column = fb.map(lambda i, rng: i + rng.random(), "_index", rng=True, dtype=float, shape=())
    sizes = {"long": 10, "short": 3, "single": 2}
    loaders = {
        name: fb.Loader(fb.range(size), column, 2, shuffle=True, threads=1)
        for name, size in sizes.items()
    }
    if mode == "min_size":
        del loaders["single"]
    return CombinedLoader(loaders, mode)


@pytest.mark.parametrize("mode", ["max_size_cycle", "max_size", "min_size"])
@pytest.mark.parametrize(
    ("saving", "options"),
    [
        ({"every_n_train_steps": 1}, {"limit_val_batches": 0}),
        ({"save_on_train_epoch_end": True}, {"limit_val_batches": 0}),
        ({"save_on_train_epoch_end": False}, {"val_check_interval": 1}),
        ({"every_n_train_steps": 1}, {"limit_val_batches": 0, "limit_train_batches": 4}),
    ],
)
def test_several_loaders_resume_at_every_checkpoint(tmp_path, mode, saving, options):
    def fit(folder=None, checkpoint=None):
        savers = [ModelCheckpoint(folder, "{step}", save_top_k=-1, **saving)] if folder else []
        model, held_out = Pair(), fb.Loader(fb.range(1), "_index", threads=1)
        trainer(*savers, **options).fit(model, combined(mode), held_out, ckpt_path=checkpoint)
        return model.seen

    whole = fit(tmp_path / "whole")
    steps = sorted(int(path.stem[5:]) for path in (tmp_path / "whole").iterdir())
    assert len(steps) >= 3
    for step in steps:
        assert fit(None, tmp_path / f"whole/step={step}.ckpt") == whole[step:], step
    # The checkpoints of a run that was itself resumed are as good.
    fit(tmp_path / "again", tmp_path / f"whole/step={steps[2]}.ckpt")
    for step in steps[3:6]:
        assert fit(None, tmp_path / f"again/step={step}.ckpt") == whole[step:], step


def test_only_a_loader_that_has_been_cycled_has_a_fifth_number_in_its_state():
    loader, fresh = numbers(8), numbers(8)
    loader.sampler.set_epoch(3)
    list(loader)
    assert list(loader.state_dict()) == list(fresh.state_dict())
    next(iter(loader))
    fresh.load_state_dict(state := loader.state_dict())
    assert (state["sampler_epoch"], state["epoch"]) == (3, 4)
    assert [batch["number"].tolist() for batch in fresh] == [[4, 5, 6, 7]]


def two_ranks_of_ddp(folder):
    # The first rank makes these before it knows of the second.
    model, train, validation = Echo(), numbers(shuffle=True), numbers(6)
    next(iter(train))
    saver = ModelCheckpoint(folder, "{step}", save_top_k=-1, every_n_train_steps=1)
    run = trainer(saver, devices=2, strategy="ddp", num_sanity_val_steps=0)
    run.fit(model, train, validation)
    resumed, checkpoint = Echo(), f"{folder}/step=3.ckpt"
    trainer(devices=2, strategy="ddp").fit(resumed, numbers(shuffle=True), ckpt_path=checkpoint)
    with open(f"{folder}/{run.global_rank}.json", "w") as file:
        json.dump([model.seen, model.validated, resumed.seen], file)
    run.strategy.barrier()


def test_ddp_gives_each_rank_its_share_of_loaders_made_before_it(tmp_path, two_ranks):
    subprocess.run([sys.executable, __file__, tmp_path], env=two_ranks, check=True, timeout=300)
    for rank in (0, 1):
        seen, validated, resumed = json.loads((tmp_path / f"{rank}.json").read_text())
        assert seen == epochs(numbers(shuffle=True, rank=rank, world_size=2))
        assert validated == [*range(3 * rank, 3 * rank + 3)] * 3
        assert resumed == seen[3:]


if __name__ == "__main__":
    two_ranks_of_ddp(sys.argv[1])
