name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  python:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: "25"
      - run: make lint test METHODS=harmony

  nf-test:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        include:
          # Nextflow supports Java 25 from release 25.10.
          - { nextflow: "24.10.0", java: "17" }
          - { nextflow: latest-stable, java: "25" }
    steps:
      - uses: actions/checkout@v7
      - uses: nf-core/setup-nextflow@v3
        with:
          version: ${{ matrix.nextflow }}
          java-version: ${{ matrix.java }}
      - uses: nf-core/setup-nf-test@v2
        with:
          version: 0.9.5
      - run: make images METHODS=core
      - run: nf-test test --profile docker
