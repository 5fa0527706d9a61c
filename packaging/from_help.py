"""Writes the manual page or the Bash completion from the binary's own help, so that neither can drift.

Usage: from_help.py HOOKGATE man|bash
"""

import re
import subprocess
import sys

COMMANDS = ("check", "status", "drain", "spool")
# "  --flag VALUE   meaning", perhaps continued on lines that are indented further.
OPTION = re.compile(r"^  ((?:-\w, )?--[\w-]+)(?: (\S+))? +(.*(?:\n {8,}.*)*)\n", re.MULTILINE)

MANUAL_END = r""".SH SIGNALS
.TP
.B SIGTERM
Fail /readyz, keep serving for \-\-drain\-delay, finish the calls in flight, and exit.
.TP
.B SIGINT
The same, without the delay.
.TP
.B SIGHUP
Reload the settings. Certificates are followed without it.
.TP
.B SIGUSR2
Start the binary that is now on disk, hand it both ports once it is ready, and drain.
.SH FILES
.TP
.I /etc/hookgate/hookgate.toml
The settings of hookgate.service.
.TP
.I /etc/hookgate/NAME.toml
The settings of hookgate@NAME.service.
"""

COMPLETION = """_hookgate() {
    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} words
    [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}
    COMPREPLY=()
    case $previous in
    %(paths)s) compopt -o default 2>/dev/null; return ;;
    %(values)s) return ;;
    esac
    case ${COMP_WORDS[1]} in
    status) words='%(status)s' ;;
    drain) words='%(drain)s' ;;
    spool) ((COMP_CWORD == 2)) && words='list show retry drop' || words='%(spool)s' ;;
    check) words='%(check)s' ;;
    *) words='%(serve)s' ;;
    esac
    ((COMP_CWORD > 1)) || words+=' %(commands)s'
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}
complete -F _hookgate hookgate
"""


def ask(*words: str) -> str:
    return subprocess.run([sys.argv[1], *words], stdout=subprocess.PIPE, text=True, check=True).stdout


def roff(text: str) -> str:
    return re.sub(r"(?m)^(?=[.'])", r"\\&", text.replace("\\", r"\e").replace("-", r"\-"))


def options(page: str) -> dict[str, str]:
    """Each flag, and the placeholder of its value."""
    return {flag.split()[-1]: value for flag, value, _ in OPTION.findall(page)}


def tagged(text: str, known: set[str]) -> str:
    """The options in `text` that are not yet `known`, as paragraphs."""
    paragraphs = ""
    for match in OPTION.finditer(text):
        flag, value, meaning = (roff(" ".join(part.split())) for part in match.groups(""))
        if flag + meaning not in known:
            known.add(flag + meaning)
            paragraphs += f".TP\n\\fB{flag}\\fR \\fI{value}\\fR\n{meaning}\n"
    return paragraphs


def manual() -> str:
    known: set[str] = set()
    summary, *blocks = ask("--help").strip().split("\n\n")
    name, _, promise = summary.partition("\n")
    version = ask("--version").splitlines()[0]
    page = f'.TH HOOKGATE 1 "" "{version}"\n.SH NAME\n' + roff(name.replace(":", " -", 1).rstrip(".")) + "\n"
    for block in blocks:
        title, _, body = block.partition("\n")
        if title == "Usage:":
            page += f".SH SYNOPSIS\n.nf\n{roff(body)}\n.fi\n.SH DESCRIPTION\n{roff(promise)}\n.SH OPTIONS\n"
        elif OPTION.match(body + "\n"):
            page += f".SS {title.rstrip(':')}\n" + tagged(body + "\n", known)
        elif title == "Examples:":
            for command in COMMANDS:
                page += f".SS hookgate {command}\n" + tagged(ask(command, "--help"), known)
            page += f".SH EXAMPLES\n.nf\n{roff(body)}\n.fi\n"
        elif title.startswith("Exit codes: "):
            page += f".SH EXIT STATUS\n{roff(block.partition(': ')[2])}\n"
        else:
            page += f".PP\n.nf\n{roff(block)}\n.fi\n" if block[0] == " " else f".PP\n{roff(block)}\n"
    return page + MANUAL_END


def completion() -> str:
    serve, status = options(ask("--help")), options(ask("status", "--help"))
    check = serve | options(ask("check", "--help"))
    spool = options(ask("spool", "--help"))
    valued = {flag: value for flag, value in (check | status | spool).items() if value}
    paths = [flag for flag, value in valued.items() if value in ("FILE", "FOLDER")]
    return COMPLETION % {
        "serve": " ".join(serve), "check": " ".join(check), "status": " ".join([*status, "--help"]),
        "drain": " ".join([*options(ask("drain", "--help")), "--help"]),
        "spool": " ".join([*spool, "--help"]),
        "commands": " ".join(COMMANDS), "paths": "|".join(paths),
        "values": "|".join(flag for flag in valued if flag not in paths)}


if __name__ == "__main__":
    sys.stdout.write({"man": manual, "bash": completion}[sys.argv[2]]())
