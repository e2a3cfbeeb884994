"""cupyops as an operator of PyTorch: on CPU tensors always, and on the GPU where there is one."""

import io
import itertools
import warnings

import numpy as np
import pytest

import cupyops
from cupyops import power, transpose

from ..conftest import EMULATED
from ..helpers import gpu, operation_of, python

torch = pytest.importorskip("torch")
forward_ad = torch.autograd.forward_ad

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*")


@pytest.fixture(params=["cpu", "kernels"])
def device(request):
    """With no GPU, the kernels' turn has CPU tensors pass for its tensors, on the emulator."""
    if request.param == "cpu" or not EMULATED:
        return {"kernels": "cuda"}.get(request.param, "cpu")
    request.getfixturevalue("emulated_tensors")
    return "cpu"


@pytest.fixture
def draw(device):
    generator = torch.Generator().manual_seed(0)

    def draw(*shape, dtype=torch.float64, grad=False):
        values = torch.rand(shape, dtype=dtype, generator=generator) + 0.5
        return values.to(device).requires_grad_(grad)

    return draw


def check_derivatives(function, *inputs):
    options = {"check_forward_ad": True, "check_batched_grad": True, "fast_mode": True}
    assert torch.autograd.gradcheck(function, inputs, **options)
    assert torch.autograd.gradgradcheck(function, inputs, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
class TestDerivatives:
    @pytest.mark.parametrize("shapes", [((3, 2), (3, 2)), ((3, 1), (2,)), ((4,), ())], ids=str)
    def test_arrays(self, draw, dtype, shapes):
        check_derivatives(power, *(draw(*shape, dtype=dtype, grad=True) for shape in shapes))

    @pytest.mark.parametrize("conj", [False, True])
    def test_a_transpose_with_arithmetic(self, draw, dtype, conj):
        def axpby(a, alpha, add, beta):
            return transpose(a, (2, 0, 1), alpha=alpha, add=add, beta=beta, conj=conj)

        shapes = (2, 3, 4), (4, 1, 1), (2, 3), ()
        a, alpha, add, beta = inputs = [draw(*shape, dtype=dtype, grad=True) for shape in shapes]
        t = a.permute(2, 0, 1)
        torch.testing.assert_close(axpby(*inputs), alpha * (t.conj() if conj else t) + beta * add)
        check_derivatives(axpby, *inputs)

    def test_a_symmetric_sum_and_scalars(self, draw, dtype):
        m = draw(3, 3, dtype=dtype, grad=True)
        check_derivatives(lambda m: transpose(m, alpha=2 - 1j, add=m, beta=0.5, conj=True), m)

    @pytest.mark.parametrize("scalar", [2, 2.2, 0, np.float64(0.5), 1 + 1j], ids=repr)
    def test_scalars(self, draw, dtype, scalar):
        check_derivatives(lambda x: power(x, scalar), draw(3, dtype=dtype, grad=True))
        check_derivatives(lambda y: power(scalar + 1, y), draw(3, dtype=dtype, grad=True))

    def test_a_real_operand_beside_it(self, draw, dtype):
        check_derivatives(power, draw(3, grad=True), draw(3, dtype=dtype, grad=True))
        check_derivatives(lambda x: power(x, [1, 2, 3]), draw(3, dtype=dtype, grad=True))

    def test_the_copies(self, draw, dtype):
        x = draw(2, 3, 4, dtype=dtype, grad=True)
        check_derivatives(lambda a: transpose(a, (1, -1, 0), dtype=torch.complex128), x)
        for function in (cupyops.matrix_transpose, cupyops.asfortranarray, cupyops.permute_dims):
            check_derivatives(function, x)
        check_derivatives(lambda a: cupyops.ascontiguousarray(a[:, ::2]), x)
        check_derivatives(lambda a: power.outer(a[0, 0], a[1]), x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.complex64])
