"""Finds the words of a command line that would be run, as a program or as the script of a well-known interpreter.

The program is the first word, and what follows a launcher such as `sudo`, `env`, `timeout`, `nice`, `xargs`,
`find -exec`, `docker exec`, `kubectl exec`, `uv run` or `npx`. A container's `--entrypoint` is the program that gets
the words after the image.

A script, given as a word, a file's name or `stdin`, is recognised for shells, Python, awk, sed, Perl, Ruby, Node, PHP,
Lua, Tcl, R, `psql`, `mysql` and `sqlite3`.

Every word counts for a program that hands its words to a shell: `ssh`, `su`, `watch`, `parallel`, `sudo -s`, `env -S`,
`flock -c`, `cmd`, PowerShell, a `.bat` or `.cmd` file, and `wsl` without `--exec`. So does a container's
`--health-cmd`.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile, islice, pairwise, takewhile
from pathlib import PureWindowsPath
from typing import NamedTuple, TypeVar

T = TypeVar("T")

_ALL_BUT_FLAGS = r"(?!(-[ditqPT]+|--(rm|init|detach|interactive|stdin|tty|privileged|read-only|quiet))$)-[\w-]+"

# These programs run the program that follows. Each entry has a pattern for the options that take a value, and the
# number of operands before that program.
_LAUNCHERS = {
    r"sudo|doas|pkexec": (r"-[a-zA-Z]*[CDghpRrTtUu]|--(user|group|host|chdir|chroot|prompt|role|type)", 0),
    r"env": (r"-[i0v]*[uCPa]|--(unset|chdir|argv0)", 0),
    r"nohup|setsid|busybox|toybox|unshare|chronic|tini|dumb-init|.*entrypoint.*": (r"", 0),
    r"command|unbuffer|fakeroot|firejail|setpriv|prlimit|wine(64)?|winpty|conhost": (r"", 0),
    r"exec": (r"-a", 0),
    r"sshpass": (r"-[dfpP]", 0),
    r"nsenter": (r"-[tSG]|--(target|setuid|setgid)", 0),
    r"systemd-run": (r"-[EHMpu]|--(unit|property|setenv|host|machine|uid|gid|slice|description|working-directory)", 0),
    r"xvfb-run": (r"-[efnpsw]", 0),
    r"nice|ionice|stdbuf|time|strace": (r"-[cefinosu]|--(adjustment|class|classdata|format|output)", 0),
    r"xargs": (r"-[0rt]*[adEILnPs]|--(arg-file|delimiter|max-args|max-procs|max-chars)", 0),
    r"timeout|flock|chroot|gosu|su-exec": (r"-[Eksw]|--(signal|kill-after|timeout|wait|userspec)", 1),
    r"taskset|chrt": (r"", 1),
    r"npx|uvx|bunx|(uv|pipx|poetry|pdm) run": (
        r"-p|--(with|from|spec|package|python|project|directory|extra|group)",
        0,
    ),
    r"((docker|podman)(-compose)?|nerdctl|kubectl) (exec|run)|(docker|podman|nerdctl) create": (_ALL_BUT_FLAGS, 1),
}
# These join their arguments into a line for a shell, as some launchers do with an option.
_WINDOWS_SHELLS = r"cmd|powershell(_ise)?|pwsh(-preview|-lts)?"
_JOINERS = rf"eval|watch|ssh|plink|su|sg|runuser|script|parallel|forfiles|runas|gsudo|wt|mshta|{_WINDOWS_SHELLS}"
# Windows runs a batch file through cmd, which parses its arguments as part of a command.
_BATCH_FILES = (".bat", ".cmd")
_WSL_OPTIONS = r"-[du]|--(distribution(-id)?|user|cd|shell-type)"
_JOINING = {
    r"sudo|doas": r"-[a-zA-Z]*[is]|--(shell|login)",
    r"env": r"-[i0v]*S.*|--split-string.*",
    "flock": r"-c|--command",
}
# The first operand of these programs is a script or a script's file. Each entry has a pattern for the options whose
# value is not code.
_INTERPRETERS = {
    r"(a|ba|c|da|fi|k|mk|ok|pdk|po|rba|tc|xon|ya|z)?sh[\d.]*(-static)?": r"[-+][a-zA-Z]*[oO]|--rcfile|--init-file",
    r"(python|pypy|py)w?[\d.]*": r"-[WX]",
    r"[gmn]?awk": r"-[vF]",
    r"(perl|ruby|node|nodejs|php|lua|tclsh|rscript|osascript|[cw]script)[\d.]*": r"-[Id]|--require|--import",
}
# These take scripts in options, wherever those stand.
_SCRIPT_OPTIONS = {
    r"g?sed": r"-[nrEsuz]*[ef]|--(expression|file)",
    r"psql": r"-[AqtX]*[cf]|--(command|file)",
    r"mysql|mariadb": r"-[BNs]*e|--(execute|init-command)",
}


class Word(NamedTuple):
    """A word of a command line, with its index."""

    place: int
    text: str


STDIN = Word(-1, "")


def code_among(argv: Sequence[str]) -> Iterator[Word]:
    """Yields the words of `argv` that would be run, and `STDIN` if a script is read from the standard input."""
    return _code([Word(*each) for each in enumerate(argv)])


def ends_of_options(argv: Sequence[str]) -> list[int]:
    """Returns the index of each `--` that ends the options of the last program on the line.

    A launcher's `--` ends only the launcher's options, and `find` ignores `--`.
    """
    code = list(code_among(argv))
    if any(_program(word.text) == "find" for word in code):
        return []
    return [place for place in range(max(code).place, len(argv)) if argv[place] == "--"]


def _code(words: list[Word]) -> Iterator[Word]:
    if not words:
        return
    yield words[0]
    name, rest = _program(words[0].text), words[1:]
    if name.endswith(_BATCH_FILES):
        yield from rest
    elif re.fullmatch(_JOINERS, name):
        yield from _joined(rest)
    elif name == "wsl":
        yield from _in_wsl(rest)
    elif (valued := _entry(_INTERPRETERS, name)) is not None:
        yield from _interpreted(rest, valued)
    elif option := _entry(_SCRIPT_OPTIONS, name):
        yield from _scripts(rest, option, or_operand=name.endswith("sed"))
    elif name == "sqlite3":
        yield from _operands(rest, r"-(separator|newline|nullvalue)")[1:] or [STDIN]
    elif name == "find":
        yield from _run_by_find(rest)
    elif launcher := _entry(_LAUNCHERS, name):
        yield from _launched(name, rest, *launcher)
    else:
        # Options may come before a subcommand, as in `kubectl -n shop exec`.
        for after, word in enumerate(rest, 1):
            if launcher := _entry(_LAUNCHERS, f"{name} {word.text}"):
                yield from _launched(name, rest[after:], *launcher)
                break


def _program(path: str) -> str:
    """Returns a program's name as Windows compares it, since the command may run there.

    Windows ignores case, quotes around a path, and dots, spaces or the name of a data stream after it.
    """
    name = PureWindowsPath(path.replace('"', "")).name.lower().partition(":")[0].rstrip(". ")
    return "cmd" if name == "command.com" else re.sub(r"\.(exe|com)$", "", name)


def _run_by_find(words: list[Word]) -> Iterator[Word]:
    for after, word in enumerate(words, 1):
        if re.fullmatch(r"-(exec|ok)(dir)?", word.text):
            yield from _code(list(takewhile(lambda one: one.text not in (";", "+"), words[after:])))


def _in_wsl(words: list[Word]) -> Iterator[Word]:
    """Yields the code in the arguments of `wsl`, which hands its command to a shell unless `--exec` comes first."""
    command = _operands(words, _WSL_OPTIONS, r"(?!(-e|--exec)$)-|~$")
    if command and command[0].text in ("-e", "--exec"):
        yield from _code(command[1:])
    else:
        yield from command or [STDIN]


def _entry(table: dict[str, T], name: str) -> T | None:
    return next((entry for names, entry in table.items() if re.fullmatch(names, name)), None)


def _operands(words: list[Word], valued: str, skipped: str = "-") -> list[Word]:
    """Returns the words from the first operand on.

    Words that start with the pattern `skipped` are options, and options that match `valued` take the next word as their
    value.
    """
    is_value = False
    for place, (_, text) in enumerate(words):
        if not (is_value or re.match(skipped, text)):
            return words[place:]
        is_value = not is_value and text != "--" and bool(re.fullmatch(valued, text))
    return []


def _joined(words: list[Word]) -> list[Word]:
    """Returns the code of a program that joins its arguments into a line for a shell.

    Given no more than a host or a user, that shell also reads commands from the standard input.
    """
    return words if sum(not word.text.startswith("-") for word in words) > 1 else [*words, STDIN]


def _launched(name: str, words: list[Word], valued: str, before: int) -> Iterator[Word]:
    command = _operands(words, valued, r"-|\w+=")
    if before:
        command = _operands(command[before:], valued)
    own = words[: len(words) - len(command)]
    if (joining := _entry(_JOINING, name)) and any(re.fullmatch(joining, word.text) for word in own):
        yield from _joined(words)
    if valued == _ALL_BUT_FLAGS:
        yield from (check for check, _ in _values(words, r"--health[\w-]*-(?:cmd|command)"))
        for entry_point, rest in _values(words, "--entrypoint"):
            if code := list(_entered(entry_point, rest)):
                yield from code
                command = [] if entry_point.place <= own[-1].place else command
    yield from _code(command)
    # An option that is not in the table can hide where the command starts, but not a shell's -c.
    for after, (word, following) in enumerate(pairwise(words), 1):
        program = _program(word.text)
        if following.text.startswith("-") and (options := _entry(_INTERPRETERS, program)):
            yield from _interpreted(words[after:], options)
        elif following.text.startswith(("-", "/")) and re.fullmatch(_WINDOWS_SHELLS, program):
            yield from words[after:]
    # xargs -I writes what it reads into any word, a script too.
    if name == "xargs" and any(re.match(r"-[0rt]*[Ii]|--replace", word.text) for word in own):
        yield from (STDIN for _ in islice(_code(command), 1, 2))


def _values(words: list[Word], option: str) -> Iterator[tuple[Word, list[Word]]]:
    """Yields each value of a long option, with the words after that value."""
    for after, word in enumerate(words, 1):
        name, equals, value = word.text.partition("=")
        if re.fullmatch(option, name) and (rest := [Word(word.place, value)] * bool(equals) + words[after:]):
            yield rest[0], rest[1:]


def _entered(entry_point: Word, rest: list[Word]) -> Iterator[Word]:
    """Yields the code of a container's entry point, which is given the words after the image.

    Compose splits the entry point into words, and Podman accepts it as a list.
    """
    if "\\" in entry_point.text:
        # A Windows path may hold spaces.
        yield from _code([entry_point, *_operands(rest, _ALL_BUT_FLAGS)[1:]])
    if program := [Word(entry_point.place, text) for text in re.findall(r"""[^][\s"',]+""", entry_point.text)]:
        yield from _code(program + _operands(rest, _ALL_BUT_FLAGS)[1:])
        # A flag that is not in the table would hide the image.
        if script := list(dropwhile(lambda word: not re.fullmatch(r"-[a-z]*c|(?i:/[ck]|-command)", word.text), rest)):
            yield from _code(program + script)


def _interpreted(words: list[Word], valued: str) -> Iterator[Word]:
    texts = ["", *(word.text for word in words), ""]
    for word, before, following in zip(words, texts, texts[2:], strict=False):
        if re.fullmatch(valued, before) or re.fullmatch(valued, word.text):
            continue
        yield word
        if word.text in ("-", "-s"):
            break
        if not word.text.startswith(("-", "+")) and not (before.startswith("-") and following in ("-e", "-f")):
            return
    yield STDIN


def _scripts(words: list[Word], option: str, *, or_operand: bool) -> list[Word]:
    options = [STDIN, *takewhile(lambda word: word.text != "--", words)]
    scripts = [word for before, word in pairwise(options) if re.fullmatch(option, before.text)]
    scripts += [word for word in options if re.match(f"(?:{option}).", word.text)]
    if not scripts and or_operand:
        # BSD's -i takes a suffix, which is nearly always empty.
        scripts = _operands([word for word in words if word.text], "-l")[:1]
    return [*scripts, STDIN] if not scripts or any(word.text == "-" for word in scripts) else scripts
