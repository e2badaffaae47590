import json
import struct
import threading
import zlib
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import imagecodecs
import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
import tensorstore as ts
import tifffile

from lungseg.errors import InputError
from lungseg.vessels.annotation.project import Project
from lungseg.vessels.overview import overview
from lungseg.vessels.rescaling import rescale, rescaled
from lungseg.vessels.stores import streams
from lungseg.vessels.stores.addresses import plain_address
from lungseg.vessels.stores.chunked import Store
from lungseg.vessels.stores.opening import open_source
from lungseg.vessels.stores.source import Geometry, Source, parse_voxel
from lungseg.vessels.stores.writing import write_source

ARRAY = np.random.default_rng(0).integers(0, 60_000, (11, 20, 30), np.uint16)
PART = (slice(3, 9), slice(5, 12), slice(1, 28))


def write_stack(folder, name="img{}.tif", numbers=range(1, 12)):
    folder.mkdir(exist_ok=True)
    for number, plane in zip(numbers, ARRAY, strict=False):
        path = folder / name.format(number)
        if path.suffix.lower() == ".jp2":
            path.write_bytes(imagecodecs.jpeg2k_encode(plane))
        else:
            tifffile.imwrite(path, plane)
    return folder


def write_store(folder, driver, array, **metadata):
    spec = {"driver": driver, "kvstore": {"driver": "file", "path": str(folder)}, "metadata": metadata}
    ts.open(spec, create=True, dtype=array.dtype, shape=array.shape).result().write(array).result()


@pytest.mark.parametrize("ending", [".tif", ".nrrd", ".nii", ".nii.gz", ".ome.zarr"])
@pytest.mark.parametrize("streamed", [False, True])
def test_every_format_keeps_voxels_and_voxel_size(tmp_path, monkeypatch, ending, streamed):
    if streamed:
        monkeypatch.setattr(streams, "WHOLE_FILE_VOXELS", 0)
    path = tmp_path / "poumon é" / f"a b{ending}"
    write_source(Source.of_array(ARRAY, voxel_um=(5, 1.5, 1)), path)
    source = open_source(path)
    assert np.array_equal(source.read(PART), ARRAY[PART])
    assert np.array_equal(source.read(source.box), ARRAY)
    assert source.geometry.voxel_um == pytest.approx((5, 1.5, 1))
    assert [file.name for file in path.parent.iterdir()] == [path.name]


@pytest.mark.parametrize("ending", [".tif", ".nrrd", ".nii.gz", ".ome.zarr"])
def test_an_unknown_voxel_size_stays_unknown(tmp_path, ending):
    write_source(Source.of_array(ARRAY), tmp_path / f"a{ending}")
    with pytest.raises(InputError, match="--voxel-size"):
        open_source(tmp_path / f"a{ending}").require_voxel_um()


@pytest.mark.parametrize("ending", [".nrrd", ".nii.gz"])
def test_orientation_survives_a_trip_through_zarr(tmp_path, monkeypatch, ending):
    monkeypatch.setattr(streams, "WHOLE_FILE_VOXELS", 0)
    image = sitk.GetImageFromArray(ARRAY)
    image.SetDirection((0, -1, 0, 0, 0, 1, 1, 0, 0))
    image.SetSpacing((0.002, 0.003, 0.004))
    image.SetOrigin((1, -2, 3))
    sitk.WriteImage(image, tmp_path / f"a{ending}", useCompression=True)
    write_source(open_source(tmp_path / f"a{ending}"), tmp_path / "b.ome.zarr")
    write_source(open_source(tmp_path / "b.ome.zarr"), tmp_path / f"c{ending}")
    back = sitk.ReadImage(tmp_path / f"c{ending}")
    assert np.array_equal(sitk.GetArrayFromImage(back), ARRAY)
    assert back.TransformIndexToPhysicalPoint((9, 7, 5)) == pytest.approx(
        image.TransformIndexToPhysicalPoint((9, 7, 5))
    )


