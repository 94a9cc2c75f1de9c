"""Vision jobs on real photos: flatbatch beside a tuned DataLoader. Run scripts/vision."""
