# Copy to .github/workflows/. Every pull request runs on QEMU and is held against the baseline.
# requirements.txt is your own: it names pytest-executorch, and pins torch and executorch.
# Pin torch's CPU build there, as docs/how-to/regression-gate.md shows. The usual one brings
# gigabytes of CUDA, which fill the runner's disk and crowd the cache.
# To accept a change, download the artifact and run: et-hil baseline FOLDER --out hil-baseline.yaml
name: Cortex-M on QEMU

on:
  pull_request:
  push:
    branches: [main] # Fills the cache that pull requests start from.

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  gate:
    # Not ubuntu-latest: the baseline's sizes and costs hold for one version of the Arm toolchain.
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip

      - name: Install the toolchain, QEMU and the Python packages
        run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends gcc-arm-none-eabi \
            libnewlib-arm-none-eabi libstdc++-arm-none-eabi-newlib qemu-system-arm
          python -m pip install --requirement requirements.txt

      - uses: actions/cache/restore@v5
        id: cache
        with:
          path: ${{ runner.temp }}/hil-cache
          # A key can be saved only once, so each run saves a new one and starts from the latest.
          key: hil-${{ hashFiles('requirements.txt') }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: hil-${{ hashFiles('requirements.txt') }}-

      - name: Test
        id: test
        run: >-
          pytest -n auto --target=corstone-300 --hil-launcher=qemu --hil-strict
          --hil-cache="$RUNNER_TEMP/hil-cache" --hil-cache-limit=500M
          --hil-baseline=hil-baseline.yaml --hil-report=hil-report
          --junitxml=hil-report/junit.xml

      - name: Publish the summary
        if: ${{ !cancelled() && hashFiles('hil-report/report.md') != '' }}
        run: cat hil-report/report.md >> "$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: hil-report-qemu
          path: hil-report

      # Also after a failure, when the next push needs it most.
      - uses: actions/cache/save@v5
        if: ${{ !cancelled() && steps.test.outcome != 'skipped' }}
        with:
          path: ${{ runner.temp }}/hil-cache
          key: ${{ steps.cache.outputs.cache-primary-key }}