@pytest.mark.parametrize("name", ["img{}.tif", "2.5um_lung_{:05}.JP2", "s{}.TIFF"])
def test_stacks_are_ordered_by_number_and_strays_are_left_out(tmp_path, read, name):
    folder = write_stack(tmp_path / "stack", name)
    tifffile.imwrite(folder / "preview.tif", ARRAY[0, :4])
    (folder / "Thumbs.db").write_text("x")
    (folder / f"._{name.format(1)}").write_text("x")
    assert np.array_equal(read(folder), ARRAY)


def test_faults_in_a_stack_are_named(tmp_path, read):
    with pytest.raises(InputError, match=r"between img3.tif and img5.tif"):
        read(write_stack(tmp_path / "gap", numbers=[1, 2, 3, 5, 6]))
    with pytest.raises(InputError, match="several stacks"):
        read(write_stack(write_stack(tmp_path / "two"), "label{}.tif"))
    folder = write_stack(tmp_path / "bad", "img{}.jp2")
    (folder / "img7.jp2").write_bytes((folder / "img7.jp2").read_bytes()[:300])
    with pytest.raises(InputError, match=r"img7.jp2 is damaged"):
        read(folder)
    tifffile.imwrite(write_stack(tmp_path / "size") / "img4.tif", ARRAY[0, :9])
    with pytest.raises(InputError, match=r"img4.tif differs"):
        read(tmp_path / "size")


def test_tiffs_as_other_programs_write_them(tmp_path, read):
    path = tmp_path / "a.tif"
    metadata = {"spacing": 5, "unit": "micron", "axes": "ZYX"}
    tifffile.imwrite(
        path, ARRAY, imagej=True, resolution=(2, 2), metadata=metadata, truncate=True, byteorder=">"
    )
    assert open_source(path).geometry.voxel_um == (5, 0.5, 0.5)
    assert np.array_equal(read(path), ARRAY)
    with tifffile.TiffWriter(path) as writer:
        for plane in ARRAY:
            writer.write(plane, compression="lzw", resolution=(72, 72))
    assert np.array_equal(read(path), ARRAY)
    assert open_source(path).geometry.voxel_um is None
    tifffile.imwrite(path, ARRAY[:3], photometric="rgb", planarconfig="separate")
    assert np.array_equal(read(path), ARRAY[:3])
    tifffile.imwrite(path, np.stack([ARRAY, ARRAY], 1), imagej=True)
    with pytest.raises(InputError, match="several channels"):
        read(path)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "zlib"},
        {"imagej": True},
        {"ome": True, "compression": "zlib"},
        {"metadata": None, "compression": "zlib"},
    ],
)
def test_a_tiff_that_is_cut_short_is_refused(tmp_path, read, options):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, ARRAY, **options)
    path.write_bytes(path.read_bytes()[:7000])
    with pytest.raises(InputError, match=r"a\.tif"):
        read(path)


def test_n5_levels_are_found_and_turned_to_zyx_also_by_url(tmp_path, read):
    write_store(tmp_path / "lung/s0", "n5", ARRAY.T, pixelResolution={"dimensions": [1, 2, 3], "unit": "um"})
    write_store(
        tmp_path / "lung/s1",
        "n5",
        ARRAY[::2, ::2, ::2].T,
        downsamplingFactors=[2, 2, 2],
        resolution=[1, 2, 3],
        units=["um"] * 3,
    )
    assert open_source(tmp_path / "lung/s1").geometry.voxel_um == (6, 4, 2)
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        for location in (tmp_path / "lung", f"n5://{url}/lung/", f"{url}/|n5:lung/s0"):
            source = open_source(location)
            assert np.array_equal(source.read(PART), ARRAY[PART])
            assert source.geometry.voxel_um == (3, 2, 1)
            assert np.array_equal(overview(source, voxels=1000).array, ARRAY[::2, ::2, ::2])
        with pytest.raises(InputError, match="check the address"):
            open_source(f"{url}/liver")
        server.shutdown()


