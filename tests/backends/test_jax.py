"""cupyops as primitives of JAX: on the CPU always, and on the GPU where there is one."""

import itertools
from functools import partial

import numpy as np
import pytest

import cupyops
from cupyops import power, transpose

from ..conftest import EMULATED
from ..helpers import assert_same, gpu, host, numbers, python

jax = pytest.importorskip("jax")
jnp = jax.numpy


@pytest.fixture(params=["cpu", "kernels"])
def place(request, monkeypatch):
    """With no GPU, the kernels' turn has XLA's CPU buffers pass for a GPU's, on the emulator."""
    platform = "cuda" if request.param == "kernels" and not EMULATED else "cpu"
    if request.param == "kernels" and EMULATED:
        from cupyops._backends.jax import callbacks

        call = callbacks.call
        monkeypatch.setattr(callbacks, "stream_of", lambda context: 0)
        monkeypatch.setattr(callbacks, "call", lambda *given: call(*given[:5], True))
    jax.clear_caches()
    with jax.default_device(jax.devices(platform)[0]):
        yield jnp.asarray


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "complex64"])
def test_jit_has_the_bits_of_a_plain_call(place, dtype, launches, request):
    def work(x, y, scalar):
        return transpose(power(power(x, y), scalar), (2, 0, 1))

    values = numbers((40, 30, 20), jnp.dtype(dtype), 0.5, 2)
    result = np.asarray(jax.jit(work)(place(values), place(values[0]), 2.25))
    on_host = request.node.callspec.params["place"] == "cpu"
    assert len(launches) == (0 if on_host else 3)
    plain = np.array if on_host else gpu
    assert_same(work(plain(values), plain(values[0]), 2.25), result)


def test_other_operands_and_functions_under_jit(place):
    def work(x):
        planes = cupyops.ascontiguousarray(cupyops.matrix_transpose(x), "f2")
        squares = power.outer(x[0], np.float32([2, 1]))
        return planes, squares, power([2, 3, 4], x, dtype="f4"), power(x[:0], 2)

    values = np.arange(6, dtype="f4").reshape(2, 3)
    for got, wanted in zip(jax.jit(work)(place(values)), work(values)):
        assert_same(np.asarray(got), wanted)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("dtype", ["f8", "c16"])
@pytest.mark.parametrize(
    "function",
    [
        power,
        lambda x, y: power(x, 2.5) * power(3, y) * power(y, 2),
        lambda x, y: power(x.real, y),
        lambda x, y: transpose(x * y, dtype="c16"),
    ],
    ids=["arrays", "scalars", "a real base", "transpose"],
)
def test_derivatives_to_second_order(place, dtype, function):
    from jax.test_util import check_grads

    phase = 1 + 0.3j if dtype == "c16" else 1
    inputs = [place(numbers(shape, dtype, 0.5, 1.5) * phase) for shape in ((3, 2), (2,))]
    check_grads(jax.jit(function), inputs, order=2)


@pytest.mark.parametrize("argument", [0, 1])
def test_zeros_are_as_jaxs_pows(place, argument):
    pairs = itertools.product([0, 1, 2.5, -2], [0, 1, 2, 0.5, -1])
    x, y = place(np.array(list(pairs), "f4").T)
    ours, theirs = (jax.vmap(jax.grad(f, argument))(x, y) for f in (power, jnp.power))
    np.testing.assert_allclose(ours, theirs, 1e-6)
    for scalar in (0, 0.0, 2):
        ours, theirs = (
            jax.grad(lambda a, f=f, s=scalar: f(a, s))(x[0]) for f in (power, jnp.power)
        )
        np.testing.assert_equal(float(ours), float(theirs))


def test_gradients_have_each_operands_shape_and_dtype(place):
    x, y = place(numbers((3, 4), "f2")), place(numbers(3))
    ours = jax.grad(lambda a, b: power(transpose(a, dtype="f4"), b).sum(), (0, 1))(x, y)
    theirs = jax.grad(lambda a, b: (a.T.astype("f4") ** b).sum(), (0, 1))(x, y)
    for got, wanted in zip(ours, theirs):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(got, wanted, 2e-3)
    assert (
        jax.grad(lambda b: (transpose(b, dtype="i4") * b).sum())(y).tolist()
        == y.astype(int).tolist()
    )


