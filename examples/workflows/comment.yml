# Copy to .github/workflows/, beside qemu.yml. Keeps one comment on each pull request up to date.
# GitHub runs this file from the default branch, so it takes effect once it is merged.
#
# The tests run a fork's code, so their job has no write permission. This job has one, so it runs
# nothing of the pull request's: there is no checkout and no cache, and the report is only read as
# text. The pull request is found through GitHub's own records, and never through the artifact.
name: Cortex-M report as a comment

on:
  workflow_run:
    workflows: [Cortex-M on QEMU]
    types: [completed]

permissions: {}

concurrency: # One at a time for a branch, or two could each make a comment.
  group: ${{ github.workflow }}-${{ github.event.workflow_run.head_repository.id }}-${{ github.event.workflow_run.head_branch }}

jobs:
  comment:
    if: ${{ github.event.workflow_run.event == 'pull_request' && github.event.workflow_run.conclusion != 'cancelled' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions:
      actions: read
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v7
        continue-on-error: true # With no report, the comment says so.
        with:
          name: hil-report-qemu
          path: ${{ runner.temp }}/untrusted
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}

      - name: Write or update the comment
        env:
          GH_TOKEN: ${{ github.token }}
        shell: python3 -I {0}
        run: |
          import json, os, subprocess
          from pathlib import Path
          from urllib.parse import urlencode

          MARK = "<!-- pytest-executorch -->"
          run = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())["workflow_run"]

          def api(path, *options, body=None):
              command = ["gh", "api", f"repos/{os.environ['GITHUB_REPOSITORY']}/{path}", *options]
              text = json.dumps({"body": body}).encode()
              return json.loads(subprocess.check_output(command, input=text, timeout=60))

          def listed(path):
              return [item for page in api(path, "--paginate", "--slurp") for item in page]

          report = Path(os.environ["RUNNER_TEMP"], "untrusted", "report.md")
          text = "The run left no report."
          if report.is_file() and not report.is_symlink():
              with report.open(encoding="utf-8", errors="replace") as stream:
                  text = stream.read(64_000)
          body = (
              f"{MARK}\n[The run]({run['html_url']}) of {run['head_sha']} ended in "
              f"**{run['conclusion']}**. The pull request's own code wrote what follows.\n\n{text}"
          )

          branch = f"{run['head_repository']['owner']['login']}:{run['head_branch']}"
          for pull in listed("pulls?" + urlencode({"state": "open", "head": branch})):
              if pull["head"]["sha"] != run["head_sha"]:
                  continue  # A later push has a run of its own.
              comments = f"issues/{pull['number']}/comments"
              ours = [
                  f"issues/comments/{comment['id']}"
                  for comment in listed(comments)
                  if comment["user"]["login"] == "github-actions[bot]"
                  and comment["body"].startswith(MARK)
              ]
              path, method = (ours[0], "PATCH") if ours else (comments, "POST")
              api(path, "--method", method, "--input", "-", body=body)
