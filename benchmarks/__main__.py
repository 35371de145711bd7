"""Runs the benchmarks that need no real GPU, or those named: `python -m benchmarks [NAME ...]`."""

import subprocess
import sys
from pathlib import Path

# The first takes ten minutes, and the others need an NVIDIA GPU.
ONLY_BY_NAME = ("ten_minutes", "cuda")

if __name__ == "__main__":
    modules = [path.stem for path in sorted(Path(__file__).parent.glob("[a-z]*.py"))]
    failed = []
    for name in sys.argv[1:] or [each for each in modules if not each.startswith(ONLY_BY_NAME)]:
        print(f"\n== {name} ==", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
