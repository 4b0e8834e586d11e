"""Counts the time that each rival takes, so that a slow one does not use up the others'."""

from dataclasses import dataclass

from runner.result import Verdict
from runner.sandbox.channel import Channel

# Each report wakes the monitor, so few are sent.
REPORT_INTERVAL_S = 0.5


@dataclass
class TimeAllowance:
    limit_s: float
    monitor: Channel
    _spent_s: float = 0
    _reported_s: float = 0

    def spend(self, waited_s: float) -> None:
        """Count a wait for the rival, which the monitor then leaves out of the job's own time."""
        self._spent_s += waited_s
        if self._spent_s - self._reported_s > REPORT_INTERVAL_S:
            self.monitor.send({"rivalSeconds": self._spent_s - self._reported_s})
            self._reported_s = self._spent_s
        self.require_some_left()

    @property
    def share_spent(self) -> float:
        return self._spent_s / self.limit_s

    def require_some_left(self) -> None:
        if self._spent_s > self.limit_s:
            raise Verdict("timeout", f"The kernel ran for more than {self.limit_s:g} s in all.")
