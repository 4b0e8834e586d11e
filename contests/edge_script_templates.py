"""Holds the pieces of Python that the script for an edge case's fault is put together from."""

COMPARE = """\
for got, want, wanted_dtype in zip({outputs}, expected, [{dtypes}], strict=True):
    assert (got.dtype, got.shape) == (wanted_dtype, want.shape)
    want = want.to(wanted_dtype).float()
    row_rms = want.square().mean(-1, keepdim=True).sqrt()
    wrong = ~((got.float() - want).abs() <= {relative:g} * want.abs() + {absolute:g} * row_rms)
    assert not wrong.any(), f"{{wrong.sum()}} of {{wrong.numel()}} elements are wrong\""""
COMPARE_GRADIENTS = """\
for name, got, want in zip({names}, grads, expected_grads, strict=True):
    want = want.to(got.dtype).float()
    errors, rms = (got.float() - want).abs(), want.square().mean().sqrt()
    row_rms = want.square().mean(-1, keepdim=True).sqrt().clamp(min=rms)
    is_near = (errors <= {relative:g} * want.abs() + {absolute:g} * row_rms).all()
    is_near &= errors.square().mean().sqrt() <= {norm:g} * rms
    assert is_near, f"Wrong gradient: {{name}}\""""
FINITE_GRADIENTS = 'assert all(one.isfinite().all() for one in grads), "A gradient is not finite"'
WITH_GRADIENTS = """\
def with_gradients(forward, given):
    leaves = {{name: given[name].detach().requires_grad_() for name in {names}}}
    # Autograd lets a kernel overwrite a copy, as it would an activation.
    copies = {{n: x.new_empty_strided(x.shape, x.stride()).copy_(x) for n, x in leaves.items()}}
    outputs = forward(given | copies){in_between}
    ends, grad_outputs = [outputs[n] for n in {positions}], [given[n] for n in {grad_outputs}]
    gradients = torch.autograd.grad(ends, [*leaves.values()], grad_outputs)
    return [*(output.detach() for output in outputs), *gradients]"""
CALL_IN_BETWEEN_LINE = "\n    forward(given | {{name: leaves[name] * 0.5 for name in {names}}})"
SETUP_BEFORE_A_STEP = """\
    kept = {{name: given[name].clone() for name in {names}}}
    for name in kept:
        given[name].mul_(0.5)
    state = {setup}
    for name in kept:
        given[name].copy_(kept[name])"""
UNCHANGED = """\
before = given[{name!r}].clone()
call(given)
torch.testing.assert_close(given[{name!r}], before, rtol=0, atol=0, equal_nan=True)"""
WITH_ROWS = """\
def with_rows(count):
    changed = dict(given)
    for name, dim in {dimensions}.items():
        repeated = torch.cat([given[name]] * (count // given[name].shape[dim] + 1), dim)
        changed[name] = repeated.narrow(dim, 0, count).contiguous()
    return changed"""
CALL_WITH_MANY_ROWS = """\
def call_with_many_rows(start={start}):
    return [output[start : start + {axis}].clone() for output in call(with_rows({count}))]"""
