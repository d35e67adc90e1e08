name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    # Debian, because Ubuntu ships Chromium only as a snap.
    container:
      image: python:3.11-bookworm
      # The sanitizer runs turn address randomisation off, which the default profile forbids.
      options: --security-opt seccomp=unconfined
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory '*'
      - run: .ci/run