def test_zeros_and_other_edges_are_as_torch_pows(device, dtype):
    bases = [0, 1, 2.5, -2] + ([] if dtype.is_complex else [-0.0, torch.inf, -torch.inf, torch.nan])
    exponents = [0, 1, 2, 3, 0.5, 2.5] + (
        [] if dtype.is_complex else [-1, -0.5, torch.inf, torch.nan]
    )
    pairs = torch.tensor(list(itertools.product(bases, exponents)), dtype=dtype, device=device)

    def gradients(function):
        x, y = (column.clone().requires_grad_() for column in pairs.T)
        return torch.stack(torch.autograd.grad(function(x, y), (x, y), torch.full_like(x, 3)))

    ours, theirs = gradients(power), gradients(torch.pow)
    if dtype.is_complex:  # whose 0**0 and 0**-0.5 differ from NumPy's on some devices
        ours, theirs = (g[:, (pairs[:, 0] != 0) | (pairs[:, 1].real > 1)] for g in (ours, theirs))
    torch.testing.assert_close(ours, theirs, equal_nan=True, rtol=4e-3, atol=1e-5)


def test_gradients_have_each_operands_shape_and_dtype(draw):
    x, y = draw(3, 4, dtype=torch.float16, grad=True), draw(4, dtype=torch.float32, grad=True)
    result = cupyops.float_power(transpose(x, dtype="f4").T, y)
    assert result.dtype == torch.float64
    ours = torch.autograd.grad(result.sum(), (x, y))
    torch.testing.assert_close(ours, torch.autograd.grad(torch.float_power(x, y).sum(), (x, y)))
    assert not transpose(x, dtype=torch.int32).requires_grad


@pytest.mark.parametrize("layout", ["flat", "transposed"])
def test_the_backward_pass_is_one_accurate_launch(draw, layout, launches, request):
    x, y = (draw(150, 150, dtype=torch.float32, grad=True) for _ in range(2))
    weight = draw(150, 150, dtype=torch.float32)
    weight = weight.T if layout == "transposed" else weight
    ours = torch.autograd.grad(power(x, y), (x, y), weight)
    wanted = torch.autograd.grad(x.double() ** y.double(), (x, y), weight.double())
    torch.testing.assert_close(ours, wanted, rtol=4e-7, atol=0)
    on_host = request.node.callspec.params["device"] == "cpu"
    assert list(map(operation_of, launches)) == ([] if on_host else ["power", "power_partials"])


@pytest.mark.parametrize("device", ["kernels"], indirect=True)
@pytest.mark.parametrize("grad", [False, True])
def test_correct_rounding_reaches_the_kernel(device, grad):
    whole = range(208_065, 209_065)  # half of whose cubes are ties
    x = torch.tensor(whole, dtype=torch.float64, device=device, requires_grad=grad)
    assert power(x, 3, rounding="correct").tolist() == [float(n**3) for n in whole]


def test_a_tangent_is_not_dropped(device):
    with forward_ad.dual_level():
        primal = torch.tensor([0.0, 3.0], device=device)
        for _ in range(3):  # so that its like is known already
            power(primal, 2)
        d = forward_ad.make_dual(primal, torch.ones_like(primal))
        assert forward_ad.unpack_dual(power(d, 2) + d).tangent.tolist() == [1, 7]
        with pytest.raises(RuntimeError, match="gradient"):
            power.reduce(d)


@pytest.mark.parametrize("beta", [None, 1])
def test_a_tangent_is_the_results_own(draw, beta):
    with forward_ad.dual_level():
        b = forward_ad.make_dual(draw(3, 3), torch.ones_like(draw(3, 3)))
        y = transpose(draw(3, 3), add=b, beta=beta)
        y *= 2
        assert forward_ad.unpack_dual(y + b).tangent.unique().tolist() == [3]


