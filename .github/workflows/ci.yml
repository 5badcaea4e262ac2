name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-latest
    # The script wants root and Debian's packages; Ubuntu has Chromium only as a snap.
    container:
      image: python:3.11-bookworm
      # The last two let a test mount a small disk, and fill it.
      options: --init --shm-size 2g --cap-add SYS_ADMIN --security-opt apparmor=unconfined
    timeout-minutes: 90
    env:
      # The public data sets are not in the repository, so the tests that read them are skipped.
      SLOPEWISE_TEST_DATA: none
    steps:
      - uses: actions/checkout@v4
      # .ci/servers takes its S3 server from conda-forge.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: bash .ci/run

  image:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - run: docker compose up --build --wait
      - run: curl --fail http://127.0.0.1:8000/health
