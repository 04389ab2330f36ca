name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-15]  # macos-15 is arm64.
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface/hub
          key: test-models-1
      - run: .ci/run
      - name: Compare real weights against the Core ML runtime
        if: runner.os == 'macOS'
        run: |
          model=HuggingFaceTB/SmolLM2-135M-Instruct
          tools/run export "$model" -o "$RUNNER_TEMP/smol.mlpackage" --context 64
          tools/run compare "$model" "$RUNNER_TEMP/smol.mlpackage" \
            --runtime coreml --compute-units cpu_only --report "$RUNNER_TEMP/comparison.html"
      - if: always() && runner.os == 'macOS'
        uses: actions/upload-artifact@v4
        with:
          name: comparison
          path: ${{ runner.temp }}/comparison.html