def test_a_single_file_by_url_is_downloaded_once(tmp_path, read, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path / "cache")
    tifffile.imwrite(tmp_path / "left lung.tif", ARRAY)
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/left%20lung.tif?download=1"
        assert np.array_equal(read(url), ARRAY)
        with pytest.raises(InputError, match=r"right_lung\.tif .the server answered 404"):
            open_source(url.replace("left", "right"))
        server.shutdown()
    assert np.array_equal(read(url), ARRAY)
    assert len(list((tmp_path / "cache").rglob("*.tif"))) == 1


@pytest.mark.parametrize("driver", ["zarr", "zarr3"])
def test_ome_zarr_in_xyz_order_with_a_channel_axis(tmp_path, read, driver):
    write_store(tmp_path / "0", driver, ARRAY.T[None])
    axes = [{"name": "c"}, *({"name": name, "unit": "nanometer"} for name in "xyz")]
    datasets = [
        {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 1000, 2000, 3000]}]}
    ]
    attributes = {"multiscales": [{"axes": axes, "datasets": datasets}]}
    if driver == "zarr":
        (tmp_path / ".zattrs").write_text(json.dumps(attributes))
    else:
        (tmp_path / "zarr.json").write_text(
            json.dumps({"node_type": "group", "attributes": {"ome": attributes}})
        )
    assert np.array_equal(read(tmp_path), ARRAY)
    assert open_source(tmp_path).geometry.voxel_um == (3, 2, 1)


def test_coarser_levels_average_an_image_and_keep_a_thin_vessel(tmp_path):
    line = np.zeros((4, 8, 600), np.uint8)
    line[1, 1] = 160
    for is_mask, expected in ((False, 10), (True, 160)):
        write_source(Source.of_array(line), tmp_path / "a.zarr", is_mask=is_mask)
        coarsest = open_source(tmp_path / "a.zarr").levels[-1]
        assert coarsest.shape == (1, 2, 150)
        assert coarsest.read(coarsest.box).max() == expected


def test_a_header_that_claims_too_much_is_refused_at_once(tmp_path):
    description = {"shape": [10**6] * 3, "chunks": [64] * 3, "dtype": "|u1", "zarr_format": 2}
    description |= {"compressor": None, "fill_value": 0, "filters": None, "order": "C"}
    (tmp_path / ".zarray").write_text(json.dumps(description))
    with pytest.raises(InputError, match="above the limit"):
        open_source(tmp_path)


def test_a_slice_that_claims_too_much_is_refused_before_it_is_decoded(tmp_path):
    header = b"IHDR" + struct.pack(">IIBBBBB", 60_000, 60_000, 16, 0, 0, 0, 0)
    picture = imagecodecs.png_encode(np.zeros((2, 2), np.uint16))
    (tmp_path / "0.png").write_bytes(
        picture[:12] + header + struct.pack(">I", zlib.crc32(header)) + picture[33:]
    )
    with pytest.raises(InputError, match=r"0\.png claims 60000 x 60000"):
        open_source(tmp_path / "0.png")


def test_a_full_disk_keeps_the_old_result_and_the_finished_blocks(tmp_path, monkeypatch, read):
    deep, path = np.arange(200 * 64, dtype=np.uint16).reshape(200, 8, 8), tmp_path / "a.ome.zarr"
    write_source(Source.of_array(ARRAY), path)
    write, written = Store.write, []

    class Full:
        def __getitem__(self, box):
            raise ValueError(
                "RESOURCE_EXHAUSTED: Failed writing [OS error 28: ENOSPC No space left on device]"
            )

    def write_until_full(store, box, values):
        written.append(box[0].start)
        write(Store(Full(), store.name) if len(written) == 3 else store, box, values)

    monkeypatch.setattr(Store, "write", write_until_full)
    with pytest.raises(InputError, match="disk is full"):
        write_source(Source.of_array(deep), path)
    assert np.array_equal(read(path), ARRAY)
    write_source(Source.of_array(deep), path)
    assert written == [0, 64, 128, 128, 192]
    assert np.array_equal(read(path), deep)