@pytest.mark.parametrize("axes", [(0, 0), (1, None), (None, 0)], ids=str)
def test_vmap(place, axes):
    x, y = place(numbers((3, 3, 2))), place(numbers((3, 2) if axes[1] == 0 else (4, 1, 2)))
    ours = jax.vmap(lambda a, b: transpose(power(a, b)), axes)(x, y)
    np.testing.assert_allclose(ours, jax.vmap(lambda a, b: (a**b).T, axes)(x, y), 1e-6)


SHARDED = """
import os
os.environ["JAX_PLATFORMS"] = "cpu"
import jax, numpy as np, cupyops
from jax import P
jax.config.update("jax_num_cpu_devices", 4)
mesh = jax.make_mesh((4,), ("rows",))
jax.set_mesh(mesh)
x = jax.device_put(np.linspace(1, 2, 24, dtype="f4").reshape(8, 3), P("rows"))
p = jax.device_put(np.float32([2, 3, 0.5]), P())

def loss(power, transpose, sharded):
    work = lambda a, b: transpose(power(a, b))
    if sharded:
        work = jax.shard_map(work, in_specs=(P("rows"), P()), out_specs=P(None, "rows"))
    return jax.jit(jax.value_and_grad(lambda a, b: (work(a, b) ** 2).sum(), (0, 1)))(x, p)

wanted = jax.tree.leaves(loss(jax.numpy.power, jax.numpy.transpose, True))
for sharded in (True, False):
    got = jax.tree.leaves(loss(cupyops.power, cupyops.transpose, sharded))
    print(all(np.allclose(*pair) for pair in zip(got, wanted)))

def blend_gradients(blend):
    specs = {"in_specs": (P("rows"), P(), P()), "out_specs": P(None, "rows")}
    loss = lambda *given: (jax.shard_map(blend, **specs)(*given) ** 2).sum()
    return jax.jit(jax.grad(loss, (0, 1, 2)))(x, p[:, None], p[0])

got = blend_gradients(lambda a, b, c: cupyops.transpose(a, alpha=c, add=b, beta=c))
wanted = blend_gradients(lambda a, b, c: c * a.T + c * b)
print(all(np.allclose(*pair) for pair in zip(got, wanted)))
got = blend_gradients(lambda a, b, c: cupyops.transpose(a, add=b))
wanted = blend_gradients(lambda a, b, c: a.T + b)
print(all(np.allclose(*pair) for pair in zip(got, wanted)))
print(np.array_equal(cupyops.transpose(x), np.asarray(x).T))
"""


def test_shard_map_and_sharded_arrays():
    done = python("-c", SHARDED)
    assert done.stdout == "True\n" * 5, done.stderr


def test_shard_map_runs_the_kernels(place):
    x = place(numbers((4, 3)))
    mesh = jax.make_mesh((1,), ("rows",), (jax.sharding.AxisType.Auto,), devices=list(x.devices()))
    square = jax.shard_map(
        lambda a: power(a, 2), mesh=mesh, in_specs=jax.P("rows"), out_specs=jax.P("rows")
    )
    assert_same(np.asarray(jax.jit(square)(x)), np.asarray(x * x))


def test_a_loop_replays_the_kernels(place):
    def step(_, x):
        for _ in range(3):
            x = power(transpose(x), -1)
        return x

    values = 2 ** numbers((150, 150), "i4", 0, 9).astype("f4")
    looped = jax.jit(lambda x: jax.lax.fori_loop(0, 3, step, x))
    for scale in (1, 2, 4):
        assert_same(np.asarray(looped(place(scale * values))), 1 / (scale * values).T)


