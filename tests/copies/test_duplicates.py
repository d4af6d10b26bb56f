import io
import os
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from skimage.data import astronaut, camera, chelsea, coffee

import sklearn_semvis as sv
from sklearn_semvis.copies import repeated_images
from sklearn_semvis.images import Crop, check_images
from tests.copies import edits, lookalikes
from tests.copies.edits import EDITS, jpeg, planted
from tests.copies.lookalikes import MARKS, TEMPLATES
from tests.photos import FIRST, SECOND


@pytest.fixture(scope="module")
def photos():
    pictures = [Image.fromarray(sv.images.read_image(path)) for path in FIRST + SECOND]
    return [p.resize((240, 240 * p.height // p.width)) for p in pictures]


def kept_and_copy(images):
    return sv.find_duplicates(images, keep_first=True).tolist()


def test_quarter_turns_are_copies(photos):
    turned = [photos[n].rotate(90 * n, expand=True) for n in (1, 2, 3)]
    assert sv.find_duplicates(photos + turned).tolist() == [[1, 8], [2, 9], [3, 10]]


def saved(photo, rng):
    return jpeg(photo, rng.integers(60, 90))


@pytest.mark.parametrize("edit", [saved, edits.shrunk, edits.mirrored, edits.cropped])
def test_each_kind_of_copy_is_found(photos, edit):
    rng = np.random.default_rng(0)
    pairs = sv.find_duplicates(photos + [edit(photo, rng) for photo in photos])
    assert_array_equal(pairs, np.arange(16).reshape(2, 8).T)


@pytest.mark.parametrize("edit", EDITS + MARKS)
def test_versions_share_a_group_and_count_once(photos, edit):
    rng = np.random.default_rng(0)
    images = photos[:4] + [edit(photo, rng) for photo in photos[:4]]
    assert sv.near_duplicate_groups(images).tolist() == [0, 1, 2, 3] * 2
    repeated = repeated_images(check_images(images), np.array([0, 0, 0, 0, 0, 0, 0, 1]), None)
    assert np.flatnonzero(repeated).tolist() == [4, 5, 6]
    if edit in MARKS:
        assert not len(sv.find_duplicates(images))


def test_one_bold_caption_joins_no_different_photos_and_hides_no_version():
    def captioned(photo):
        draw = ImageDraw.Draw(photo := photo.copy())
        for top, text in (5, "ONE DOES NOT"), (photo.height - 60, "SIMPLY DEDUPE"):
            face = lookalikes.font("DejaVuSans-Bold", 50)
            draw.text((250, top), text, "white", face, "ma", stroke_width=3, stroke_fill="black")
        return photo

    pixels = [coffee(), chelsea(), astronaut(), camera()]
    photos = [ImageOps.contain(Image.fromarray(each).convert("RGB"), (500, 500)) for each in pixels]
    assert sv.near_duplicate_groups([*photos, *map(captioned, photos)]).tolist() == [0, 1, 2, 3] * 2


def test_marks_that_outshine_faint_tiles_hide_few_versions(data):
    tiles = sv.datasets.load_image_folder(data.domains() / "satellite").images[:300:5]
    marked, sources = planted(tiles, 20, 0, [lookalikes.bar, lookalikes.caption, lookalikes.logo])
    groups = sv.near_duplicate_groups([*tiles, *marked])
    assert len(set(groups[:60])) == 60 and np.sum(groups[sources] == groups[60:]) >= 55


@pytest.mark.parametrize("maker", TEMPLATES)
def test_pictures_on_one_template_are_no_copies(maker):
    images = lookalikes.lookalikes(maker, 9, 2, seed=7, width=400)
    assert sv.find_duplicates(images).tolist() == [[0, 9], [1, 10]]


@pytest.mark.parametrize("maker", [lookalikes.invoices, lookalikes.fixed_camera])
def test_what_a_whole_set_shares_joins_nothing(maker):
    images = lookalikes.lookalikes(maker, 10, 1, seed=7, width=320)
    assert sv.near_duplicate_groups(images).tolist() == [*range(10), 0]
    assert repeated_images(check_images(images), np.arange(11) % 5, None).tolist() == [0] * 10 + [1]


def test_pages_that_each_match_only_a_few_others_still_share_a_template():
    groups = sv.near_duplicate_groups(lookalikes.lookalikes(lookalikes.scans, 14, 1, 7, 300))
    assert groups[-1] == groups[0] and len(set(groups)) >= 12


def test_a_signs_direction_place_and_ending_are_its_content():
    def sign(text, x=40):
        page = lookalikes.Page(200, 50, "DejaVuSansMono")
        page.text(x, 15, text, 12)
        return page.picture

    signs = [sign("b"), ImageOps.mirror(sign("b")), sign("b").rotate(180), sign("b", 50)]
    signs += [
        sign("market", 10).crop((10, 25, 107, 65)),
        sign("markets", 10).crop((10, 25, 140, 65)),
    ]
    assert not len(sv.find_duplicates(signs))


def test_overlapping_frames_are_one_group_and_no_copies(photos):
    frames = [photos[3].crop((left, 0, left + 120, 160)) for left in (0, 3, 20, 50, 85, 120)]
    assert not len(sv.find_duplicates(frames))
    assert sv.near_duplicate_groups([*frames, photos[0]]).tolist() == [0] * 6 + [1]


def test_shots_of_one_scene_are_joined_by_their_backgrounds(photos):
    def shot(background, angle, place):
        scene = ImageOps.fit(lookalikes.photo(background), (400, 400)).rotate(angle, 3)
        scene = scene.crop((place, 50, place + 280, 330))
        scene.paste(photos[0].resize((110, 110)), (place, 85))
        return scene

    shots = [shot(3, 0, 40), shot(3, 7, 90), shot(7, 0, 60), shot(4, 0, 75)]
    assert sv.near_duplicate_groups(shots).tolist() == [0, 0, 1, 2]


def test_the_best_is_kept_and_each_copy_is_judged_against_it(photos):
    photo = photos[3]
    left, right = photo.crop((0, 0, 190, 160)), photo.crop((50, 0, 240, 160))
    small, soft = photo.resize((180, 120)), photo.filter(ImageFilter.GaussianBlur(0.8))
    images = [left, small, photo.convert("L"), soft, right, photo]
    assert kept_and_copy(images[:3] + images[4:]) == [[4, 0], [4, 1], [4, 2], [4, 3]]
    assert kept_and_copy([soft, photo]) == [[1, 0]]
    assert not kept_and_copy([left, right, small])  # Each has something that the others lack.
    # Each step is as small as compression's, but together they are a change.
    steps = [photo.point(lambda value, step=step: value + step) for step in range(0, 12, 2)]
    assert {abs(kept - copy) for kept, copy in kept_and_copy(steps)} == {1}


def test_another_colour_or_a_frame_is_no_copy(photos):
    swapped = Image.merge("RGB", photos[2].split()[::-1])
    assert not kept_and_copy([photos[2], swapped, ImageOps.expand(photos[2], 20)])


def test_no_file_is_a_copy_of_itself(photos, tmp_path):
    link, hard, real, twin, small = (tmp_path / f"{name}.png" for name in "abcde")
    for path in real, twin:
        photos[0].save(path)
    link.symlink_to(real)
    os.link(real, hard)
    photos[0].resize((120, 120)).save(small)
    boxes = [
        Crop(real, (0, 0, 200, 200)),
        Crop(real, (0, 0, 180, 200)),
        Crop(real, (200, 200, 240, 240)),
    ]
    assert not kept_and_copy([link, hard, real, real, *boxes])
    assert not sv.near_duplicate_groups([link, hard, real, *boxes]).any()
    assert kept_and_copy([link, real, twin, small]) == [[1, 2], [1, 3]]
    assert kept_and_copy([link, twin]) == [[1, 0]]
    photos[0].save(second_download := tmp_path / "c (1).png")
    assert kept_and_copy([second_download, real]) == [[1, 0]]


def test_a_lossless_file_is_kept_before_a_larger_jpeg():
    page = lookalikes.forms(np.random.default_rng(0), 300)(0)
    page.save(png := io.BytesIO(), "PNG")
    assert len(lossy := jpeg(page, 100)) > png.tell()
    assert kept_and_copy([lossy, png]) == [[1, 0]]


def as_file(picture, kind="PNG"):
    picture.save(file := io.BytesIO(), kind)
    return file.getvalue()


def poor(picture):
    return Image.open(io.BytesIO(jpeg(picture, 45)))


def enlarged(picture):
    return picture.resize((picture.width * 3 // 2, picture.height * 3 // 2))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda photo: as_file(poor(photo)),
        lambda photo: as_file(ImageOps.mirror(poor(photo))),
        lambda photo: jpeg(poor(photo), 100),
        lambda photo: as_file(enlarged(poor(photo))),
        lambda photo: as_file(photo, "GIF"),
    ],
)
def test_the_original_is_kept_before_a_larger_file_with_less_detail(photos, spoil):
    originals = [jpeg(photo, 90) for photo in photos[1:3]]
    spoiled = [spoil(Image.open(io.BytesIO(file))) for file in originals]
    assert kept_and_copy(spoiled + originals) == [[2, 0], [3, 1]]


def test_where_neither_has_clearly_more_detail_both_stay(photos):
    original = jpeg(photos[1], 90)
    assert not kept_and_copy([jpeg(enlarged(Image.open(io.BytesIO(original))), 35), original])


@pytest.mark.parametrize("scale", [1, 0.8])
def test_dithering_and_noise_are_no_detail(photos, scale):
    soft = enlarged(photos[2])
    small = soft.resize((int(scale * soft.width), int(scale * soft.height)))
    noise = np.random.default_rng(0).normal(0, 3, (small.height, small.width, 1))
    noisy = Image.fromarray(np.clip(small + noise, 0, 255).astype("u1"))
    for copy in as_file(small.convert("P"), "GIF"), jpeg(noisy, 95):
        assert [1, 0] not in kept_and_copy([as_file(soft), copy])


def test_a_poor_picture_with_more_colour_or_fine_print_replaces_nothing(photos):
    marked = poor(photos[2]).resize((4 * photos[2].width, 4 * photos[2].height))
    marked.paste(Image.fromarray(np.indices((40, 40)).sum(axis=0) // 2 % 2 > 0), (9, 9))
    assert not kept_and_copy([photos[2].convert("L"), as_file(poor(photos[2]))])
    assert [0, 1] not in kept_and_copy([photos[2], marked])


@pytest.mark.parametrize("domain", ["characters", "birds"])
def test_images_of_one_class_are_no_near_duplicates(data, domain):
    images = sv.datasets.load_image_folder(data.domains() / domain).images[:100]
    copies, sources = planted(images, 3, seed=0)
    groups = sv.near_duplicate_groups([*images, *copies], n_jobs=2)
    assert len(set(groups[:100])) == 100 and np.sum(groups[sources] == groups[100:]) >= 18


def test_copies_pair_with_each_other_unless_they_are_very_many(photos):
    images = [photos[0], photos[1], photos[0].resize((150, 150)), jpeg(photos[0], 80)]
    assert sv.find_duplicates(images).tolist() == [list(p) for p in combinations([0, 2, 3], 2)]
    many = sv.find_duplicates([photos[0].resize((20, 20))] * 120)
    assert many.tolist() == [[0, other] for other in range(1, 120)]
    sizes = [photos[0].resize((side, side)) for side in range(60, 120, 3)]
    assert kept_and_copy(sizes) == [[19, other] for other in range(19)]


def test_odd_images(photos, tmp_path):
    black, white = np.zeros((30, 30), np.uint8), np.full((30, 30), 255, np.uint8)
    noise = np.random.default_rng(0).integers(256, size=(3, 2000), dtype=np.uint8)
    specks = np.zeros((2, 1500, 1500), np.uint8)
    specks[0, 9, 9] = specks[1, 90, 90] = 99  # Both are blank once they are shrunk.
    for images in (
        [photos[0]],
        [black, white],
        [noise, np.roll(noise, 700).T, black[:1, :1], photos[0]],
        specks,
    ):
        pairs = sv.find_duplicates(images)
        assert pairs.shape == (0, 2) and pairs.dtype.kind == "i"
        assert sv.near_duplicate_groups(images).tolist() == list(range(len(images)))
    for find in sv.find_duplicates, sv.near_duplicate_groups:
        with pytest.raises(sv.images.UnreadableImageError, match="gone"):
            find([photos[0], tmp_path / "gone.jpg"])


@pytest.mark.parametrize("kind", ["TIFF", "GIF"])
def test_files_that_share_only_their_first_page_are_no_copies(photos, kind):
    files = [io.BytesIO() for _ in range(3)]
    for file, later in zip(files, [photos[1], photos[2], photos[1]], strict=True):
        photos[0].copy().save(file, kind, save_all=True, append_images=[later.copy()])
    assert kept_and_copy(files) == [[0, 2]]


def test_tiny_pictures_that_differ_in_a_fine_pattern_are_no_copies():
    sample = sv.datasets.load_fashion_sample()
    shirt = sample.images[sample.target == "coat"][0] // 2
    checks = 30 * (np.indices(shirt.shape) // 2).sum(axis=0) % 60 * (shirt > 20)
    patterned = [(shirt + pattern).astype(np.uint8) for pattern in (checks, 15 * (shirt > 20))]
    assert not kept_and_copy(patterned)
    assert len(kept_and_copy([shirt, jpeg(Image.fromarray(shirt), 90)])) == 1


def test_a_cameras_file_is_kept_before_any_other_of_its_size(photos):
    (tags := Image.Exif())[271] = "Canon"
    photos[1].save(original := io.BytesIO(), "JPEG", quality=90, exif=tags)
    read = Image.fromarray(np.asarray(Image.open(original)))
    for other in jpeg(read, 95), as_file(read), as_file(ImageOps.mirror(read)):
        assert kept_and_copy([other, original.getvalue()]) == [[1, 0]]


def test_bit_depth_and_transparency_are_never_given_up(photos):
    grey = np.asarray(photos[1].convert("L"))
    deep = as_file(Image.fromarray(grey * np.uint16(256) + np.uint16(99)))
    assert kept_and_copy([as_file(Image.fromarray(grey).convert("RGB"), "TIFF"), deep]) == [[1, 0]]
    cut_out, flat = photos[1].convert("RGBA"), photos[1].copy()
    cut_out.paste((255, 255, 255, 0), (0, 0, 60, 60))
    flat.paste("white", (0, 0, 60, 60))
    assert kept_and_copy([as_file(flat, "BMP"), as_file(cut_out)]) == [[1, 0]]
    assert not kept_and_copy([as_file(enlarged(flat)), as_file(cut_out)])
    (speck := flat.convert("RGBA")).paste((255, 255, 255, 0), (0, 0, 3, 3))
    assert kept_and_copy([as_file(speck, "TIFF"), as_file(cut_out)]) == [[1, 0]]


def test_a_photo_is_kept_before_its_version_in_256_colours():
    for pixels in chelsea(), coffee():
        original = jpeg(Image.fromarray(pixels), 90)
        reduced = as_file(Image.open(io.BytesIO(original)).quantize(256))
        assert [0, 1] not in kept_and_copy([reduced, original])


def test_a_grey_product_is_no_copy_of_a_coloured_one():
    def shirt(colour):
        draw = ImageDraw.Draw(picture := Image.new("RGB", (300, 300), "white"))
        draw.polygon([(90, 40), (210, 40), (280, 110), (210, 270), (90, 270), (20, 110)], colour)
        draw.text((110, 110), "Club 24", "white", lookalikes.font("DejaVuSans-Bold", 20))
        return picture

    navy = shirt((20, 30, 110))
    assert not kept_and_copy([navy, navy.convert("L").convert("RGB")])
    assert kept_and_copy([as_file(navy), jpeg(navy, 80)]) == [[0, 1]]
