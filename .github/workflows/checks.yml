name: Checks

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

env:
  # PyPI's torch for Linux brings several GB of CUDA libraries, which the tests do not use.
  PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu

jobs:
  checks:
    name: Tests, lint and docs
    runs-on: ubuntu-latest
    timeout-minutes: 45
    container:
      image: python:3.11-bookworm
      options: --privileged # the two Slurm nodes live in network namespaces
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run

  newest:
    # The builders use private functions of `datasets`, and the tokenizers follow the insides of `transformers`.
    name: Newest datasets and transformers
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: pip install -e ".[test]"
      - name: Go past the upper bounds of setup.cfg
        run: pip install --upgrade --pre datasets transformers
      - run: pytest -q -n 4
