"""The example workflow's own script, against a stand-in for `gh api`. GitHub has not run it."""

import json
import subprocess
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from tests.support import ROOT

WORKFLOWS = {p.stem: yaml.safe_load(p.read_text()) for p in ROOT.glob("examples/workflows/*.yml")}
DOWNLOAD, COMMENT = WORKFLOWS["comment"]["jobs"]["comment"]["steps"]
BRANCH = "fix/a&b#c"
MARK = "<!-- pytest-executorch -->"


class GitHub:
    """One pull request from a fork, with one comment on each page."""

    def __init__(self):
        self.head = "abc"
        self.comments = [{"id": 0, "user": {"login": "someone"}, "body": f"{MARK} Mine."}]

    def __call__(self, command, input, timeout):
        program, action, url, *options = command
        assert (program, action) == ("gh", "api")
        path, query = urlsplit(url).path.removeprefix("repos/us/app/"), urlsplit(url).query
        match path.split("/"), options:
            case ["pulls"], ["--paginate", "--slurp"]:
                assert parse_qs(query) == {"state": ["open"], "head": [f"fork:{BRANCH}"]}
                return json.dumps([[{"number": 7, "head": {"sha": self.head}}]])
            case ["issues", "7", "comments"], ["--paginate", "--slurp"]:
                return json.dumps([[comment] for comment in self.comments])
            case ["issues", "7", "comments"], ["--method", "POST", "--input", "-"]:
                comment = {"id": len(self.comments), "user": {"login": "github-actions[bot]"}}
                self.comments.append(comment)
            case ["issues", "comments", number], ["--method", "PATCH", "--input", "-"]:
                comment = self.comments[int(number)]
            case _:
                pytest.fail(f"unexpected: {command}")
        comment |= json.loads(input)
        assert len(comment["body"]) <= 65_536
        return json.dumps(comment)


def test_it_keeps_one_comment_up_to_date(tmp_path, monkeypatch):
    run = {"head_sha": "abc", "head_branch": BRANCH, "html_url": "u", "conclusion": "failure"}
    run["head_repository"] = {"owner": {"login": "fork"}}
    (tmp_path / "event.json").write_text(json.dumps({"workflow_run": run}))
    monkeypatch.setenv("GITHUB_EVENT_PATH", str(tmp_path / "event.json"))
    monkeypatch.setenv("GITHUB_REPOSITORY", "us/app")
    monkeypatch.setenv("RUNNER_TEMP", str(tmp_path))
    monkeypatch.setattr(subprocess, "check_output", github := GitHub())
    (report := tmp_path / "untrusted/report.md").parent.mkdir()

    def comment():
        exec(COMMENT["run"], {})
        theirs, ours = github.comments
        assert theirs["body"].endswith("Mine.")
        return ours["body"]

    report.write_text("1 failed")
    assert comment().endswith("1 failed")
    report.write_bytes(b"\xff" * 100_000)
    assert comment().endswith("\ufffd")
    report.unlink()
    report.symlink_to(tmp_path / "event.json")
    assert comment().endswith("The run left no report.")
    report.unlink()
    report.write_text("of an older push")
    github.head = "def"
    assert comment().endswith("The run left no report.")


def test_the_job_that_may_write_runs_nothing_of_the_pull_requests():
    tests, comment = WORKFLOWS["qemu"], WORKFLOWS["comment"]
    assert tests["permissions"] == {"contents": "read"}
    assert comment[True]["workflow_run"]["workflows"] == [tests["name"]]  # YAML reads `on` so.
    uploads = [step.get("with", {}).get("name") for step in tests["jobs"]["gate"]["steps"]]
    assert DOWNLOAD["with"]["name"] in uploads
    assert DOWNLOAD["uses"].startswith("actions/download-artifact@")
    assert "${{" not in COMMENT["run"]