@pytest.mark.parametrize(
    "call",
    [
        lambda k: power(k, 2),
        transpose,
        power.reduce,
        cupyops.asarray,
        lambda k: cupyops.copyto(gpu(np.zeros(k.shape, "f4")), k),
    ],
)
@pytest.mark.filterwarnings("error:Some donated")
def test_an_operand_can_be_donated_at_once(place, call):
    step, k = jax.jit(lambda k: k + 1, donate_argnums=0), place(np.ones((2, 1 << 20), "f4")) + 0
    for _ in range(3):
        kept = call(k)
        k, old = step(k), k
        assert old.is_deleted()
    assert (float(k[0, 0]), kept is None or kept.size > 0) == (4, True)


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["eager", "jit"])
@pytest.mark.parametrize(
    "call",
    [
        lambda n: power(n, 30, dtype=np.int64),
        lambda n: power(n, np.float32(0.5)),
        lambda n: transpose(n, alpha=0.5, add=n.astype("f4")),
        lambda n: cupyops.float_power(n, 2),
        lambda n: transpose(n, dtype="f8"),
    ],
)
def test_a_result_is_never_narrowed(place, transform, call):
    with pytest.raises(TypeError, match="x64"):
        transform(call)(place([3]))


either_way = pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["eager", "jit"])


@either_way
@pytest.mark.parametrize(
    ("dtype", "call", "wanted"),
    [
        ("f2", lambda x: power(x, jnp.asarray(2.0)), np.float16(9)),
        ("f2", lambda x: power(jnp.full((1, 1), 2.0), x), np.float16(8)),
        ("u1", lambda x: power(x, jnp.asarray(2)), np.uint8(9)),
        ("i4", lambda x: power(x, 2.0), np.float32(9)),
        ("i4", lambda x: power(x, 2 + 0j), np.complex64(9)),
        ("?", lambda x: power(x, 2), np.int32(1)),
        ("f2", lambda x: power(jnp.full((1, 1), 2.0), 3), np.float32(8)),
        ("u1", lambda x: transpose(x, alpha=0.5), np.float32(1.5)),
        ("i4", lambda x: transpose(x, alpha=2, add=x, beta=0.5), np.float32(7.5)),
        ("f2", lambda x: transpose(x, alpha=jnp.asarray(0.5)), np.float16(1.5)),
        ("f2", lambda x: transpose(jnp.full((1, 1), 2.0), add=x), np.float16(5)),
        ("u1", lambda x: transpose(x, alpha=100, dtype="f4"), np.float32(300)),
        ("u1", lambda x: transpose(x, alpha=100, add=x.astype("f4")), np.float32(47)),
    ],
)
def test_weak_arrays_count_as_python_scalars(place, transform, dtype, call, wanted):
    result = transform(call)(place(np.full((1, 1), 3, dtype)))
    assert_same(np.asarray(result), np.full((1, 1), wanted))


def test_weak_arrays_beside_out():
    with jax.default_device(jax.devices("cpu")[0]):
        two, out = jnp.asarray(2), np.zeros(1, "u1")
    assert power(np.uint8([3]), two, out=out).tolist() == [9]
    cupyops.copyto(out, two)
    assert out.tolist() == [2]


def test_a_gradient_at_a_python_scalar(place):
    assert_same(np.asarray(jax.grad(lambda x: power(x, 3))(2.0)), np.float32(12))
    with jax.enable_x64():
        assert power(place(np.int32([3])), 0.5).dtype == np.float64


def test_subnormals_are_kept_inside_jit(place):
    tiny = place(np.float32([2**-70, 2**-140]))
    assert np.asarray(jax.jit(power)(tiny, place(np.float32([2, 1])))).tolist() == [2**-140] * 2
    moved = jax.jit(lambda x: transpose(x, alpha=2.0))(tiny)
    assert np.asarray(moved).tolist() == [2**-69, 2**-139]


def test_integer_exponents(place):
    n = place([3, -1])
    with pytest.raises(TypeError, match="check=False"):
        jax.jit(power)(n, n)
    assert jax.jit(partial(power, check=False))(n, n).tolist() == [27, -1]
    assert jax.jit(lambda a: power(a, 3))(n).tolist() == [27, -1]
    for call in (
        lambda a: power(a, n),
        jax.jit(lambda a: power(a, n)),
        jax.jit(lambda a: power(a, -1)),
    ):
        with pytest.raises(ValueError, match="negative integer powers"):
            call(n)


