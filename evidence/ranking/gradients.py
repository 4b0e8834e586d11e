"""Says which of a contract's kernels may be called where gradients are needed."""

from catalog.contracts import StoredContract
from evidence.ranking.head_to_head import grids_of, head_to_heads
from evidence.recommending import is_proven
from runner.result import blames_kernel


def proven_under_gradients(contract: StoredContract, hardware_id: int) -> set[tuple[int, str]]:
    """Return the key of each kernel that is proven on this device, with a dtype in which it is.

    It holds a rank in the training pass, has been through that pass's required edge cases, and
    has failed no case there. `contract` is in its forward pass, and no time comes from here.
    """
    if contract.training is None:
        return set()
    training = contract.in_pass("training")
    outcomes = [
        (outcome, one.case["dtype"])
        for grid in grids_of([contract.operation.pk], pass_name="training")
        if grid.hardware_id == hardware_id
        for one in head_to_heads(training, grid)
        for outcome in one.outcomes
    ]
    failed = {outcome.kernel_id for outcome, _ in outcomes if blames_kernel(outcome.status)}
    return {
        (outcome.kernel_id, dtype)
        for outcome, dtype in outcomes
        if outcome.rank and is_proven(outcome) and outcome.kernel_id not in failed
    }
