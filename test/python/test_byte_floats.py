"""8-bit floats and `bitcast`, against PyTorch's bits."""

import pytest

torch = pytest.importorskip("torch")

from compiling import compiled, fresh, kept, placed  # noqa: E402, F401

import solder  # noqa: E402

FORMATS = [torch.float8_e4m3fn, torch.float8_e5m2]


def ours(dtype):
    return getattr(solder, str(dtype).removeprefix("torch."))


def converted(x, dtype, device):
    result = solder.astype(solder.asarray(x, device=device), ours(dtype))
    return torch.from_dlpack(solder.asarray(result, device="cpu"))


def every(dtype):
    return (
        torch.arange(256**dtype.itemsize)
        .to([torch.uint8, torch.int16][dtype.itemsize - 1])
        .view(dtype)
    )


def assert_same(actual, expected):
    assert actual.dtype == expected.dtype
    actual, expected = actual.double(), expected.double()
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
    assert (actual.signbit() == expected.signbit())[~expected.isnan()].all()


@pytest.mark.parametrize("narrow", FORMATS)
@pytest.mark.parametrize("wide", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_every_value_widens(narrow, wide, any_device):
    assert_same(converted(every(narrow), wide, any_device), every(narrow).to(wide))


@pytest.mark.parametrize("narrow", FORMATS)
@pytest.mark.parametrize("source", [torch.bfloat16, torch.float16, *FORMATS])
def test_every_value_narrows(narrow, source, any_device):
    assert_same(converted(every(source), narrow, any_device), every(source).float().to(narrow))


@pytest.mark.parametrize("narrow", FORMATS)
@pytest.mark.parametrize("wide", [torch.float32, torch.float64])
def test_the_neighbours_of_every_tie_have_pytorchs_bits(narrow, wide, any_device):
    ties = every(torch.bfloat16).to(wide)
    x = torch.cat([ties, ties.nextafter(ties * 2), ties.nextafter(ties / 2)])[:-1]
    assert converted(x, narrow, any_device).view(torch.uint8).equal(x.to(narrow).view(torch.uint8))


@pytest.mark.parametrize("narrow", FORMATS)
def test_the_host_reads_every_value(narrow):
    x = solder.asarray(every(narrow))
    assert_same(torch.tensor(x.tolist()), every(narrow).float())


@pytest.mark.parametrize("number", [465, float("inf")])
def test_a_number_that_would_become_nan_is_refused(number):
    with pytest.raises(solder.Error, match="overflows f8e4m3"):
        solder.full([2], number, dtype=solder.float8_e4m3fn)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, *FORMATS])
def test_a_bitcast_keeps_the_bits_of_every_nan(dtype, any_device):
    whole = torch.int16 if dtype.itemsize == 2 else torch.uint8
    x = solder.asarray(every(dtype), device=any_device)
    bits = solder.bitcast(solder.concat([x[7:], x[:7]]), ours(whole))
    back = solder.bitcast(bits, x.dtype)
    for result in (bits, back):
        assert (
            torch.from_dlpack(solder.asarray(result, device="cpu"))
            .view(whole)
            .equal(every(whole).roll(-7))
        )


@pytest.mark.parametrize("dtype", [solder.int16, solder.bool])
def test_a_bitcast_keeps_the_width(dtype):
    with pytest.raises(solder.Error, match="equally wide, and not bool"):
        solder.bitcast(solder.full([2], 1, dtype=solder.uint8), dtype)


@pytest.mark.parametrize(
    ("groups", "axes"), [((256, 512), -1), ((256, 4, 128), -1), ((2, 128, 4, 128), (1, 3))]
)
def test_quantization_has_eagers_bits(groups, axes, any_device):
    def quantize(x):
        x = x.float().view(groups)
        scale = x.abs().amax(axes, keepdim=True).clamp(min=1e-10) / 448
        q = (x / scale).clamp(-448, 448).to(torch.float8_e4m3fn)
        return q, scale

    device, options = placed(any_device)
    x = torch.randn(256, 512, device=device).bfloat16()
    for actual, expected in zip(compiled(quantize, options=options)(x), quantize(x), strict=True):
        assert_same(actual, expected)
    assert not kept()


@pytest.mark.parametrize("narrow", FORMATS)
def test_the_back_end_overflows_as_eager_does(narrow, device):
    x = every(torch.bfloat16).to(device)
    assert_same(compiled(lambda x: x.to(narrow))(x), x.to(narrow))
    assert not kept()


def test_views_as_other_dtypes(any_device):
    def function(x, packed):
        doubled = (x * 2).t().view(torch.int32)
        return doubled, doubled >> 23, packed.view(torch.float8_e5m2).float()

    device, options = placed(any_device)
    inputs = torch.randn(5, 8, device=device), torch.arange(120, device=device).byte()
    torch.testing.assert_close(compiled(function, options=options)(*inputs), function(*inputs))
    assert not kept()


@pytest.mark.parametrize("shape", [(512, 384), (300, 1001)])
def test_one_pass_gives_both_layouts_and_the_maximum(shape, any_device):
    @solder.jit
    def cast(x):
        q = solder.astype(solder.clip(x * 64, -448, 448), solder.float8_e4m3fn)
        return solder.permute_dims(q, [1, 0]), q, solder.max_abs(x), solder.sum(x > 0)

    x = torch.randn(shape).bfloat16()
    q = (x * 64).clamp(-448, 448).to(torch.float8_e4m3fn)
    given = solder.asarray(x, device=any_device)
    for actual, expected in zip(cast(given), (q.t(), q, x.abs().max(), (x > 0).sum()), strict=True):
        assert_same(torch.from_dlpack(solder.asarray(actual, device="cpu")), expected)
    assert any_device == "cpu" or "a partial total for each tile" in cast.explain(given)


def test_a_number_beyond_the_range_compares_by_its_value(any_device):
    q = solder.asarray([1, 448], dtype=solder.float8_e4m3fn, device=any_device)
    for bound in (500, 600.0, float("inf")):
        for function in (
            lambda q, b: (q < b) & (q > -b),
            solder.jit(lambda q, b: (q < b) & (q > -b)),
        ):
            assert function(q, bound).tolist() == [True, True]
    with pytest.raises(solder.Error, match="would become NaN"):
        solder.where(q > 1, q, float("-inf"))


@pytest.mark.parametrize("dtype", FORMATS)
def test_a_gather_and_a_pad_move_bytes(dtype, any_device):
    x = solder.asarray(every(dtype), device=any_device)
    moved = solder.pad(x[solder.arange(256)], 0, 0, 1)
    assert torch.from_dlpack(solder.asarray(moved, device="cpu")).view(torch.uint8).tolist() == [
        *range(256),
        0,
    ]


def test_subnormal_bfloat16_is_rounded_and_not_flushed(any_device):
    x = every(torch.bfloat16)[:9]
    assert_same(
        converted(x.float() * 1.5, torch.bfloat16, any_device), (x.float() * 1.5).bfloat16()
    )