def test_derivatives_of_narrow_arithmetic_are_wide_too(draw):
    def scaled(a, add):
        return transpose(a, alpha=5e-4, add=add, beta=1e-4, dtype=torch.float32)

    narrow = tuple((2 + 0 * draw(2, 2)).to(torch.float8_e5m2) for _ in range(2))
    for found in torch.func.jvp(scaled, narrow, narrow):
        torch.testing.assert_close(found, torch.full_like(found, 1.2e-3), rtol=1e-6, atol=0)


def composed(pow_, x, y):
    return (pow_(x, y) * pow_(2.0, x) * pow_(y, 3)).sum()


@pytest.mark.parametrize(
    "modes",
    [*itertools.product(["jacfwd", "jacrev"], repeat=2), ("jacrev", "jacfwd", "jacfwd")],
    ids=str,
)
def test_torch_func_to_any_order(draw, modes):
    def derivative(pow_):
        function = lambda both: composed(pow_, both[:2], both[2:])  # noqa: E731
        for mode in modes:
            function = getattr(torch.func, mode)(function)
        return function

    point = draw(4)
    torch.testing.assert_close(derivative(power)(point), derivative(torch.pow)(point))


@pytest.mark.parametrize("dims", [(0, 0), (1, None), (None, 0)], ids=str)
def test_vmap(draw, dims):
    x, y = draw(3, 3, 2), draw(3, 2) if dims[1] == 0 else draw(4, 1, 2)
    ours = torch.vmap(lambda a, b: transpose(power(a, b), dtype="f4"), dims)(x, y)
    wanted = torch.vmap(torch.pow, dims)(x, y)
    torch.testing.assert_close(ours, wanted.permute(0, *range(wanted.ndim - 1, 0, -1)).float())
    per_sample = [
        torch.vmap(torch.func.grad(lambda a, b, f=f: f(a, b).sum()), dims)(x, y)
        for f in (power, torch.pow)
    ]
    torch.testing.assert_close(*per_sample)


def test_vmap_with_out(draw):
    def square_into(out, x):
        transpose(x, out=out)
        power(out, 2, out=out)
        cupyops.copyto(out[0], 0)
        return out

    x, out = draw(2, 4, 3), draw(4, 3, 2)
    torch.vmap(square_into, (0, 1))(out, x)
    assert torch.equal(out[:, 1:], (x * x).permute(1, 2, 0)[:, 1:])
    assert not out[:, 0].any()
    with pytest.raises(RuntimeError, match="must be batched"):
        torch.vmap(lambda a: power(a, 2, out=out[0, 0]))(draw(5, 2))


def test_out_with_a_gradient_raises(draw):
    x, plain = draw(3, grad=True), draw(3)
    for call in (
        lambda: power(x, 2, out=plain),
        lambda: power(plain, 2, out=x),
        lambda: power(x, 2, where=plain > 1),
        lambda: transpose(x, out=plain),
        lambda: cupyops.copyto(plain, x),
        lambda: power.reduce(x),
        lambda: power.at(x, [0], 2),
        lambda: cupyops.asarray(x),
    ):
        with pytest.raises(RuntimeError, match="detach"):
            call()
    with torch.no_grad():
        assert power(plain, 2, out=x) is x


def test_a_write_into_a_saved_tensor_is_seen(draw):
    x, y = draw(3, grad=True), draw(3)
    result = power(x, y)
    power(y, 2, out=cupyops.ascontiguousarray(y))
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        result.sum().backward()


