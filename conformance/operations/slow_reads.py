"""Makes one file slow to read for the program, as on a busy host, and counts what it reads."""

import subprocess
from pathlib import Path

# The least time that each 4 KiB takes.
SECONDS_A_PAGE = 0.02

_LIBRARY = r"""
#define _GNU_SOURCE
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static ssize_t slowly(int fd, ssize_t bytes) {
    struct stat own, slow;
    if (bytes <= 0 || fstat(fd, &own) || stat(SLOW_FILE, &slow)) return bytes;
    if (own.st_dev != slow.st_dev || own.st_ino != slow.st_ino) return bytes;
    for (ssize_t page = 0; page < bytes / 4096; page++) {
        int tally = open(TALLY, O_WRONLY | O_APPEND);
        if (tally < 0) break;
        write(tally, ".", 1);
        close(tally);
        usleep(MICROSECONDS);
    }
    return bytes;
}

ssize_t read(int fd, void *to, size_t size) {
    return slowly(fd, syscall(SYS_read, fd, to, size));
}

ssize_t pread(int fd, void *to, size_t size, off_t at) {
    return slowly(fd, syscall(SYS_pread64, fd, to, size, at));
}

ssize_t pread64(int fd, void *to, size_t size, off64_t at) {
    return pread(fd, to, size, at);
}
"""


class SlowReads:
    """Acts on a program that runs with `env`, from `start` until `stop`."""

    def __init__(self, file: Path, scratch: Path) -> None:
        self._tally, library = scratch / "tally", scratch / "slow.so"
        constants = [f'-DSLOW_FILE="{file}"', f'-DTALLY="{self._tally}"']
        constants.append(f"-DMICROSECONDS={round(SECONDS_A_PAGE * 1e6)}")
        command = ["cc", "-w", "-shared", "-fPIC", *constants, "-o", str(library), "-xc", "-"]
        subprocess.run(command, input=_LIBRARY, text=True, check=True)
        self.env = {"LD_PRELOAD": str(library)}

    def start(self) -> None:
        self._tally.touch()

    def pages(self) -> int:
        return self._tally.stat().st_size

    def stop(self) -> None:
        self._tally.unlink()
