# Copy to .github/workflows/. Runs on real boards, on a self-hosted runner.
# requirements.txt is your own: it names pytest-executorch, and pins torch and executorch.
#
# Tests are code that runs on your bench, so only people with write access can start this job:
# it has no pull_request or pull_request_target trigger. A fork could still add a workflow of its
# own that asks for the runner, so also close the runner to forks in the repository's settings
# (see docs/how-to/regression-gate.md).
name: Cortex-M on boards

on:
  push:
    branches: [main]
  workflow_dispatch: # For a branch of this repository, once someone has read it.

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: false # Lets a flash finish.

jobs:
  boards:
    if: ${{ !github.event.repository.fork }}
    # The runner has Python, the Arm toolchain, the probes' tools and the inventory. Give it the
    # label hil-bench, or any other Linux runner of yours could take the job.
    runs-on: [self-hosted, linux, hil-bench]
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - name: Install the Python packages
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/python" -m pip install --requirement requirements.txt

      # The default cache is in the runner's home folder, where it outlives the job.
      - name: Test
        run: >-
          "$RUNNER_TEMP/venv/bin/pytest" --target=nucleo-h743zi --hil-launcher=board
          --hil-boards="$HOME/hil-boards.yaml" --hil-strict
          --hil-baseline=hil-baseline.yaml --hil-report=hil-report
          --junitxml=hil-report/junit.xml

      - name: Publish the summary
        if: ${{ !cancelled() && hashFiles('hil-report/report.md') != '' }}
        run: cat hil-report/report.md >> "$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: hil-report-boards
          path: hil-report
