"""Completion and the manual page, which both come from the table of commands."""

import os
import re
import subprocess

import pytest

from harness.clients import run_command
from harness.environment import TARN

# What is typed, and what a shell then offers in a folder that holds only orders.csv.
CASES = {
    "tarn des": ["describe"],
    "tarn --server x:1 ta": ["tables", "tag", "tail"],
    "tarn load t --date": ["--date-order"],
    "tarn load t --date-order ": ["dmy", "mdy", "ymd"],
    "tarn load t --header no or": ["orders.csv"],
    "tarn serve --set a=b --config ": ["orders.csv"],
    "tarn jobs re": ["rerun", "resume"],
    "tarn describe ": [],
    "tarn work": [],
}

BASH = r"""
source <(tarn completion bash)
COMP_LINE=$1 COMP_POINT=${#1} COMP_WORDS=("${1##* }") COMP_CWORD=0
_tarn tarn
printf '%s\n' "${COMPREPLY[@]}"
"""
FISH = "tarn completion fish | source; complete --do-complete $argv[1]"
# zsh completes only at a terminal. There Tab inserts every match, and the line is then printed.
ZSH = r"""
zmodload zsh/zpty
zpty shell zsh -f
zpty -w shell 'bindkey -e; autoload compinit; compinit -u -d ../dump; source <(tarn completion zsh)'
zpty -w shell 'zstyle ":completion:*" completer _all_matches _complete; zstyle ":completion:*" insert true'
zpty -w shell "$1"$'\t\C-a''print -r >../line '
zpty -w shell exit
zpty -r shell >/dev/null
[[ $(<../line) == ${1% } ]] || print -l -- ${=${"$(<../line)"#${1% *}}}
"""


@pytest.mark.parametrize(
    "command",
    [
        pytest.param(["bash", "-c", BASH, "-"], id="bash"),
        pytest.param(["fish", "--no-config", "-c", FISH], id="fish", marks=pytest.mark.slow),
        pytest.param(["zsh", "-fc", ZSH, "-"], id="zsh", marks=pytest.mark.slow),
    ],
)
def test_a_shell_completes_commands_options_and_values(tmp_path, command):
    folder = tmp_path / "work"
    folder.mkdir()
    (folder / "orders.csv").touch()
    environment = os.environ | {"PATH": f"{TARN.parent}:{os.environ['PATH']}", "HOME": str(tmp_path)}
    for typed, expected in CASES.items():
        done = subprocess.run(
            [*command, typed], cwd=folder, env=environment, input="", capture_output=True, text=True
        )
        offered = {line.split("\t")[0] for line in done.stdout.splitlines() if line}
        assert (typed, sorted(offered), done.stderr) == (typed, expected, "")


def test_another_shell_is_refused():
    assert "fish" in run_command([str(TARN), "completion", "tcsh"], status=2).stderr


def test_the_manual_page_has_each_command_and_option():
    page = run_command([str(TARN), "man"]).stdout.replace("\\-", "-").replace("\\&", "")
    sections = {part.split()[1]: part for part in page.split("\n.SS\n")[1:]}
    assert list(sections) == re.findall(r"^  (\w+) ", run_command([str(TARN), "--help"]).stdout, re.MULTILINE)
    usage = run_command([str(TARN), "load", "--help"]).stdout
    options = re.findall(r"^  (--[\w-]+)", usage, re.MULTILINE)
    assert re.findall(r"^\\fB(--[\w-]+)", sections["load"], re.MULTILINE) == options[:-3]
