"""cupyops under PyTorch's compilers, beside the same calls made eagerly."""

import pytest

import cupyops
from cupyops import power, transpose

from ..conftest import EMULATED

torch = pytest.importorskip("torch")


def draw(*shape, grad=False):
    values = torch.rand(shape, generator=torch.Generator().manual_seed(sum(shape))) + 0.5
    return values.to("cpu" if EMULATED else "cuda").requires_grad_(grad)


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def writes(x, out):
    power(x, 2.5, out=out[0])
    power(out[0], x, out=out[0], where=x > 1)
    transpose(x, out=out[1])
    transpose(out[1], out=out[1], alpha=2.0, add=out[1], beta=0.5)
    cupyops.copyto(out[2], x[0])
    cupyops.copyto(out[2].T, 0.25, where=x < 1)
    scratch = torch.ones_like(x)
    return power(x, 3, out=scratch) + power(x, 2, where=x > 0) + out[0]


def assert_writes_as_eagerly(transformed, eager=writes, batch=()):
    x, outs = draw(*batch, 4, 4), [draw(*batch, 3, 4, 4) for _ in range(2)]
    assert torch.equal(transformed(x, outs[0]), eager(x, outs[1]))
    assert torch.equal(*outs)


def test_writes_under_the_default_backend():
    assert_writes_as_eagerly(torch.compile(writes, fullgraph=True))


@pytest.mark.filterwarnings("ignore:There is a performance drop")  # of PyTorch's own copy
def test_writes_under_functionalize():
    from torch.fx.experimental.proxy_tensor import make_fx

    functionalize = torch.func.functionalize
    assert_writes_as_eagerly(functionalize(writes))
    for batched in (torch.vmap(functionalize(writes)), functionalize(torch.vmap(writes))):
        assert_writes_as_eagerly(batched, torch.vmap(writes), batch=(2,))
    graph = make_fx(functionalize(lambda x: power(x, 2, out=x + 1)))(draw(3))
    assert not any(n.target._schema.is_mutable for n in graph.graph.nodes if callable(n.target))
    with pytest.raises(RuntimeError, match="detach"):
        functionalize(lambda x: power(x, 2, out=x.detach() + 1))(draw(3, grad=True))


DATA_DEPENDENT = {
    "elements": lambda x: power(x[x > 1], 2.2),
    "rows": lambda x: power(x[x[:, 0] > 1], x[0]),
    "turned": lambda x: power(2, x[x[:, 0] > 1].T),
    "two": lambda x: power(rows := x[x[:, 0] > 1], rows[:, :1]),
    "masked": lambda x: power(rows := x[x[:, 0] > 1], 2, where=rows > 0),
    "transpose": lambda x: transpose(x[x[:, 0] > 1], dtype="f8"),
    "blend": lambda x: transpose(rows := x[x[:, 0] > 1], alpha=rows[:, 0], add=rows.T),
    "contiguous": lambda x: cupyops.ascontiguousarray(x[x[:, 0] > 1].T),
    "fortran": lambda x: cupyops.asfortranarray(x[x[:, 0] > 1]),
}


@pytest.mark.parametrize("name", DATA_DEPENDENT)
def test_export_of_sizes_that_depend_on_data(name):
    class Program(torch.nn.Module):
        def forward(self, x):
            return DATA_DEPENDENT[name](x)

    x = draw(9, 3)
    exported = torch.export.export(Program(), (x,)).module()
    for other in (x, 2 - x, x * 0, torch.cat([x[:1] + 1, x[1:] * 0])):
        assert torch.equal(exported(other), Program()(other))


def test_a_gradient_through_sizes_that_depend_on_data():
    def loss(x, y):
        return power(x[x[:, 0] > 1], y).sum()

    inputs = draw(9, 3, grad=True), draw(3, grad=True)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")(*inputs)
    torch.testing.assert_close(*(torch.autograd.grad(y, inputs) for y in (compiled, loss(*inputs))))


def test_compiled_autograd():
    def gradients(exponent):
        x, y, scale = draw(3, 4, grad=True), draw(3, grad=True), draw(4, 1, grad=True)
        moved = transpose(transpose(x, dtype="f8").T, alpha=scale, add=y, beta=exponent)
        (slope,) = torch.autograd.grad(power(x, y[:, None]).sum(), x, create_graph=True)
        return power(moved, y).sum() + power(x, exponent).sum() + slope.sum(), (x, y, scale)

    compiler = torch.compile(backend="aot_eager", fullgraph=True)
    for exponent in (2.2, 3):  # the second must not run the first's graph
        (loss, inputs), (eager, wanted) = gradients(exponent), gradients(exponent)
        with torch._dynamo.compiled_autograd._enable(compiler):
            loss.backward()
        torch.testing.assert_close([x.grad for x in inputs], torch.autograd.grad(eager, wanted))


@pytest.mark.parametrize("beta", [0.5, 0, 2, torch.tensor(0.5)], ids=repr)
@pytest.mark.parametrize("add", [3, "a tensor"])
def test_beta_is_compiled(beta, add):
    def blend(x, add, beta):
        return transpose(x, add=add, beta=beta)

    arguments = draw(3, 4), draw(4, 3) if add == "a tensor" else add, beta
    for dynamic in (False, True):
        compiled = torch.compile(blend, fullgraph=True, dynamic=dynamic, backend="aot_eager")
        assert torch.equal(compiled(*arguments), blend(*arguments))
