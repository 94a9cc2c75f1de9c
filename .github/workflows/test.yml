name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Make room for torch
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - name: Install Rust
        run: rustup toolchain install 1.95 --profile default && rustup default 1.95
      - name: Test
        run: PATH="$PATH:$CONDA/condabin" scripts/test --lint --long
