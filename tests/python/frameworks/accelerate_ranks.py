"""What ``test_accelerate.py`` runs on each of two ranks. It prints the first rank's findings."""

import json
import os
import sys
import warnings

import accelerate
import torch
from accelerate.utils import DataLoaderConfiguration, gather_object
from torch.utils import data

import flatbatch as fb

N = 9
RECORDS = fb.from_columns({"id": torch.arange(N), "length": torch.arange(N) % 4 + 1})
TENSORS = data.TensorDataset(torch.arange(N))


class Noisy(data.Dataset):
    def __len__(self):
        return N

    def __getitem__(self, index):
        return index, torch.rand(())


def distributed():
    return data.DistributedSampler(range(N))


LOADERS = {
    "Loader": lambda: fb.Loader(RECORDS, ["id"], 2, shuffle=True),
    "Loader, last step of 3": lambda: fb.Loader(RECORDS, ["id"], 3),
    "Loader, batcher": lambda: fb.Loader(RECORDS, ["id"], 3, batcher=fb.LengthBatcher("length", 6)),
    "Loader, torch sampler": lambda: fb.Loader(
        RECORDS, ["id"], 2, sampler=data.RandomSampler(range(N))
    ),
    "Loader, distributed": lambda: fb.Loader(RECORDS, ["id"], 2, sampler=distributed()),
    "DataLoader": lambda: fb.DataLoader(TENSORS, 2, shuffle=True),
    "DataLoader, workers": lambda: fb.DataLoader(Noisy(), 3, shuffle=True, num_workers=1),
    "DataLoader, distributed": lambda: fb.DataLoader(TENSORS, 2, sampler=distributed()),
    "DataLoader, batches": lambda: fb.DataLoader(
        TENSORS, batch_sampler=[[0], [1, 2, 3], [*range(4, N)]]
    ),
    "DataLoader, unbatched": lambda: fb.DataLoader([[torch.tensor([n])] for n in range(N)], None),
}


def new_accelerator(**options):
    config = DataLoaderConfiguration(**options)
    return accelerate.Accelerator(cpu=True, gradient_accumulation_steps=4, dataloader_config=config)


def listed(batch):
    return [column.tolist() for column in batch]


def evaluate(accelerator, loader):
    found = {"tensors": [], "objects": [], "syncs": [], "length": len(loader)}
    for ids, *_ in loader:
        with accelerator.accumulate():
            found["syncs"].append(accelerator.sync_gradients)
        found["tensors"] += accelerator.gather_for_metrics({"id": ids})["id"].tolist()
        found["objects"] += accelerator.gather_for_metrics(ids.tolist())
    return found


def train(make, folder, saved_at, resumes=False, skips=False):
    """Each rank's batches in three epochs, or those after the checkpoint."""
    # Ranks and runs must agree although their seeds differ.
    accelerator, seen = new_accelerator(), []
    torch.manual_seed(accelerator.process_index + 9 * resumes)
    loader = fb.hf.prepare(accelerator, make())
    epoch, step = divmod(saved_at, len(loader)) if resumes else (0, 0)
    if resumes:
        accelerator.load_state(folder)
    for _ in range(epoch, 3):
        for batch in accelerator.skip_first_batches(loader, step) if skips else loader:
            seen.append(listed(batch))
            if len(seen) == saved_at and not resumes:
                accelerator.save_state(folder)
        step = 0
    accelerator.wait_for_everyone()
    return gather_object([seen if resumes else seen[saved_at:]])


def as_accelerate(**options):
    """Each rank's batches from a loader of torch's that accelerate prepared, and from ours."""
    runs = []
    for kind in (data.DataLoader, fb.DataLoader):
        accelerator = new_accelerator(**options)
        torch.manual_seed(0)
        loader = accelerator.prepare(kind(TENSORS, 4, shuffle=True))
        if kind is fb.DataLoader:
            loader = fb.hf.prepare(accelerator, loader)
        epochs = range(2 if options.get("use_seedable_sampler") else 1)
        batches = [listed(batch) for _ in epochs for batch in loader]
        runs.append(gather_object([[len(loader), loader.total_batch_size, batches]]))
    return runs


def main(folder):
    warnings.filterwarnings("error", module="flatbatch|__main__")
    accelerator, found = new_accelerator(), {}
    for name, make in LOADERS.items():
        torch.manual_seed(accelerator.process_index)
        loader = fb.hf.prepare(accelerator, make())
        own = found[name] = {
            "epochs": [evaluate(accelerator, loader) for _ in range(2)],
            "resumed": [],
        }
        for saved_at in (len(loader), len(loader) + 1):
            unbroken = train(make, folder, saved_at)
            runs = [train(make, folder, saved_at, True, skips) for skips in (False, True)]
            own["resumed"].append([unbroken, *runs])
    options = ["split_batches", "use_seedable_sampler"]
    found["options"] = [as_accelerate(**{name: True}) for name in options]
    found["options"] += [as_accelerate(), as_accelerate(even_batches=False)]
    split = fb.hf.prepare(new_accelerator(split_batches=True), fb.Loader(RECORDS, ["id"], 4))
    found["split"] = gather_object([[listed(batch)[0] for batch in split][:2]])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        list(accelerator.prepare(LOADERS["DataLoader"]()))
    found["unprepared"] = [str(each.message) for each in caught]
    if accelerator.is_main_process:
        print(json.dumps(found))


if __name__ == "__main__":
    # One import of torch serves both ranks.
    child = os.fork()
    rank = str(int(child == 0))
    os.environ |= {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    main(sys.argv[1])
    torch.distributed.destroy_process_group()
    if child:
        sys.exit(os.waitpid(child, 0)[1] and 1)
