"""What a child process needs on Windows, which has no process groups and runs npx as a batch file."""

import errno
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

_RUNNABLE = (".com", ".exe", ".bat", ".cmd")
_BATCH = (".bat", ".cmd")
# cmd.exe reads a batch file's arguments as a command line of its own, and no quoting is safe against all of these.
_SPECIAL = frozenset('&|<>^%!"\r\n')


def environment(env: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables with their names in upper case, so that a config's `Path` replaces the inherited `PATH`."""
    return {name.upper(): value for name, value in env.items()}


def command_line(argv: Sequence[str], env: Mapping[str, str], cwd: Path) -> list[str]:
    """Finds the program on the child's own PATH, with its extension, as in `npx.cmd`.

    Windows itself would search Reach's PATH and Reach's folder, and only for an `.exe`.

    Raises:
        OSError: The program is a batch file, and an argument could be read as a command.
    """
    program, *arguments = argv
    is_path = "/" in program or "\\" in program
    folders = [""] if is_path else [folder.strip('"') for folder in env.get("PATH", "").split(os.pathsep) if folder]
    endings = ("",) if program.lower().endswith(_RUNNABLE) else _RUNNABLE
    candidates = (cwd / folder / f"{program}{ending}" for folder in folders for ending in endings)
    program = str(next(filter(Path.is_file, candidates), program))
    if program.lower().endswith(_BATCH) and (special := _SPECIAL.intersection("".join(arguments))):
        reason = f"a batch file cannot safely be given {min(special)!r}. Name the program that the batch file runs"
        raise OSError(errno.EINVAL, reason)
    return [program, *arguments]


if sys.platform == "win32":
    import pywintypes
    import win32api
    import win32con
    import win32job

    def confine(pid: int) -> Callable[[], None]:
        """Puts a process in a job object, and returns the function that kills it with all that it has started.

        Windows also kills them if Reach dies, because the job's last handle then closes.
        """
        job = win32job.CreateJobObject(None, "")
        kind = win32job.JobObjectExtendedLimitInformation
        limits = win32job.QueryInformationJobObject(job, kind)
        limits["BasicLimitInformation"]["LimitFlags"] |= win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
        win32job.SetInformationJobObject(job, kind, limits)
        try:
            process = win32api.OpenProcess(win32con.PROCESS_SET_QUOTA | win32con.PROCESS_TERMINATE, False, pid)
            win32job.AssignProcessToJobObject(job, process)
        except pywintypes.error:
            pass  # The process has ended already.
        return job.Close