def test_convert_never_replaces_its_input_or_a_foreign_folder(tmp_path, lungseg):
    stack = write_stack(tmp_path / "slices.zarr")
    assert "replace an input" in lungseg("vessels", "convert", stack, "-o", stack).err
    assert "did not write" in lungseg("vessels", "convert", write_stack(tmp_path / "b"), "-o", stack).err
    assert "names no format" in lungseg("vessels", "convert", stack, "-o", tmp_path / "a.xyz").err
    assert len(list(stack.iterdir())) == 11


@pytest.mark.parametrize(
    ("text", "size"), [("2.5", 2.5), ("2,5 µm", 2.5), ("1 x 2 x 5um", (5, 2, 1)), ("1,2,5", (5, 2, 1))]
)
def test_voxel_sizes_as_people_type_them(text, size):
    assert parse_voxel(text) == Geometry().with_voxel(size).voxel_um


@pytest.mark.parametrize("text", ["", "0", "2.5 mm", "2.5m", "1x2", "nan", "-1"])
def test_unclear_voxel_sizes_are_refused(text):
    with pytest.raises(InputError, match="micrometres"):
        parse_voxel(text)


@pytest.mark.parametrize("seed", range(5))
def test_a_rescaled_region_equals_that_part_of_the_rescaled_whole(seed):
    shape = tuple(np.random.default_rng(seed).integers(4, 50, 3).tolist())
    box = tuple(slice(n // 3, n - 1) for n in shape)
    assert np.allclose(
        rescaled(Source.of_array(ARRAY), shape).read(box), rescale(ARRAY, shape)[box], rtol=1e-4
    )
    assert rescale(ARRAY, shape).mean() == pytest.approx(ARRAY.mean(), rel=0.02)


def test_the_overview_lies_where_the_volume_does():
    spot = np.zeros((32, 64, 64), np.float32)
    spot[8:12, 20:24, 40:44] = 1
    source = Source.of_array(spot, voxel_um=(5, 1, 2))
    small = overview(source, voxels=2048)
    assert np.allclose(small.grid.to_ras(np.argwhere(small.array)), source.grid.to_ras((9.5, 21.5, 41.5)))


def test_no_file_claims_a_voxel_size_that_is_unknown(tmp_path):
    for name in ("a.nrrd", "a.nii.gz"):
        write_source(Source.of_array(ARRAY), tmp_path / name)
        np.testing.assert_array_equal(sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / name)), ARRAY)
        assert open_source(tmp_path / name).geometry.index_to_ras is None
    assert not {"space", "space directions", "spacings"} & nrrd.read_header(str(tmp_path / "a.nrrd")).keys()
    header = nibabel.load(tmp_path / "a.nii.gz").header
    assert (header.get_xyzt_units()[0], header["sform_code"], header["qform_code"]) == ("unknown", 0, 0)


def test_a_streamed_nifti_is_scaled_and_its_checksum_is_read(tmp_path, monkeypatch, read):
    monkeypatch.setattr(streams, "WHOLE_FILE_VOXELS", 0)
    image = nibabel.Nifti1Image(ARRAY.T, np.eye(4))
    image.header.set_slope_inter(0.5, -3)
    image.to_filename(path := tmp_path / "a.nii.gz")
    np.testing.assert_array_equal(read(path), ARRAY * 0.5 - 3)
    contents = bytearray(path.read_bytes())
    contents[-6] ^= 1
    path.write_bytes(contents)
    with pytest.raises(InputError, match="damaged"):
        read(path)