def test_the_operators_pass_opcheck(draw):
    power(draw(1, grad=True), 2)
    ops, options = torch.ops.cupyops, ("same_kind", "K", None, "faithful", True, False, None)
    x, y = draw(4, 3, grad=True), draw(4, 1, grad=True)
    for operator, arguments in [
        (ops.power, (x.T, None, y.T, None, *options)),
        (ops.power, (None, 2.5, x, None, *options)),
        (ops.slopes, (draw(4, 3, grad=True), x, None, y, None, True, True)),
        (ops.derivative, (draw(4, 3, grad=True), x, y, 2, 1)),
        (ops.copy_out_functional, (draw(4, 3), y.detach(), None, None, "safe")),
        (ops.transpose, (x, [1, 0], torch.float32, None)),
        (ops.power_out, (draw(4, 3), x.detach() > 1, None, x.detach(), None, None, 2, *options)),
        (ops.transpose_out, (draw(3, 4), x.detach(), [1, 0], None, None)),
        (ops.copy_out, (draw(4, 3), y.detach(), None, None, "safe")),
    ]:
        torch.library.opcheck(operator, arguments)


def model(x, p):
    planes = transpose(x, (0, -1, 1), dtype=np.float64)
    pooled = power(power(planes, p).mean(-1), 1 / p)
    return cupyops.ascontiguousarray(
        cupyops.matrix_transpose(power(pooled, 2.5, dtype="f4"), copy=False)
    )


@pytest.mark.parametrize("dynamic", [False, True])
def test_compile(draw, dynamic):
    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    p = draw(grad=True)
    for batch in (4, 7):
        x = draw(batch, 5, 3, dtype=torch.float32, grad=True)
        with torch._dynamo.config.patch(error_on_recompile=dynamic):
            results = [function(x, p) for function in (compiled, model)]
        assert torch.equal(*results)
        torch.testing.assert_close(*(torch.autograd.grad(r.sum(), (x, p)) for r in results))


def test_compile_with_out_numpy_operands_and_torch_func(draw):
    def work(x, out):
        power(x, np.float32(3), out=out, where=[True, False, True])
        cupyops.copyto(out[0], 0.5)
        transpose(out[1], out=out[2], dtype=np.dtype("f8"))
        return torch.func.grad(lambda a: power(a, a).sum())(x), power.outer(x[0], x[1])

    x, outs = draw(3, 3), [draw(3, 3).zero_() for _ in range(2)]
    compiled = torch.compile(work, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(x, outs[0]), work(x, outs[1]))
    assert torch.equal(*outs)


def test_what_cannot_be_traced_runs_between_graphs(draw):
    def work(x):
        return power.reduce(x + 1, dtype="f4") + 1, power(other, 2, dtype="f4")

    x, other = draw(2, 3), gpu([3.0])
    reduced, squared = torch.compile(work, backend="aot_eager")(x)
    assert torch.equal(reduced, work(x)[0])
    assert (squared.dtype, squared.get().tolist()) == ("f4", [9])


FIRST_CALL = """
import torch, cupyops
x = torch.full((200, 300), 3.0, device="{device}", requires_grad=True)
model = lambda a: cupyops.power(cupyops.transpose(a), 2) + 1
step = torch.compile(model, fullgraph=True, {options})
for _ in range(4):
    x.grad = None
    result = step(x)
    result.sum().backward()
print(result.unique().tolist(), x.grad.unique().tolist())
"""


@pytest.mark.parametrize(
    ("place", "options"),
    [
        ("cpu", "backend='aot_eager'"),
        pytest.param("cuda", "dynamic=True", marks=pytest.mark.gpu),
        pytest.param("cuda", "mode='reduce-overhead'", marks=pytest.mark.gpu),
    ],
)
def test_the_first_call_of_a_process_is_compiled(place, options):
    done = python("-c", FIRST_CALL.format(device=place, options=options))
    assert done.stdout == "[10.0] [6.0]\n", done.stderr
    assert "skipping cudagraphs" not in done.stderr


@pytest.mark.parametrize("strict", [False, True])
def test_export(draw, strict):
    class Pooling(torch.nn.Module):
        def forward(self, x, p):
            return model(x, p)

    p, batch = draw(), {0: torch.export.Dim("batch", min=2)}
    program = torch.export.export(
        Pooling(), (draw(4, 5, 3), p), dynamic_shapes=(batch, None), strict=strict
    )
    saved = io.BytesIO()
    torch.export.save(program, saved)
    x = draw(6, 5, 3)
    assert torch.equal(torch.export.load(saved).module()(x, p), model(x, p))


