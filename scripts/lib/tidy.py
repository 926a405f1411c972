"""Runs clang-tidy on C++ files: tidy.py BUILD_DIR FILE...

Nearly all of clang-tidy's time goes into library headers, so a folder's files are checked as one
translation unit. Files whose private names clash with the others' go into a further unit.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CLANG_TIDY = os.environ.get("CLANG_TIDY", "clang-tidy")
COMPILE_ERROR = re.compile(r"^(\S+?):\d+:\d+: error: .*\[clang-diagnostic-error\]$", re.MULTILINE)


def preprocessor_flags(build: Path) -> list[str]:
    """Those of the whole build, so that they serve files that this build leaves out too."""
    flags: dict[str, None] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        # The released headers and nanobind's own sources are compiled otherwise than our code.
        foreign = any(mark in entry["command"] for mark in (f"{build}/compat ", "-DNB_BUILD"))
        if entry["file"].endswith((".cpp", ".cxx")) and not foreign:
            words = shlex.split(entry["command"].replace(" -isystem ", " -isystem"))
            flags.update(
                {word: None for word in words if word.startswith(("-I", "-D", "-isystem"))}
            )
    return [*flags, "-std=c++20", "-fopenmp", "-w"]


def check_together(files: list[Path], flags: list[str]) -> str:
    """Returns the findings, or nothing."""
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as unit:
        unit.writelines(f'#include "{file}"\n' for file in files)
        unit.flush()
        config = f"--config-file={ROOT / '.clang-tidy'}"
        command = [CLANG_TIDY, "--quiet", config, unit.name, "--", *flags, "-ferror-limit=0"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        return ""
    broken = {Path(name) for name in COMPILE_ERROR.findall(result.stdout)}
    if not broken or len(files) == 1:
        return result.stdout or result.stderr
    apart = [file for file in files[1:] if file in broken] or files[len(files) // 2 :]
    print("checked apart, which is slower:", *(file.relative_to(ROOT) for file in apart))
    rest = [file for file in files if file not in apart]
    return check_together(rest, flags) + check_together(apart, flags)


def main() -> int:
    flags = preprocessor_flags(Path(sys.argv[1]))
    folders: dict[Path, list[Path]] = defaultdict(list)
    for name in sys.argv[2:]:
        file = Path(name).resolve()
        folders[file.parent].append(file)
    units = sorted(folders.values(), key=lambda files: -sum(f.stat().st_size for f in files))
    failed = False
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for findings in pool.map(lambda files: check_together(files, flags), units):
            print(findings, end="", flush=True)
            failed |= bool(findings)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
