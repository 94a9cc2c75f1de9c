"""A real Trainer, a real MaskFormer and Parquet, through many evaluations and a resume."""

import gc
import importlib
import io
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
from PIL import Image

import flatbatch as fb

EPOCHS, RECORDS, SIZE = 40, 20, 32
QUIET = {"report_to": [], "disable_tqdm": True, "logging_strategy": "no", "use_cpu": True}


class Run:
    """The example's Trainer, and what it met. Each epoch has four batches, in two updates."""

    def __init__(self, job, data, output, **arguments):
        self.trainer = job.make_trainer(data, str(output), SIZE, **QUIET, **arguments)
        self.trained, self.evaluated, self.memory, self.threads = [], [], [], []
        self.metrics, self.trainer.compute_metrics = self.trainer.compute_metrics, self.evaluate
        self.trainer.model.register_forward_pre_hook(self.forward, with_kwargs=True)

    def forward(self, model, _, inputs):
        if model.training:
            # The left half tells a flip apart.
            self.trained.append(inputs["pixel_values"][..., : SIZE // 2].sum((1, 2, 3)).tolist())

    def evaluate(self, results):
        pairs = [pair for batch in results.label_ids for pair in zip(*batch, strict=True)]
        self.evaluated.append([(m.sum((1, 2)).tolist(), labels.tolist()) for m, labels in pairs])
        stats = [self.trainer.train_dataset.stats(), self.trainer.eval_dataset.stats()]
        self.memory.append(sum(own["memory_in_use"] for own in stats))
        names = [task.read_text() for task in Path("/proc/self/task").glob("*/comm")]
        self.threads.append(sum(name.startswith("flatbatch") for name in names))
        return self.metrics(results)


@pytest.fixture(scope="module")
def job():
    return importlib.import_module("maskformer_trainer")


@pytest.fixture(scope="module")
def folder(job, tmp_path_factory):
    folder = tmp_path_factory.mktemp("maskformer")
    job.generate(folder / "data", RECORDS)
    return folder


@pytest.fixture(scope="module")
def data(folder):
    return fb.open(folder / "data", cache_dir=folder / "cache")


@pytest.fixture(scope="module")
def whole(job, data, folder):
    run = Run(job, data, folder / "run", num_train_epochs=EPOCHS, save_steps=75)
    gc.disable()
    try:
        run.trainer.train()
    finally:
        gc.enable()
    return run


def test_each_evaluation_sees_the_objects_of_each_record_once(whole, folder):
    rows = pyarrow.parquet.read_table(folder / "data/train.parquet")["annotation"].to_pylist()
    wanted = []
    for index in whole.trainer.eval_dataset.dataset.column("_index"):
        note = Image.open(io.BytesIO(rows[index]["bytes"])).resize((SIZE, SIZE), Image.NEAREST)
        classes, instances, _ = np.moveaxis(np.asarray(note), 2, 0)
        masks = [instances == number for number in np.unique(instances)[1:]]
        wanted.append(([m.sum() for m in masks], [classes[m][0] - 1 for m in masks]))
    assert len(wanted) == 5 and whole.evaluated == [wanted] * EPOCHS


def test_evaluations_leave_no_memory_and_no_threads_behind(whole):
    # One batch that each evaluation kept would come to 4 MiB.
    assert max(whole.memory[5:]) - max(whole.memory[:5]) <= 1 << 20
    assert max(whole.threads) == whole.threads[0] > 0


def test_it_resumes_in_the_middle_of_an_epoch_with_the_same_samples(whole, job, data, folder):
    run = Run(job, data, folder / "resumed", num_train_epochs=EPOCHS, save_strategy="no")
    run.trainer.train(resume_from_checkpoint=str(folder / "run/checkpoint-75"))
    assert len(whole.trained) == 4 * EPOCHS and run.trained == whole.trained[150:]
    assert whole.trained[150:154] != whole.trained[154:158]
