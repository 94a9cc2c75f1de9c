"""``fb.DataLoader`` goes on from a state with the batches that an unbroken run has."""

import io
import itertools
import json
import random
import warnings

import lightning
import numpy as np
import pytest
import torch
from torch.utils import data
from torchvision import datasets
from torchvision import transforms as v1

import flatbatch as fb
from support.parity import assert_same

N = 22


class Noisy(data.Dataset):
    def __len__(self):
        return N

    def __getitem__(self, index):
        return index, torch.rand(()), np.random.rand(), random.random()


class Shuffled:
    """A user's sampler, which draws from the global generators of NumPy and Python."""

    def __iter__(self):
        order = np.random.permutation(N).tolist()
        random.shuffle(order)
        return iter(order)


def images(*steps):
    dataset = datasets.CIFAR10.__new__(datasets.CIFAR10)
    dataset.data = np.random.default_rng(0).integers(0, 256, (N, 8, 8, 3), np.uint8)
    dataset.targets, dataset.target_transform = list(range(N)), None
    dataset.transform = v1.Compose([v1.RandomCrop(4), v1.ToTensor(), *steps])
    return dataset


def generator():
    return torch.Generator().manual_seed(torch.initial_seed())


LOADERS = {
    "workers": lambda: fb.DataLoader(Noisy(), 4, True, num_workers=2),
    "persistent": lambda: fb.DataLoader(Noisy(), 4, True, num_workers=1, persistent_workers=True),
    "generator": lambda: fb.DataLoader(range(N), 11, True, generator=generator()),
    "weighted": lambda: fb.DataLoader(range(N), 4, sampler=data.WeightedRandomSampler([1] * N, N)),
    "native": lambda: fb.DataLoader(images(), 4, True),
    "native, long": lambda: fb.DataLoader(
        images(), 1, sampler=data.RandomSampler(range(N), True, 70)
    ),
    "partly native": lambda: fb.DataLoader(images(torch.rand_like), 8, True, num_workers=1),
}


def steps(loader):
    return itertools.chain.from_iterable(itertools.repeat(loader))


def stored(state):
    file = io.BytesIO()
    torch.save(json.loads(json.dumps(state)), file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@pytest.mark.parametrize("kind", LOADERS)
def test_a_state_goes_on_through_later_epochs_whatever_the_new_seed(kind):
    torch.manual_seed(0)
    loader, batches, states = LOADERS[kind](), [], []
    length = len(loader)
    for batch in itertools.islice(steps(loader), 3 * length):
        batches.append(batch)
        states.append(loader.state_dict())
    for done in (length - 1, length, length + 1)[: 1 if loader.num_workers else 3]:
        torch.manual_seed(done)
        resumed = LOADERS[kind]()
        resumed.load_state_dict(stored(states[done - 1]))
        assert resumed.state_dict() == states[done - 1]
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            rest = list(resumed)
        assert len(rest) == length - done % length
        rest += itertools.islice(steps(resumed), len(batches) - done - len(rest))
        assert_same(rest, batches[done:])


def test_a_run_that_restores_torchs_generator_also_keeps_the_models_draws():
    def run(loader, count):
        return [(batch, torch.rand(())) for batch in itertools.islice(steps(loader), count)]

    first, unbroken, resumed = (fb.DataLoader(range(N), 4, True) for _ in range(3))
    torch.manual_seed(0)
    expected = run(unbroken, 15)
    torch.manual_seed(0)
    run(first, 2)
    state, generator_state = first.state_dict(), torch.get_rng_state()
    torch.manual_seed(9)
    resumed.load_state_dict(state)
    torch.set_rng_state(generator_state)
    assert_same(run(resumed, 13), expected[2:])


def test_a_loop_that_seeds_each_epoch_resumes_with_its_own_orders():
    def epoch(loader, number):
        torch.manual_seed(100 + number)
        return list(loader)

    loader, resumed = (fb.DataLoader(range(N), 4, True) for _ in range(2))
    epoch(loader, 0)
    torch.manual_seed(0)
    resumed.load_state_dict(stored(loader.state_dict()))
    assert_same(epoch(resumed, 1), epoch(loader, 1))


def test_a_look_at_one_batch_leaves_the_state_in_the_running_pass():
    loader, resumed = (fb.DataLoader(range(N), 4, True) for _ in range(2))
    batches = iter(loader)
    next(batches), next(batches)
    next(iter(loader))
    resumed.load_state_dict(stored(loader.state_dict()))
    assert_same(list(resumed), list(batches))


def test_a_users_sampler_is_drawn_again_and_the_batches_before_are_not_made():
    class Noted(list):
        def __getitem__(self, index):
            self.append(index)
            return index

    loader = fb.DataLoader(Noted(), 4, sampler=Shuffled())
    batches = iter(loader)
    next(batches)
    resumed = fb.DataLoader(Noted(range(4)), 4, sampler=Shuffled())
    resumed.load_state_dict(loader.state_dict())
    rest, before = list(batches), random.getstate()
    assert_same(list(resumed), rest)
    assert len(resumed.dataset) == N and random.getstate() == before


def test_another_order_is_warned_of_and_another_size_is_refused():
    loader = fb.DataLoader(range(N), 4)
    next(iter(loader))
    other = fb.DataLoader(range(N), 4, sampler=range(N)[::-1])
    other.load_state_dict(loader.state_dict())
    with pytest.warns(UserWarning, match="another order"):
        list(other)
    with pytest.raises(fb.SpecError, match="with batches of 6, but this loader has 11"):
        fb.DataLoader(range(N), 2).load_state_dict(loader.state_dict())
    with pytest.raises(fb.SpecError, match="not one of"):
        other.load_state_dict({"epoch": 0})


@pytest.mark.parametrize("stop", [4, 6, 8])
@pytest.mark.parametrize("has_epochs", [False, True])
def test_lightning_resumes_it(has_epochs, stop, tmp_path):
    def fit(steps, checkpoint=None):
        seen, sampler = [], data.DistributedSampler(range(N), 1, 0) if has_epochs else None

        class Module(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.weight = torch.nn.Parameter(torch.zeros(()))

            def training_step(self, batch):
                seen.append(batch)
                return self.weight * 2

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters())

        torch.manual_seed(0)
        saver = lightning.pytorch.callbacks.ModelCheckpoint(
            tmp_path, "{step}", None, save_top_k=-1, every_n_train_steps=stop
        )
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer = lightning.Trainer(max_steps=steps, accelerator="cpu", callbacks=[saver], **quiet)
        loader = fb.DataLoader(range(N), 4, not has_epochs, sampler)
        trainer.fit(Module(), loader, ckpt_path=checkpoint)
        return seen

    assert_same(fit(15)[stop:], fit(15, tmp_path / f"step={stop}.ckpt"))


def test_lightning_on_several_ranks_gets_a_warning_without_a_distributed_sampler(monkeypatch):
    class Module(lightning.LightningModule):
        def validation_step(self, batch):
            pass

    monkeypatch.setattr("flatbatch._loader.unprepared.is_distributed", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 2)
    trainer = lightning.Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
    for sampler, expected in ((None, 1), (data.DistributedSampler(range(N), 2, 0), 0)):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            trainer.validate(Module(), fb.DataLoader(range(N), N, sampler=sampler))
            list(fb.DataLoader(range(N)))
        assert sum("no DistributedSampler" in str(each.message) for each in caught) == expected
