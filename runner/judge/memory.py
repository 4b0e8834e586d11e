"""Finds the most device memory that a call holds beyond its inputs. Judge side."""

from dataclasses import dataclass

# PyTorch's allocator takes more from the device than it hands out, in blocks that it cannot join.
MAX_RESERVED_OVER_ALLOCATED = 1.5
# Loading a kernel's code takes device memory too.
SLACK_BYTES = 64 << 20


@dataclass(frozen=True)
class MemoryReading:
    # The candidate's word: the peak of its PyTorch allocator.
    claimed_bytes: int
    # The judge's own: by how much the device's used memory grew, from before the kernel's setup.
    grown_bytes: int

    @property
    def peak_bytes(self) -> int:
        """Return the claim, unless the device lost more memory than that explains."""
        explained_bytes = MAX_RESERVED_OVER_ALLOCATED * self.claimed_bytes + SLACK_BYTES
        return self.claimed_bytes if self.grown_bytes <= explained_bytes else self.grown_bytes
