"""Wall time and peak memory of importing a KernelIndex export into a new home, then again.

python -m benchmarks.import_export EXPORT
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export")
    command = [sys.executable, "-m", "kernelproof", "import", "kernelindex"]
    command.append(parser.parse_args().export)
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | {"KERNELPROOF_HOME": home, "DATABASE_URL": ""}
        for name in ("first import", "second import"):
            start = time.monotonic()
            process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            if status != 0:
                sys.exit(1)
            print(f"{name}: {time.monotonic() - start:.1f} s, {usage.ru_maxrss / 1024:.0f} MiB")


if __name__ == "__main__":
    main()