def atlas_zarr(folder):
    """As the Human Organ Atlas has it: x, y, z, and a translation in voxels before the scale."""
    steps = [
        [{"type": "translation", "translation": [0.5] * 3}, {"type": "scale", "scale": [f, 2 * f, 3 * f]}]
        for f in (1, 2)
    ]
    for level in (0, 1):
        write_store(folder / str(level), "zarr", ARRAY[:: 2**level, :: 2**level, :: 2**level].T)
    axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "xyz"]
    datasets = [{"path": str(level), "coordinateTransformations": own} for level, own in enumerate(steps)]
    (folder / ".zattrs").write_text(json.dumps({"multiscales": [{"axes": axes, "datasets": datasets}]}))
    return folder, "1", (3, 2, 1)


def atlas_n5(folder):
    """Only the group states the voxel size."""
    for level in (0, 1):
        write_store(
            folder / f"s{level}", "n5", ARRAY[:: 2**level, :: 2**level, :: 2**level].T, axes=list("xyz")
        )
    group = {
        "axes": list("xyz"),
        "downsamplingFactors": [[1] * 3, [2] * 3],
        "resolution": [1, 2, 3],
        "units": ["um"] * 3,
    }
    (folder / "attributes.json").write_text(json.dumps(group))
    return folder, "s1", (1.5, 1, 0.5)


@pytest.mark.parametrize("atlas", [atlas_zarr, atlas_n5])
def test_one_level_of_the_atlas_keeps_its_axes_size_and_place(tmp_path, lungseg, read, atlas):
    folder, key, origin = atlas(tmp_path / "lung")
    level = open_source(folder / key)
    assert np.array_equal(read(level), ARRAY[::2, ::2, ::2])
    assert (level.geometry.voxel_um, level.geometry.origin_um) == ((6, 4, 2), origin)
    lungseg("vessels", "convert", folder, "-o", tmp_path / "a.nrrd", "--level", 1, "--box", "3:9,2:,1:4")
    lungseg("vessels", "convert", tmp_path / "a.nrrd", "-o", tmp_path / "b.ome.zarr")
    assert np.array_equal(read(tmp_path / "b.ome.zarr"), read(level)[1:4, 2:, 3:9])
    (dataset,) = json.loads((tmp_path / "b.ome.zarr/.zattrs").read_text())["multiscales"][0]["datasets"]
    assert dataset["coordinateTransformations"][1]["translation"] == pytest.approx(np.add(origin, (6, 8, 6)))
    for option, value, cause in (
        ("--level", 2, "no level 2"),
        ("--box", "0:31,:,:", "30 x 20 x 11"),
        ("--box", "1,2", "not a box"),
    ):
        assert cause in lungseg("vessels", "convert", folder, "-o", tmp_path / "c.tif", option, value).err


def test_a_project_of_version_1_on_one_level_keeps_the_axes_that_it_was_painted_in(tmp_path, read):
    level = atlas_zarr(tmp_path / "lung")[0] / "1"
    stored = {
        "origin": str(level),
        "image": str(level),
        "labels": "l.ome.zarr",
        "fingerprint": "",
        "voxel_um": None,
    }
    (tmp_path / "project.json").write_text(json.dumps({"format_version": 1, "levels": [0, 1], **stored}))
    Project.load(tmp_path).save()
    assert np.array_equal(read(Project.load(tmp_path).open_image()), ARRAY[::2, ::2, ::2].T)


@pytest.mark.parametrize(
    "address",
    [
        "gs://b/lung/s1/|n5:",
        "gs://b/lung|n5:s1/",
        "n5://gs://b/lung/s1",
        " https://storage.googleapis.com/b/|zarr2:lung/s1",
        'https://viewer.example/#!%7B"layers":%5B%7B"type":"image","source":"gs://b/lung/s1%7Cn5:"%7D%5D%7D',
    ],
)
def test_addresses_as_neuroglancer_gives_them(address):
    assert plain_address(address).rstrip("/") == "https://storage.googleapis.com/b/lung/s1"


@pytest.mark.parametrize(
    "address", ["precomputed://gs://b/lung", "gs://b/a.zip|zip:|zarr2:", "https://v.example/#!{}"]
)
def test_addresses_of_other_formats_are_refused(address):
    with pytest.raises(InputError, match=r"N5|Source tab"):
        plain_address(address)