@pytest.mark.parametrize("tracer", ["jit.trace", "make_fx"])
def test_tracers_record_the_call(device, tracer):
    from torch.fx.experimental.proxy_tensor import make_fx

    def work(a):
        return power(a, 2) + power(a, 0, out=torch.zeros_like(a))

    ones = torch.ones(3, device=device)
    for _ in range(3):  # so that its like is known already
        work(ones)
    traced = torch.jit.trace(work, ones) if tracer == "jit.trace" else make_fx(work)(ones)
    assert traced(3 * ones).tolist() == [10] * 3


def test_results_are_ordinary_tensors(draw):
    x = draw(2, 3)
    for result in (power(x, 2), transpose(x), power.reduce(x), cupyops.ascontiguousarray(x.T)):
        assert result.resize_(100).shape == (100,)
    assert cupyops.ascontiguousarray(x) is x
    assert (
        power(x, 2, dtype=torch.float16).dtype
        == transpose(x, dtype=torch.float16).dtype
        == torch.float16
    )
    assert power(x.T, 2).stride() == x.T.stride()
    assert power(x, 10**30).isinf().any()


def test_promotion_stays_numpys_under_autocast(draw, device):
    x = draw(3, dtype=torch.bfloat16)
    with torch.autocast(device, torch.bfloat16):
        assert power(x, 2.5).dtype == torch.bfloat16
        assert power(x.float(), x.long()).dtype == torch.float64


def test_a_plain_subclass_is_kept(draw):
    class Tagged(torch.Tensor):
        pass

    x = draw(2, 3)
    for _ in range(2):
        assert (
            type(power(x.as_subclass(Tagged), 2))
            is type(transpose(x.as_subclass(Tagged)))
            is Tagged
        )
        assert type(power(x, 2)) is type(power(torch.nn.Parameter(x), 2)) is torch.Tensor


def test_wrapper_subclasses_are_served_or_refused_by_name(draw):
    from torch._subclasses import FakeTensorMode

    class Wrapper(torch.Tensor):
        def __new__(cls, inner):
            wrapper = cls._make_wrapper_subclass(
                cls, inner.shape, dtype=inner.dtype, device=inner.device
            )
            wrapper.inner = inner
            return wrapper

        @classmethod
        def __torch_dispatch__(cls, operator, types, arguments, keywords=None):
            return cls(operator(*(getattr(x, "inner", x) for x in arguments), **(keywords or {})))

    x = draw(4, 3)
    assert torch.equal(power(Wrapper(x)[1:], 2).inner, x[1:] * x[1:])
    assert transpose(x.to("meta")).shape == (3, 4)
    fake = FakeTensorMode().from_tensor(x)
    assert transpose(power(fake[1:], 2)).shape == (3, 3)
    for tensor in (Wrapper(x)[1:], fake):
        for function in (cupyops.asarray, power.reduce):
            with pytest.raises(TypeError, match=type(tensor).__name__):
                function(tensor)


def test_a_tensor_whose_memory_was_taken_away_is_refused(draw):
    x = draw(3)
    for _ in range(3):
        power(x, 2)
    x.untyped_storage().resize_(0)
    with pytest.raises(TypeError, match="no memory"):
        power(x, 2)


def test_a_repeated_call_sees_whatever_has_changed(draw):
    x, y = draw(4, 4), draw(4, 4)
    shifted, leaf = draw(17)[1:].reshape(4, 4), draw(4, 4, grad=True)
    for base, exponent in [
        (x, y),
        (x, x),
        (x, y.T),
        (x.reshape(2, 8), y.reshape(2, 8)),
        (shifted, y),
        (x, 2),
        (x, 2.5),
        (x.float(), y),
    ] * 2:
        for _ in range(3):
            torch.testing.assert_close(power(base, exponent), base**exponent)
    assert power(x, y, out=shifted) is shifted
    with torch.no_grad():
        assert not any(power(leaf, 3).requires_grad for _ in range(3))
    assert power(leaf, 3).requires_grad