@pytest.mark.parametrize(
    "call",
    [
        power.reduce,
        cupyops.asarray,
        lambda x: power(x, 2, where=x > 0),
        lambda x: power(x, 2, out=np.zeros(2, "f4")),
        lambda x: power(x, gpu([1, 2], "f4")),
    ],
)
def test_what_cannot_be_traced_says_what_can(call):
    with pytest.raises(TypeError, match="JAX can trace"):
        jax.jit(call)(jnp.ones(2))


@pytest.mark.parametrize("name", ["int4", "float4_e2m1fn", "float8_e4m3fn", "bool"])
def test_narrow_dtypes_under_jit(place, name):
    values = np.arange(6, dtype="f4").reshape(2, 3).astype(jnp.dtype(name))
    assert np.asarray(jax.jit(transpose)(place(values))).tobytes() == values.T.tobytes()


def test_host_arrays_stream_from_inside_jit():
    values = numbers(100)
    with jax.default_device(jax.devices("cpu")[0]):
        correct = partial(power, rounding="correct")
        result = jax.jit(lambda x: correct(x, 2.2, device="cuda"))(values)
        assert_same(np.asarray(result), host(correct(gpu(values), 2.2)))
        with pytest.raises(ValueError, match="device="):
            jax.jit(lambda x: correct(x, 2.2))(values)


class TestBlends:
    @staticmethod
    def ours(a, alpha, add, beta):
        return transpose(a, (2, 0, 1), alpha=alpha, add=add, beta=beta, conj=True)

    @staticmethod
    def theirs(a, alpha, add, beta):
        return alpha * a.transpose(2, 0, 1).conj() + beta * add

    @pytest.fixture
    def inputs(self, place):
        a, *terms = (numbers(x, seed=i) for i, x in enumerate([(2, 3, 4), (4, 1, 1), (2, 3), ()]))
        return [place(x) for x in ((a + 1j / a).astype("c8"), *terms)]

    def test_two_orders_of_gradients(self, inputs):
        def derivatives(blend):
            def loss(*arguments):
                return (abs(blend(*arguments) + 1j) ** 2).sum()

            mixed = jax.jacfwd(jax.grad(loss, 1), 3)
            return jax.jit(jax.grad(loss, (0, 1, 2, 3)))(*inputs), mixed(*inputs)

        for got, wanted in zip(
            *(jax.tree.leaves(derivatives(f)) for f in (self.ours, self.theirs))
        ):
            np.testing.assert_allclose(got, wanted, 1e-4)

    @pytest.mark.parametrize("linear", [(0, 2), (1, 2), (0, 3)], ids=str)
    def test_linear_transpose(self, inputs, linear):
        def transposed(blend):
            def function(*changed):
                return blend(*(dict(enumerate(inputs)) | dict(zip(linear, changed))).values())

            return jax.linear_transpose(function, *(inputs[i] for i in linear))(blend(*inputs))

        for got, wanted in zip(transposed(self.ours), transposed(self.theirs), strict=True):
            np.testing.assert_allclose(got, wanted, 1e-5)
        m = inputs[2]
        (back,) = jax.linear_transpose(lambda a: transpose(a, alpha=2.0), m)(m.T)
        assert_same(np.asarray(back), np.asarray(2 * m))

    @pytest.mark.parametrize("batched", range(4))
    def test_vmap(self, inputs, batched):
        inputs[batched] = jnp.stack([inputs[batched], 2 * inputs[batched]], -1)
        dims = [-1 if place == batched else None for place in range(4)]
        got, wanted = (jax.vmap(f, dims)(*inputs) for f in (self.ours, self.theirs))
        np.testing.assert_allclose(got, wanted, 1e-5)

    def test_traced_scalars_stay_weak_and_a_zero_beta_hides_add(self, place):
        x, poison = numbers((3, 4), "f2"), place(np.full((4, 3), np.nan, "f2"))
        blend = jax.jit(lambda x, alpha, beta: transpose(x, alpha=alpha, add=poison, beta=beta))
        assert_same(np.asarray(blend(place(x), 0.1, 0.0)), 0.1 * x.T)
