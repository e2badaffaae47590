import numpy as np
import pytest

from lungseg.active.example import make_nodule
from lungseg.active.inputs import IMAGE_SHAPES, centre_of, cut_around, in_hounsfield, network_row
from lungseg.active.measures import MEASURE_COUNT, measure_nodule
from lungseg.active.records import Source
from lungseg.active.settings import Kind, Network
from lungseg.errors import InputError
from lungseg.imaging.io import write_volume
from lungseg.imaging.volume import Grid, Volume

ORIGIN = np.zeros(3)


def positions(volume):
    return np.moveaxis(volume.grid.to_ras(np.moveaxis(np.indices(volume.grid.shape), 0, -1)), -1, 0)


def diameter_mm(ct, point=ORIGIN):
    return 2 * (np.exp(measure_nodule(ct, point)["radius"]) - 0.5)


@pytest.mark.parametrize("seed", range(6))
def test_the_diameter_is_found_from_a_point_off_the_middle(seed):
    random = np.random.default_rng(seed)
    true_mm = random.uniform(6, 22)
    point = np.r_[random.uniform(-1.5, 1.5, 2), 0]
    assert diameter_mm(make_nodule(true_mm, seed=seed), point) == pytest.approx(true_mm, abs=1.2)


@pytest.mark.parametrize("seed", range(6))
def test_what_lies_beyond_a_tight_crop_changes_nothing(seed):
    random = np.random.default_rng(seed)
    size_mm = random.uniform(5, 14)
    ct = make_nodule(size_mm, seed=seed)
    right, anterior, superior = positions(ct)
    beyond = (np.maximum(abs(right), abs(anterior)) > size_mm / 2 + 9) | (abs(superior) > 2)
    other = ct.like(np.where(beyond, random.integers(-1000, 1000, ct.grid.shape), ct.array))
    kept = ct.crop(tuple(slice(i.min(), i.max() + 1) for i in np.nonzero(~beyond)))
    expected = measure_nodule(ct, ORIGIN)
    assert measure_nodule(other, ORIGIN) == pytest.approx(expected, rel=1e-3, abs=1e-3)
    assert measure_nodule(kept, ORIGIN) == pytest.approx(expected, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("network", [Network.MEASURES, Network.CNN])
@pytest.mark.parametrize("order", [(2, 0, 1), (1, 2, 0)])
def test_the_order_and_direction_of_stored_axes_change_nothing(network, order):
    ct = make_nodule(10, spiculation=0.5)
    turned = ct.array.transpose(order)
    stored = Volume(turned, Grid(turned.shape, ct.grid.index_to_ras[:, [*order, 3]]))
    stored = stored.crop((slice(None, None, -1), slice(None), slice(None, None, -1)))
    rows = [network_row(volume, ORIGIN, Kind.NODULE, network) for volume in (ct, stored)]
    assert rows[1] == pytest.approx(rows[0], rel=1e-3, abs=1e-3)


def test_a_nodule_on_the_chest_wall_does_not_take_the_wall_in():
    ct = make_nodule(10)
    on_wall = ct.like(np.where(positions(ct)[0] > 3, 40, ct.array))
    assert diameter_mm(on_wall) == pytest.approx(10, abs=2)
    assert measure_nodule(on_wall, ORIGIN)["attached_share"] > 0.2


def test_a_cavity_counts_as_part_of_its_nodule():
    ct = make_nodule(20)
    hollow = ct.like(np.where(np.linalg.norm(positions(ct), axis=0) < 6, -950, ct.array))
    assert diameter_mm(hollow) == pytest.approx(20, abs=2)


def test_spikes_and_calcium_are_measured():
    plain, spiky = make_nodule(12), make_nodule(12, spiculation=0.6)
    calcified = plain.like(np.where(plain.array > -50, 800, plain.array))
    smooth = measure_nodule(plain, ORIGIN)
    assert measure_nodule(spiky, ORIGIN)["spiculation"] > 3 * smooth["spiculation"]
    assert measure_nodule(calcified, ORIGIN)["peak_calcium_hu"] > smooth["peak_calcium_hu"] + 300


@pytest.mark.parametrize("hu", [-1024, -850, 40])
def test_a_point_in_nothing_still_gives_numbers(hu):
    ct = make_nodule(5)
    values = list(measure_nodule(ct.like(np.full_like(ct.array, hu)), ORIGIN).values())
    assert len(values) == MEASURE_COUNT
    assert np.isfinite(values).all()


@pytest.fixture
def scan():
    grid = Grid.upright((-150, -150, -40), (150, 150, 40), (8, 3, 3))
    blank = Volume(np.zeros(grid.shape, np.int16), grid)
    return blank.like(np.where(positions(blank)[0] > 0, -1000, 400).astype(np.int16))


def test_a_whole_scan_shrinks_with_its_right_side_last(scan):
    mirrored = scan.crop((slice(None), slice(None), slice(None, None, -1)))
    image = network_row(mirrored, ORIGIN, Kind.SCAN, Network.CNN).reshape(IMAGE_SHAPES[Kind.SCAN])
    assert (image[..., :24] == 1).all()
    assert (image[..., 26:] == 0).all()


def test_a_nodule_in_a_whole_scan_needs_a_point_or_a_mask(scan, tmp_path):
    image = tmp_path / "ct.nrrd"
    with pytest.raises(InputError, match="whole scan"):
        centre_of(Source(Kind.NODULE, image), scan)
    with pytest.raises(InputError, match="outside"):
        centre_of(Source(Kind.NODULE, image, point_ras=(0, 0, 300)), scan)

    def near(*point):
        return np.linalg.norm(positions(scan) - np.reshape(point, (3, 1, 1, 1)), axis=0) < 9

    source = Source(Kind.NODULE, image, tmp_path / "mask.nrrd")
    write_volume(scan.like(near(60, -30, 8)), source.mask)
    assert centre_of(source, scan) == pytest.approx([60, -30, 8])
    write_volume(scan.like(near(60, -30, 8) | near(-60, 0, 0)), source.mask)
    with pytest.raises(InputError, match="several places"):
        centre_of(source, scan)


def test_a_cut_keeps_its_place_in_the_patient(scan):
    cut = cut_around(scan, (-140, 0, 0))
    assert cut.array.size < scan.array.size / 8
    assert cut.at([-140, 0, 0]) == 400


def test_a_thin_crop_of_lung_is_a_ct_and_an_8_bit_picture_is_not():
    ct = make_nodule(4)
    thin = ct.crop((slice(0, 2), slice(None), slice(None)))
    values = thin.array.astype(float)
    values[0, 0, :2] = np.nan, -3024
    assert in_hounsfield(thin.like(values)).array[0, 0, :3].tolist() == [-1024, -1024, thin.array[0, 0, 2]]
    with pytest.raises(InputError, match="8-bit"):
        in_hounsfield(ct.like((ct.array + 1000).clip(0, 1020) // 4))


def test_a_crop_with_its_intercept_applied_twice_is_mended_and_padding_is_not_taken_for_that():
    nodule = make_nodule(12)
    np.testing.assert_array_equal(in_hounsfield(nodule.like(nodule.array - 1024)).array, nodule.array)
    padded = nodule.like(np.where(np.arange(nodule.grid.shape[2]) < 15, -2048, nodule.array))
    np.testing.assert_array_equal(in_hounsfield(padded).array[..., 15:], nodule.array[..., 15:])