def test_tensors_of_one_size_are_told_apart(draw):
    z = draw(4, 4, dtype=torch.complex64)
    views = [
        z,
        z.T,
        z.conj(),
        z.reshape(2, 8),
        z.real,
        z.conj().imag,
        z.imag,
        z.view(torch.float64),
    ]
    for view in [*views, *(z.reshape(shape) for shape in [(16,), (8, 2), (1, 16)])] * 2:
        assert torch.equal(transpose(view), view.permute(*reversed(range(view.ndim))))


@pytest.mark.gpu
def test_record_stream_protects_a_result():
    x, side = torch.full((1 << 20,), 3.0, device="cuda"), torch.cuda.Stream()
    result = power(x, 2)
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        copy = result.clone()
        torch.cuda._sleep(400_000_000)
        copy.copy_(result)
    result.record_stream(side)
    del result
    others = [power(x, 1) for _ in range(3)]
    torch.cuda.synchronize()
    assert (copy.unique().tolist(), len(others)) == ([9], 3)


class TestAxpby:
    def test_vmap_over_any_argument(self, draw):
        def axpby(a, alpha, add, beta):
            return transpose(a, alpha=alpha, add=add, beta=beta)

        batches = draw(5, 2, 3), draw(5, 3, 1), draw(5, 2), draw(5)
        for dims in list(itertools.product([0, None], repeat=4))[:-1]:
            inputs = [x[0] if dim is None else x for x, dim in zip(batches, dims)]
            wanted = torch.vmap(lambda a, x, y, z: x * a.T + z * y, dims)(*inputs)
            torch.testing.assert_close(torch.vmap(axpby, dims)(*inputs), wanted)

    def test_compiled_with_a_gradient(self, draw):
        def axpby(a, scale):
            return transpose(a, alpha=scale, add=a, beta=0.5, dtype=torch.float32)

        a, scale = draw(4, 4, grad=True), draw(4, grad=True)
        result = torch.compile(axpby, fullgraph=True, backend="aot_eager")(a, scale)
        wanted = (scale * a.T + 0.5 * a).float()
        assert torch.equal(result, wanted)
        got, expected = (torch.autograd.grad(y.sum(), (a, scale)) for y in (result, wanted))
        torch.testing.assert_close(got, expected)

    def test_into_out_and_to_float8(self, draw):
        a, b = draw(3, 4, dtype=torch.float32), draw(4, 3, dtype=torch.float32)
        wanted = 2 * a.T + 0.5 * b
        assert transpose(a, out=b, alpha=2, add=b, beta=0.5) is b
        assert torch.equal(b, wanted)
        cast = transpose(a.requires_grad_(), alpha=8.0, dtype=torch.float8_e4m3fn)
        assert torch.equal(cast.float(), (8 * a.T).to(torch.float8_e4m3fn).float())
        assert torch.equal(torch.autograd.grad(cast.float().sum(), a)[0], torch.full_like(a, 8))
        with pytest.raises(RuntimeError, match="cannot be differentiated"):
            transpose(a, out=b, alpha=2)


@pytest.mark.parametrize("compiles", [False, True])
def test_where_with_no_out_gives_zeros_elsewhere(compiles):
    def squares(x):
        return cupyops.power(x, 2, where=x > 4)

    function = torch.compile(squares, fullgraph=True, backend="eager") if compiles else squares
    x = torch.arange(9.0)
    with warnings.catch_warnings(action="ignore"):
        cupyops.power(x, 2)
        assert torch.equal(function(x), torch.where(x > 4, x * x, 0))
